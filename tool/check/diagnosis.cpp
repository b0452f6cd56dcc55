#include "tool/check/diagnosis.hpp"

#include <cmath>

#include "tool/base/clock.hpp"
#include "tool/base/text.hpp"
#include "tool/check/error_location.hpp"
#include "tool/problem/names.hpp"
#include "tool/verify/bounds.hpp"

namespace ringbench {
namespace {

// The norm of a row's error. It is infinite if a value is not finite where the reference's is.
double row_error(std::span<const float> actual, const ExpectedRow& expected) {
  double squares = 0;
  for (size_t d = 0; d < actual.size(); ++d) {
    if (actual[d] == expected.value[d]) continue;  // The same infinity is no error.
    const double error = actual[d] - expected.value[d];
    squares += error * error;
  }
  if (std::isnan(squares)) return INFINITY;
  return std::sqrt(squares);
}

// Whether holds(index of the row, the file's values) is true for every checked row.
template <class Predicate>
bool all_checked_rows(const CheckInput& input, TensorId tensor, Predicate holds) {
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
bool all_checked_values(const CheckInput& input, TensorId tensor, Predicate holds) {
  return all_checked_rows(input, tensor, [&](size_t, const std::vector<float>& values) {
    return std::ranges::all_of(values, holds);
  });
}

// The indices of the checked rows that exceed their bounds, the worst first.
std::vector<size_t> wrong_rows(const CheckResult& result, TensorId tensor) {
  const std::vector<ExpectedRow>& expected = result.expected.at(tensor);
  std::multimap<double, size_t, std::greater<>> by_excess;
  all_checked_rows(result.input, tensor, [&](size_t i, const std::vector<float>& values) {
    if (const double error = row_error(values, expected[i]); error > expected[i].bound)
      by_excess.emplace(error / expected[i].bound, i);
    return true;
  });
  std::vector<size_t> rows(by_excess.size());
  std::ranges::transform(by_excess, rows.begin(), [](const auto& entry) { return entry.second; });
  return rows;
}

// The precision to which a careless kernel would round its scores.
struct ScorePrecision {
  double roundoff = 0;
  std::string_view name;
};

ScorePrecision careless_precision(DType dtype) {
  switch (dtype) {
    case DType::fp32:  // TF32 has as many digits as fp16.
      return {.roundoff = unit_roundoff(DType::fp16), .name = "TF32 or fp16"};
    case DType::bf16:
    case DType::fp16:
      break;
  }
  return {.roundoff = unit_roundoff(dtype), .name = name_of(dtype)};
}

// The scores that matter to a query are about as large as its LSE.
double typical_score(const ExpectedRow& lse) {
  if (!std::isfinite(lse.value[0])) return 0;
  return std::abs(lse.value[0]) + 1;
}

// Whether rounding the scores would explain the errors. A score is rounded twice: as a product, and
// when it is scaled.
bool within_rounded_scores(const FailedTensor& failed, double roundoff) {
  const std::vector<ExpectedRow>& lse = failed.expected.at(TensorId::lse);
  const double largest_score = typical_score(std::ranges::max(lse, {}, typical_score));
  const bool per_key = is_per_key(failed.tensor);
  return all_checked_rows(
      failed.input, failed.tensor, [&](size_t i, const std::vector<float>& values) {
        const ExpectedRow& row = failed.expected_rows()[i];
        const double score = per_key ? largest_score : typical_score(lse[i]);
        return row_error(values, row) <= row.bound + 2 * roundoff * score * row.size;
      });
}

struct Verb {
  std::string_view singular;
  std::string_view plural;
};
constexpr Verb kIs{"is", "are"};
constexpr Verb kHas{"has", "have"};
constexpr Verb kHolds{"holds", "hold"};
constexpr Verb kMatches{"matches", "match"};

// Collects sentences about tensors. Tensors of which the same is said share a sentence.
class Sentences {
 public:
  void add(TensorId subject, const Verb& verb, const std::string& rest) {
    auto same = std::ranges::find(sentences_, rest, &Sentence::rest);
    if (same == sentences_.end()) same = sentences_.insert(same, {.verb = verb, .rest = rest});
    same->subjects.push_back(subject);
  }

  std::vector<std::string> finish() const {
    std::vector<std::string> texts;
    texts.reserve(sentences_.size());
    for (const Sentence& sentence : sentences_) {
      const std::string subjects = join(names_of(sentence.subjects), ", ", " and ");
      const std::string_view verb =
          sentence.subjects.size() == 1 ? sentence.verb.singular : sentence.verb.plural;
      texts.push_back(text("{} {} {}.", subjects, verb, sentence.rest));
    }
    return texts;
  }

 private:
  struct Sentence {
    std::vector<TensorId> subjects;
    Verb verb;
    std::string rest;
  };
  std::vector<Sentence> sentences_;
};

class Diagnoser {
 public:
  Diagnoser(const CheckResult& result, double seconds, ParallelFor& parallel)
      : result_(result),
        input_(result.input),
        shardings_(likely_shardings(input_.c())),
        seconds_(seconds),
        parallel_(parallel) {}

  std::vector<std::string> run() {
    for (const Check& check : result_.checks) {
      if (!check.passed) describe(check);
    }
    for (const FailedTensor& failed : failed_) try_all(failed, misplacements);
    for (const FailedTensor& failed : failed_) {
      // The gradients follow from the output, so they are wrong whenever it is.
      if (is_gradient(failed.tensor) && is_unexplained(TensorId::out)) break;
      try_recomputing(failed);
    }
    for (const FailedTensor& failed : failed_) {
      if (is_unexplained(failed.tensor)) describe_unexplained(failed);
    }
    return sentences_.finish();
  }

 private:
  // Says what is wrong with the tensor, and keeps it in `failed_` if that needs an explanation.
  void describe(const Check& check) {
    const TensorId tensor = check.tensor;
    FailedTensor failed{.input = input_,
                        .expected = result_.expected,
                        .shardings = shardings_,
                        .parallel = parallel_,
                        .tensor = tensor,
                        .wrong_rows = wrong_rows(result_, tensor)};
    if (failed.wrong_rows.empty() && !std::isfinite(check.worst.actual)) {
      sentences_.add(tensor, kHas, check.failure + ", though every checked row is right");
    } else if (failed.wrong_rows.empty()) {
      sentences_.add(
          tensor, kHas,
          "only errors that rounding explains; allclose's --atol and --rtol are tighter than that");
    } else if (all_checked_values(input_, tensor, [](float value) { return value == 0; })) {
      sentences_.add(tensor, kIs, "all zeros");
    } else {
      sentences_.add(tensor, kIs, "wrong in " + error_location(failed));
      failed_.push_back(std::move(failed));
    }
  }

  bool is_unexplained(TensorId tensor) const {
    return std::ranges::count(failed_, tensor, &FailedTensor::tensor) > 0 &&
           std::ranges::count(explained_, tensor) == 0;
  }

  bool keeps_trying(const FailedTensor& failed) {
    if (!is_unexplained(failed.tensor)) return false;
    out_of_time_ = clock_.seconds() > seconds_;
    return !out_of_time_;
  }

  void try_recomputing(const FailedTensor& failed) {
    const bool per_key = is_per_key(failed.tensor);
    if (per_key) {
      try_all(failed, assembly_mistakes);
      // Recomputing one key takes every query, and dQ would have shown another attention.
      if (input_.has_output(TensorId::dq)) return;
    }
    try_all(failed, other_attentions);
    try_all(failed, ring_mistakes);
    try_all(failed, fitted_scales);
    if (!per_key) try_all(failed, assembly_mistakes);
  }

  // Most hypotheses fail on the worst row, and most of the rest on a few more. Only the others are
  // worth recomputing every checked row for.
  void try_all(const FailedTensor& failed, HypothesisGroups (*groups_for)(const FailedTensor&)) {
    constexpr int64_t kFewRows = 12;
    if (!keeps_trying(failed)) return;
    const std::vector<RowId>& rows = failed.checked_rows();
    std::vector<RowId> few;
    for (int64_t i = 0; i < kFewRows; ++i) {
      few.push_back(rows[(2 * i + 1) * rows.size() / (2 * kFewRows)]);
      few.push_back(rows[failed.wrong_rows[i * failed.wrong_rows.size() / kFewRows]]);
    }
    for (const HypothesisGroup& group : groups_for(failed)) {
      if (!keeps_trying(failed)) return;
      if (!survives(group.front(), failed, {failed.worst_row()})) continue;
      for (const Hypothesis& hypothesis : group) {
        if (keeps_trying(failed) && survives(hypothesis, failed, few)) confirm(hypothesis, failed);
      }
    }
  }

  bool survives(const Hypothesis& hypothesis, const FailedTensor& failed,
                const std::vector<RowId>& rows) const {
    // Without recomputing, confirming is as cheap, because it stops at the first row that differs.
    if (!hypothesis.recompute) return true;
    Sample sample;
    if (is_per_key(failed.tensor)) {
      sample.keys = rows;
    } else {
      sample.queries = rows;
    }
    return fits(hypothesis, failed.tensor, sample, predict(hypothesis, sample));
  }

  // Tests every checked row. A hypothesis that holds for this tensor may explain others too.
  void confirm(const Hypothesis& hypothesis, const FailedTensor& failed) {
    Sample sample = input_.sample;
    if (!is_unexplained(TensorId::dk) && !is_unexplained(TensorId::dv)) sample.keys.clear();
    std::optional<Expected> predicted;
    if (hypothesis.recompute) predicted = predict(hypothesis, sample);
    const Expected& expected = predicted ? *predicted : result_.expected;
    if (!fits(hypothesis, failed.tensor, sample, expected)) return;
    for (const FailedTensor& other : failed_) {
      if (!is_unexplained(other.tensor) || !fits(hypothesis, other.tensor, sample, expected))
        continue;
      sentences_.add(other.tensor, kMatches, hypothesis.description);
      explained_.push_back(other.tensor);
    }
  }

  Expected predict(const Hypothesis& hypothesis, const Sample& sample) const {
    Expected expected = hypothesis.recompute(sample);
    allow_for_other_kernels(expected, input_);
    return expected;
  }

  RowFinder finder_for(const Hypothesis& hypothesis, TensorId tensor) const {
    if (hypothesis.reread) return hypothesis.reread(tensor);
    return rows_in_place(input_.file.reader(tensor));
  }

  bool fits(const Hypothesis& hypothesis, TensorId tensor, const Sample& sample,
            const Expected& expected) const {
    const RowFinder find = finder_for(hypothesis, tensor);
    if (!find || !expected.contains(tensor)) return false;
    const std::vector<RowId>& rows = sample.rows_of(tensor);
    size_t compared = 0;
    for (size_t i = 0; i < rows.size(); ++i) {
      const ExpectedRow& row = expected.at(tensor)[i];
      std::vector<float> values(row.value.size());
      if (!find(rows[i], values)) continue;
      const bool within_bound = row_error(values, row) <= row.bound;  // The bound may be NaN.
      if (!within_bound) return false;
      ++compared;
    }
    // Shards of unequal size leave a few rows without a counterpart, but never most of them.
    return 2 * compared > rows.size();
  }

  void describe_unexplained(const FailedTensor& failed) {
    const TensorId tensor = failed.tensor;
    std::string words = "no explanation: none of the known mistakes";
    if (out_of_time_) words += " for which there was time";
    words += " matches";
    if (input_.c().ranks == 1) words += " (--ranks narrows the search)";
    sentences_.add(tensor, kHas, words);

    const ScorePrecision precision = careless_precision(input_.c().dtype);
    if (!all_checked_values(input_, tensor, [](float value) { return !std::isnan(value); })) {
      sentences_.add(tensor, kHolds,
                     "NaN, as from memory that was never written or from -inf less -inf");
    } else if (within_rounded_scores(failed, precision.roundoff)) {
      sentences_.add(tensor, kHas,
                     text("an error of rounding's size, as when scores or running sums are kept in "
                          "{}; inputs from validate --pattern needle would expose a small slip in "
                          "the mask",
                          precision.name));
    } else {
      sentences_.add(tensor, kHas, "a logic error: it is too large for rounding");
    }
  }

  const CheckResult& result_;
  const CheckInput& input_;
  std::vector<Sharding> shardings_;
  double seconds_;
  ParallelFor& parallel_;
  Stopwatch clock_;
  bool out_of_time_ = false;
  std::vector<FailedTensor> failed_;
  std::vector<TensorId> explained_;
  Sentences sentences_;
};

// Whether `holds` for every checked value of the outputs that have the case's dtype, NaN aside.
template <class Predicate>
bool all_output_values(const CheckInput& input, Predicate holds) {
  return std::ranges::all_of(input.outputs, [&](TensorId tensor) {
    if (traits_of(tensor).elements != TensorElements::case_dtype) return true;
    return all_checked_values(input, tensor, [&](float x) { return std::isnan(x) || holds(x); });
  });
}

}  // namespace

std::vector<std::string> diagnose(const CheckResult& result, double seconds,
                                  ParallelFor& parallel) {
  return Diagnoser(result, seconds, parallel).run();
}

std::optional<DType> hidden_dtype(const CheckInput& input) {
  if (is_narrower_than_fp32(input.c().dtype)) return {};
  // Zeros fit every dtype, and so say nothing. Neither does an LSE alone.
  if (all_output_values(input, [](float x) { return x == 0; })) return {};
  for (const DTypeTraits& row : kDTypes) {
    if (!is_narrower_than_fp32(row.dtype)) continue;
    if (all_output_values(input, [&](float x) { return round_to(row.dtype, x) == x; }))
      return row.dtype;
  }
  return {};
}

}  // namespace ringbench
