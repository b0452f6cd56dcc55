#include "tool/check/diagnosis/diagnosis.hpp"

#include <cmath>

#include "tool/base/clock.hpp"
#include "tool/base/text.hpp"
#include "tool/check/diagnosis/block_weights.hpp"
#include "tool/check/diagnosis/error_location.hpp"
#include "tool/check/diagnosis/looseness.hpp"
#include "tool/check/diagnosis/trial.hpp"
#include "tool/check/hidden_dtype.hpp"
#include "tool/problem/names.hpp"

namespace ringbench {
namespace {

// The sample's rows that exceed their bounds or share an error, the worst first.
std::vector<size_t> wrong_rows_of(const CheckResult& result, TensorId tensor) {
  const std::vector<ComparedRow> rows = result.compared_rows(tensor);
  const auto share_of_bound = [&](size_t i) {
    const double error = row_error(rows[i].actual, *rows[i].expected);
    return error == 0 ? 0 : error / rows[i].expected->bound;
  };
  std::vector<size_t> wrong;
  for (size_t i = 0; i < rows.size(); ++i) {
    if (share_of_bound(i) > 1) wrong.push_back(i);
  }
  if (const auto& shared = result.tensors.at(tensor).shared_error) {
    const std::vector<size_t> past_bounds = std::exchange(wrong, {});
    std::ranges::set_union(past_bounds, shared->rows, std::back_inserter(wrong));
  }
  std::ranges::stable_sort(wrong, std::greater(), share_of_bound);
  return wrong;
}

// No mistake in the mathematics gives such a row, so none is sought.
bool holds_garbage(const FailedTensor& failed) {
  constexpr double kFarTooLarge = 1e12;
  const size_t worst = failed.wrong_rows.front();
  const double error = row_error(failed.actual(worst), failed.expected_rows()[worst]);
  const double largest =
      std::ranges::max_element(failed.expected_rows(), {}, &ExpectedRow::size)->size;
  return std::isfinite(error) && error > kFarTooLarge * largest && largest > 0;
}

template <class Predicate>
bool any_sampled_value(const TensorResult& result, Predicate holds) {
  return std::ranges::any_of(
      result.actual, [&](const ActualRow& row) { return std::ranges::any_of(row.values, holds); });
}

// Below 2^-14, fp16 holds only multiples of 2^-24, and sums of those are too. The other dtypes
// have many more numbers there.
bool has_underflowed_in_fp16(const TensorResult& result) {
  constexpr float kSmallestNormal = 0x1p-14F;
  const auto is_subnormal = [](float value) {
    return value != 0 && std::abs(value) < kSmallestNormal;
  };
  const auto is_not_fp16 = [&](float value) {
    return is_subnormal(value) && round_to(DType::fp16, value) != value;
  };
  // From 2^-17 on, every bf16 number is such a multiple.
  const auto is_telling = [](float value) { return value != 0 && std::abs(value) < 0x1p-20F; };
  return any_sampled_value(result, is_telling) && !any_sampled_value(result, is_not_fp16);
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

using Family = HypothesisGroups (*)(const FailedTensor&);

class Diagnoser {
 public:
  Diagnoser(const CheckResult& result, double seconds, ParallelFor& parallel)
      : result_(result),
        input_(result.input),
        shardings_(likely_shardings(input_)),
        seconds_(seconds),
        parallel_(parallel) {}

  Diagnosis run() {
    for (const auto& [tensor, own] : result_.tensors) {
      if (!own.check.passed) describe(tensor, own);
    }
    for (const FailedTensor& failed : failed_) {
      try_family(failed, wrong_kv_scales);  // A wrong v_scale is a factor too, which says less.
      try_family(failed, wrong_factors);
      if (!is_per_head(failed.tensor)) try_family(failed, misplacements);
    }
    for (FailedTensor& failed : failed_) {
      if (holds_garbage(failed)) continue;
      for (const Passes passes : passes_to_search(failed.tensor)) {
        failed.passes = passes;
        for (const Family family :
             {other_masks, other_query_documents, other_attentions, latent_mistakes, ring_mistakes,
              dcp_mistakes, miscounted_blocks, assembly_mistakes, fitted_scales, wrong_inputs,
              miscounted_tiles, rounded_lses}) {
          try_family(failed, family);
        }
      }
    }
    describe_unexplained();
    return {.sentences = sentences_.finish(),
            .has_unknown_mistake = has_unknown_mistake_,
            .matches_all = explained_.size() == failed_.size()};
  }

 private:
  // Says what is wrong with the tensor, and keeps it in `failed_` if that needs an explanation.
  void describe(TensorId tensor, const TensorResult& own) {
    FailedTensor failed{.result = result_,
                        .orders = shardings_,
                        .shardings = possible_shardings(),
                        .parallel = parallel_,
                        .tensor = tensor,
                        .wrong_rows = wrong_rows_of(result_, tensor)};
    if (failed.wrong_rows.empty()) return describe_right_rows(tensor, own.check);
    if (!any_sampled_value(own, [](float value) { return value != 0; }))
      return sentences_.add(tensor, kIs, "all zeros");
    if (!own.wrong.empty()) sentences_.add(tensor, kIs, "wrong in " + error_location(failed));
    if (own.shared_error)
      sentences_.add(tensor, kHas,
                     "a small error that many rows share: " + own.shared_error->words);
    failed_.push_back(std::move(failed));
  }

  std::span<const Sharding> possible_shardings() const {
    const auto is_in_shards = [](const auto& output) { return output.second.parts.size() > 1; };
    const bool is_certain = input_.splits_heads() ||
                            (input_.sharding && std::ranges::any_of(input_.outputs, is_in_shards));
    return std::span(shardings_).first(is_certain ? 1 : shardings_.size());
  }

  void describe_right_rows(TensorId tensor, const Check& check) {
    const OutputScan& scan = result_.survey.scans.at(tensor);
    const bool judges_padding = !input_.job.checking.allows(Allowance::dirty_padding);
    const std::string_view harm =
        ", which reaches the weights' gradients; --allow dirty-padding accepts that";
    if (scan.finite_empty_lse.count > 0) {
      sentences_.add(tensor, kIs,
                     "finite for queries that see none of the rank's keys, so a merge would give "
                     "those a weight; it should be -inf");
    } else if (judges_padding && scan.not_finite_padding.count > 0) {
      sentences_.add(tensor, kHolds,
                     text("NaN or infinity in padded rows or queries without keys{}", harm));
    } else if (judges_padding && scan.nonzero_padding.count > 0) {
      sentences_.add(tensor, kHolds, text("a gradient other than zero in padded rows{}", harm));
    } else if (!check.allclose) {
      sentences_.add(
          tensor, kHas,
          "only errors that rounding explains; allclose's --atol and --rtol are tighter than that");
    } else {
      sentences_.add(
          tensor, kHas,
          check.failure + ", though every checked row is right; --rows all finds the wrong ones");
    }
  }

  bool forward_has_failed() const {
    return result_.has_failed(TensorId::out) || result_.has_failed(TensorId::lse);
  }

  std::vector<Passes> passes_to_search(TensorId tensor) const {
    if (is_per_head(tensor)) return {};
    if (!is_gradient(tensor)) return {Passes::both};
    // The gradients follow from the forward pass, so they are wrong whenever it is.
    if (is_unexplained(TensorId::out)) return {};
    const bool dq_tells = is_per_key(tensor) && input_.has_output(TensorId::dq);
    if (input_.has_output(TensorId::out) || input_.has_output(TensorId::lse) || dq_tells)
      return {Passes::backward};
    return {Passes::backward, Passes::both};
  }

  bool is_unexplained(TensorId tensor) const {
    return std::ranges::count(failed_, tensor, &FailedTensor::tensor) > 0 &&
           !explained_.contains(tensor);
  }

  bool keeps_trying(const FailedTensor& failed) {
    if (!is_unexplained(failed.tensor)) return false;
    out_of_time_ = out_of_time_ || clock_.seconds() > seconds_;
    return !out_of_time_;
  }

  // One key's gradient under another forward pass may take as long as the whole check did. Such a
  // mistake would also have spoilt more than a few keys.
  bool has_time_for(const Hypothesis& hypothesis, TensorId tensor) const {
    if (!hypothesis.changes_forward || is_per_query(tensor)) return true;
    const TensorResult& own = result_.tensors.at(tensor);
    const bool is_widespread = own.shared_error || 1000 * own.wrong.size() >= own.compared.size();
    if (!is_widespread && !forward_has_failed()) return false;
    return clock_.seconds() + result_.key_seconds / parallel_.threads() <= seconds_;
  }

  void try_family(const FailedTensor& failed, Family family) {
    if (!keeps_trying(failed)) return;
    for (const HypothesisGroup& group : family(failed)) {
      if (!keeps_trying(failed)) return;
      if (has_time_for(group.front(), failed.tensor) && fits_worst_rows(group.front(), failed))
        try_group(failed, group);
    }
  }

  void try_group(const FailedTensor& failed, const HypothesisGroup& group) {
    constexpr double kCloser = 0.99;
    std::optional<Trial> best;
    double least = INFINITY;
    for (const Hypothesis& hypothesis : group) {
      if (!keeps_trying(failed) || !fits_a_few_rows(hypothesis, failed)) continue;
      Trial trial(hypothesis);
      if (const auto misfit = trial.misfit(failed); misfit && *misfit < kCloser * least) {
        least = *misfit;
        best = std::move(trial);
      }
    }
    if (!best) return;
    // A hypothesis that holds for this tensor may explain others too.
    for (const FailedTensor& other : failed_) {
      if (!is_unexplained(other.tensor)) continue;
      if (&other != &failed &&
          (!has_time_for(best->hypothesis(), other.tensor) || !best->misfit(other)))
        continue;
      sentences_.add(other.tensor, kMatches, best->hypothesis().description);
      explained_.insert(other.tensor);
    }
  }

  void describe_unexplained() {
    std::vector<const FailedTensor*> unexplained;
    for (const FailedTensor& failed : failed_) {
      if (is_unexplained(failed.tensor)) unexplained.push_back(&failed);
    }
    if (unexplained.empty()) return;
    std::optional<std::string> looseness;
    // Rounding does not give the rows of a shard the same wrong weights.
    if (explained_.empty() && !block_weights_text(*unexplained.front()))
      looseness = looseness_text(unexplained);
    for (const FailedTensor* failed : unexplained) {
      const TensorId tensor = failed->tensor;
      if (const auto coarser = coarser_dtype(input_, tensor);
          coarser && is_narrower_than_fp32(input_.c().dtype))
        sentences_.add(tensor, kHolds, text("only {} numbers", name_of(*coarser)));
      if (looseness) {
        sentences_.add(tensor, kHas, *looseness);
      } else if (is_gradient(tensor) && forward_has_failed()) {
        sentences_.add(tensor, kIs,
                       "computed from the forward pass's results, so mend those first");
      } else {
        describe_unknown_mistake(*failed);
      }
    }
  }

  void describe_unknown_mistake(const FailedTensor& failed) {
    const TensorId tensor = failed.tensor;
    if (input_.c().dtype != DType::fp16 && has_underflowed_in_fp16(result_.tensors.at(tensor))) {
      sentences_.add(
          tensor, kHolds,
          "only fp16 numbers, which lose values this small; it may be sent or summed as fp16");
      return;
    }
    has_unknown_mistake_ = true;
    std::string words = "no explanation: none of the known mistakes";
    if (out_of_time_) words += " for which there was time";
    words += " matches";
    if (!input_.sharding && !input_.partial_rank && !is_per_head(tensor))
      words += " (--ranks narrows the search)";
    sentences_.add(tensor, kHas, words);
    if (const auto past = location_past_32_bits(failed)) sentences_.add(tensor, kIs, *past);
    if (any_sampled_value(result_.tensors.at(tensor),
                          [](float value) { return std::isnan(value); })) {
      sentences_.add(tensor, kHolds,
                     "NaN, as from memory that was never written or from -inf less -inf");
    } else if (holds_garbage(failed)) {
      sentences_.add(tensor, kHolds,
                     "values far larger than any result, as from memory that was never written");
    } else if (const auto blocks = block_weights_text(failed)) {
      sentences_.add(tensor, kHas, *blocks);
    } else {
      sentences_.add(tensor, kHas, "a logic error: rounding does not explain it");
    }
  }

  const CheckResult& result_;
  const CheckInput& input_;
  std::vector<Sharding> shardings_;
  double seconds_;
  ParallelFor& parallel_;
  Stopwatch clock_;
  bool out_of_time_ = false;
  bool has_unknown_mistake_ = false;
  std::vector<FailedTensor> failed_;
  std::set<TensorId> explained_;
  Sentences sentences_;
};

}  // namespace

Diagnosis diagnose(const CheckResult& result, double seconds, ParallelFor& parallel) {
  return Diagnoser(result, seconds, parallel).run();
}

}  // namespace ringbench
