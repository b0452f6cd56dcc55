// This holds the outputs of a CheckInput to the verdict of `validate`, and keeps what a diagnosis
// needs. docs/check.md explains where the bounds for other kernels differ.
#pragma once

#include "tool/check/judgement.hpp"
#include "tool/check/survey.hpp"
#include "tool/verify/oracle.hpp"
#include "tool/verify/shared_errors.hpp"

namespace ringbench {

// A row as the files have it. If several ranks have it, this is the copy that is furthest off.
struct ActualRow {
  int rank = 0;
  std::vector<float> values;
};

struct TensorResult {
  Check check;
  std::vector<ActualRow> actual;  // It follows the sample.
  std::vector<RowId> compared;    // These rows were compared, in the sample or beyond it.
  std::vector<RowId> wrong;       // These of them exceed their bounds.
  std::optional<SharedError> shared_error;
};

struct CheckResult {
  CheckInput input;  // The other members refer to it, so a result is never moved.
  Survey survey;
  Rounding rounding;
  Oracle oracle;
  double key_seconds = 0;  // The nominal time that the queries behind dk and dv take, on one core.

  Sample sample;  // It also has the worst of the wrong rows that were found beyond it.
  Expected expected;
  std::map<TensorId, TensorResult> tensors;

  CheckResult(CheckInput given, ParallelFor& parallel);
  CheckResult(const CheckResult&) = delete;
  CheckResult& operator=(const CheckResult&) = delete;

  bool passed() const;
  bool has_failed(TensorId tensor) const {
    return tensors.contains(tensor) && !tensors.at(tensor).check.passed;
  }
  std::vector<ComparedRow> compared_rows(TensorId tensor) const;  // They follow the sample.
};

// This is the rounding that `check` grants. No flag that describes the sharding changes it.
Rounding rounding_of(const CheckInput& input, const Checking& checking);

// Fills in a result that has only been constructed.
void compare_outputs(CheckResult& result, ParallelFor& parallel, const ShowProgress& show_progress);

}  // namespace ringbench
