#include "tool/check/diagnosis.hpp"

#include <cmath>

#include "tool/base/clock.hpp"
#include "tool/base/text.hpp"
#include "tool/check/error_location.hpp"
#include "tool/device/progress.hpp"
#include "tool/problem/names.hpp"
#include "tool/verify/bounds.hpp"

namespace ringbench {
namespace {

// Whether `holds` for the claimed values of each checked row, given its index.
template <class Predicate>
bool holds_on_all_rows(const CheckInput& input, TensorId tensor, Predicate holds) {
  const RowReader read = input.file.reader(tensor);
  const std::vector<RowId>& rows = input.sample.rows_of(tensor);
  std::vector<float> values(input.file.shape(tensor).dim);
  for (size_t i = 0; i < rows.size(); ++i) {
    read(rows[i], values);
    if (!holds(i, values)) return false;
  }
  return true;
}

template <class Predicate>
bool all_values(const CheckInput& input, TensorId tensor, Predicate holds) {
  return holds_on_all_rows(input, tensor, [&](size_t, const auto& values) {
    return std::ranges::all_of(values, holds);
  });
}

std::vector<size_t> wrong_rows(const CheckInput& input, TensorId tensor) {
  std::multimap<double, size_t, std::greater<>> by_excess;
  holds_on_all_rows(input, tensor, [&](size_t i, const auto& values) {
    const ExpectedRow& row = input.expected.at(tensor)[i];
    if (const double error = row_error(values, row); error > row.bound)
      by_excess.emplace(error / row.bound, i);
    return true;
  });
  std::vector<size_t> rows(by_excess.size());
  std::ranges::transform(by_excess, rows.begin(), [](const auto& entry) { return entry.second; });
  return rows;
}

// Whether the errors are no more than rounding the scores to `dtype` would add. The scores that
// matter are about as large as the LSE, and are rounded twice: as a product, and when scaled.
bool within_rounded_scores(const CheckInput& input, TensorId tensor, DType dtype) {
  const std::vector<ExpectedRow>& lse = input.expected.at(TensorId::lse);
  const auto score = [](const ExpectedRow& row) {
    return std::isfinite(row.value[0]) ? std::abs(row.value[0]) + 1 : 0;
  };
  const double largest = score(std::ranges::max(lse, {}, score));
  return holds_on_all_rows(input, tensor, [&](size_t i, const auto& values) {
    const ExpectedRow& row = input.expected.at(tensor)[i];
    const double noise = 2 * unit_roundoff(dtype) * (is_per_key(tensor) ? largest : score(lse[i]));
    return row_error(values, row) <= row.bound + noise * row.size;
  });
}

// Tensors of which the same is said share a sentence.
class Findings {
 public:
  // The verb is given for one tensor and for several.
  void add(TensorId tensor, std::string_view one, std::string_view several,
           const std::string& rest) {
    auto same = std::ranges::find(findings_, rest, &Finding::rest);
    if (same == findings_.end()) same = findings_.insert(same, {{}, one, several, rest});
    same->tensors.push_back(name_of(tensor));
  }

  std::vector<std::string> sentences() const {
    std::vector<std::string> sentences(findings_.size());
    std::ranges::transform(findings_, sentences.begin(), [](const Finding& f) {
      return text("{} {} {}.", join(f.tensors, ", ", " and "),
                  f.tensors.size() == 1 ? f.one : f.several, f.rest);
    });
    return sentences;
  }

 private:
  struct Finding {
    std::vector<std::string_view> tensors;
    std::string_view one, several;
    std::string rest;
  };
  std::vector<Finding> findings_;
};

class Diagnoser {
 public:
  Diagnoser(const CheckInput& input, double seconds, ParallelFor& parallel)
      : input_(input),
        shardings_(likely_shardings(input.c())),
        seconds_(seconds),
        parallel_(parallel) {}

  void open(const Check& check) {
    FailedTensor suspect{input_, shardings_, parallel_, check.tensor,
                         wrong_rows(input_, check.tensor)};
    if (all_values(input_, check.tensor, [](float value) { return value == 0; }) &&
        !suspect.wrong.empty()) {
      findings_.add(check.tensor, "is", "are", "all zeros");
    } else if (!std::isfinite(check.worst.actual) && suspect.wrong.empty()) {
      findings_.add(check.tensor, "has", "have",
                    check.failure + ", though every checked row is right");
    } else if (suspect.wrong.empty()) {
      findings_.add(
          check.tensor, "has", "have",
          "only errors that rounding explains; allclose's --atol and --rtol are tighter than that");
    } else {
      findings_.add(check.tensor, "is", "are", "wrong in " + error_location(suspect));
      suspects_.push_back(std::move(suspect));
    }
  }

  std::vector<std::string> conclude() {
    for (const FailedTensor& suspect : suspects_) try_all(suspect, misplacements);
    for (const FailedTensor& suspect : suspects_) {
      if (is_gradient(suspect.tensor) && is_open(TensorId::out)) break;  // gradients follow from it
      // Recomputing one key takes every query, and dQ would have shown another attention.
      const bool per_key = is_per_key(suspect.tensor);
      if (per_key) try_all(suspect, assembly_mistakes);
      if (per_key && input_.claims(TensorId::dq)) continue;
      for (const auto theories : {other_attentions, ring_mistakes, fitted_scales})
        try_all(suspect, theories);
      if (!per_key) try_all(suspect, assembly_mistakes);
    }
    for (const FailedTensor& suspect : suspects_) {
      if (is_open(suspect.tensor)) describe_unexplained(suspect);
    }
    return findings_.sentences();
  }

 private:
  bool is_open(TensorId tensor) const {
    return std::ranges::count(suspects_, tensor, &FailedTensor::tensor) > 0 &&
           std::ranges::count(explained_, tensor) == 0;
  }

  bool keeps_trying(const FailedTensor& suspect) {
    if (!is_open(suspect.tensor)) return false;
    out_of_time_ = clock_.seconds() > seconds_;
    return !out_of_time_;
  }

  // Most theories fail on the worst row, and most of the rest on a few more.
  void try_all(const FailedTensor& suspect, std::vector<Family> (*theories)(const FailedTensor&)) {
    constexpr int64_t kFewRows = 12;
    if (!keeps_trying(suspect)) return;
    const std::vector<RowId>& rows = input_.sample.rows_of(suspect.tensor);
    std::vector<RowId> few;
    for (int64_t i = 0; i < kFewRows; ++i) {
      few.push_back(rows[(2 * i + 1) * rows.size() / (2 * kFewRows)]);
      few.push_back(rows[suspect.wrong[i * suspect.wrong.size() / kFewRows]]);
    }
    for (const Family& family : theories(suspect)) {
      if (!keeps_trying(suspect)) return;
      if (!survives(family.front(), suspect, {suspect.worst()})) continue;
      for (const Hypothesis& theory : family) {
        if (keeps_trying(suspect) && survives(theory, suspect, few)) confirm(theory, suspect);
      }
    }
  }

  bool survives(const Hypothesis& theory, const FailedTensor& suspect,
                const std::vector<RowId>& rows) const {
    if (!theory.recompute) return true;  // confirming stops at the first misfit, and is as cheap
    Sample sample;
    (is_per_key(suspect.tensor) ? sample.keys : sample.queries) = rows;
    return fits(theory, suspect.tensor, sample, predict(theory, sample));
  }

  // On every checked row. A theory that holds for the suspect may explain other tensors too.
  void confirm(const Hypothesis& theory, const FailedTensor& suspect) {
    Sample sample = input_.sample;
    if (!is_open(TensorId::dk) && !is_open(TensorId::dv)) sample.keys.clear();
    const Expected predicted = theory.recompute ? predict(theory, sample) : Expected();
    const Expected& expected = theory.recompute ? predicted : input_.expected;
    if (!fits(theory, suspect.tensor, sample, expected)) return;
    for (const FailedTensor& other : suspects_) {
      if (!is_open(other.tensor) || !fits(theory, other.tensor, sample, expected)) continue;
      findings_.add(other.tensor, "matches", "match", theory.words);
      explained_.push_back(other.tensor);
    }
  }

  Expected predict(const Hypothesis& theory, const Sample& sample) const {
    Expected expected = theory.recompute(sample);
    allow_for_other_kernels(expected, input_);
    return expected;
  }

  // Shards of unequal size leave a few rows without a counterpart, but never most of them.
  bool fits(const Hypothesis& theory, TensorId tensor, const Sample& sample,
            const Expected& expected) const {
    const Reading read =
        theory.reread ? theory.reread(tensor) : moved(input_.file.reader(tensor), std::identity());
    if (!read || !expected.contains(tensor)) return false;
    const std::vector<RowId>& rows = sample.rows_of(tensor);
    size_t compared = 0;
    for (size_t i = 0; i < rows.size(); ++i) {
      const ExpectedRow& row = expected.at(tensor)[i];
      std::vector<float> values(row.value.size());
      if (!read(rows[i], values)) continue;
      if (!(row_error(values, row) <= row.bound)) return false;
      ++compared;
    }
    return 2 * compared > rows.size();
  }

  void describe_unexplained(const FailedTensor& suspect) {
    const DType dtype = input_.c().dtype;
    const bool fp32 = dtype == DType::fp32;
    std::string words = text("no explanation: none of the known mistakes {}matches",
                             out_of_time_ ? "for which there was time " : "");
    if (input_.c().ranks == 1) words += " (--ranks narrows the search)";
    findings_.add(suspect.tensor, "has", "have", words);
    if (!all_values(input_, suspect.tensor, [](float value) { return !std::isnan(value); })) {
      findings_.add(suspect.tensor, "holds", "hold",
                    "NaN, as from memory that was never written or from -inf less -inf");
    } else if (within_rounded_scores(input_, suspect.tensor, fp32 ? DType::fp16 : dtype)) {
      findings_.add(suspect.tensor, "has", "have",
                    text("an error of rounding's size, as when scores or running sums are kept in "
                         "{}; inputs from "
                         "validate --pattern needle would expose a small slip in the mask",
                         fp32 ? "TF32 or fp16" : name_of(dtype)));
    } else {
      findings_.add(suspect.tensor, "has", "have", "a logic error: it is too large for rounding");
    }
  }

  const CheckInput& input_;
  std::vector<Sharding> shardings_;
  double seconds_;
  ParallelFor& parallel_;
  Stopwatch clock_;
  bool out_of_time_ = false;
  std::vector<FailedTensor> suspects_;
  std::vector<TensorId> explained_;
  Findings findings_;
};

}  // namespace

std::vector<std::string> diagnose(const CheckInput& input, const std::vector<Check>& checks,
                                  double seconds, ParallelFor& parallel) {
  Diagnoser inquiry(input, seconds, parallel);
  for (const Check& check : checks) {
    if (!check.passed) inquiry.open(check);
  }
  return inquiry.conclude();
}

std::optional<DType> hidden_dtype(const CheckInput& input) {
  if (input.c().dtype != DType::fp32) return {};
  const auto held_by = [&](auto round) {
    return std::ranges::all_of(input.claimed, [&](TensorId tensor) {
      return tensor == TensorId::lse ||
             all_values(input, tensor, [&](float x) { return std::isnan(x) || round(x) == x; });
    });
  };
  if (held_by([](float) { return 0.0F; })) return {};  // zeros, or an LSE alone, say nothing
  for (const DType dtype : {DType::bf16, DType::fp16}) {
    if (held_by([&](float x) { return round_to(dtype, x); })) return dtype;
  }
  return {};
}

}  // namespace ringbench
