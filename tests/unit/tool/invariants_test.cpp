// The invariants are given the reference's own answer for every row, spoilt in one way at a time.
#include "tool/verify/invariants.hpp"

#include <gtest/gtest.h>

#include "tool/plan/algorithms.hpp"
#include "tool/verify/expected.hpp"

namespace ringbench {
namespace {

class Invariants : public testing::Test {
 protected:
  using Spoil = std::function<void(const RowId&, std::span<float>)>;

  // The words of the first invariant that breaks when `spoil` changes the tensor's rows.
  std::string first_broken(TensorId spoilt, const Spoil& spoil) {
    OutputTotals outputs;
    for (const auto& [tensor, rows] : expected_) {
      TotalsScan scan(tensor, inputs_);
      for (size_t i = 0; i < rows.size(); ++i) {
        std::vector<float> values;
        for (const double value : rows[i].value)
          values.push_back(round_to(dtype_of(job_.c, tensor), static_cast<float>(value)));
        if (tensor == spoilt) spoil(sample_.rows_of(tensor)[i], values);
        scan.add(sample_.rows_of(tensor)[i], values);
      }
      outputs[tensor] = {scan.finish()};
    }
    const InputTotals totals =
        input_totals(job_.c, inputs_, mask_rules_of(job_.c), sample_.queries, parallel_);
    const auto broken = broken_invariants(job_.c, own_rounding(job_.c), totals, outputs);
    if (broken.empty()) return "";
    EXPECT_EQ(broken.front().tensor, spoilt);
    return broken.front().words;
  }

  static Spoil one_element(float value) {
    return [value](const RowId& row, std::span<float> values) {
      if (row == RowId{0, 40, 0}) values[0] = value;
    };
  }

  Job job_{{.seq_len = 96,
            .query_len = 96,
            .heads = 2,
            .head_dim = 8,
            .value_dim = 8,
            .dtype = DType::fp16,
            .scale = 0.35,
            .backward = true}};
  Plan plan_ = plan_of(job_.c);
  Sample sample_ = sample_of(job_, plan_);
  Inputs inputs_ = inputs_of(job_, plan_, sample_, Pattern::random);
  ParallelFor parallel_{2};
  Expected expected_ = expected_of(job_.c, sample_, inputs_, parallel_);
};

TEST_F(Invariants, HoldForRoundedResults) { EXPECT_EQ(first_broken(TensorId::unknown, {}), ""); }

TEST_F(Invariants, BoundEveryRow) {
  EXPECT_EQ(first_broken(TensorId::out, one_element(-6)), "a value outside the range of v");
  EXPECT_EQ(first_broken(TensorId::lse, one_element(50)),
            "a value that no scores of these q and k give");
  for (const TensorId gradient : {TensorId::dq, TensorId::dk, TensorId::dv})
    EXPECT_EQ(first_broken(gradient, one_element(6e4)),
              "a row that is larger than its inputs allow");
}

TEST_F(Invariants, TieTheGradientsSumsToTheInputs) {
  EXPECT_EQ(first_broken(TensorId::dv, one_element(3)), "rows that do not sum to the sum of dout");
  EXPECT_EQ(first_broken(TensorId::dk, one_element(5)), "rows that do not sum to zero");
  const auto along_q = [this](const RowId& row, std::span<float> values) {
    inputs_.at(TensorId::q).read(row, values);
  };
  EXPECT_EQ(first_broken(TensorId::dq, along_q), "sums of q . dq and of k . dk that differ");
}

}  // namespace
}  // namespace ringbench
