// These hypotheses say that blocks or heads were computed rightly, but put together wrongly. No
// one mask describes most of these, so they are built from parts of the reference.
#include "tool/base/text.hpp"
#include "tool/check/diagnosis/hypothesis.hpp"

namespace ringbench {
namespace {

// Whether a mean over blocks counts those of which the query sees nothing.
enum class EmptyBlocks { skipped, counted };

// Which output a block's backward pass takes delta = dout . out from.
enum class DeltaFrom { merged_output, block_output };

// This is attention to one rank's keys alone.
Oracle block_oracle(const FailedTensor& failed, const Sharding& sharding, int rank) {
  const auto is_held = [&sharding, rank](const reference::Row&, int64_t key) {
    return sharding.keys.owner(key) == rank;
  };
  return oracle_with(failed, failed.c(), failed.input().inputs, mask_of_counts(failed, is_held));
}

Expected unweighted_merge(const FailedTensor& failed, const Sharding& sharding, EmptyBlocks empty,
                          const std::vector<RowId>& queries) {
  std::vector<ExpectedRow> sums(queries.size()), means(queries.size());
  std::vector<int> counts(queries.size());
  for (int rank = 0; rank < sharding.ranks(); ++rank) {
    const Expected block = block_oracle(failed, sharding, rank).of_outputs(queries);
    for (size_t i = 0; i < queries.size(); ++i) {
      const ExpectedRow& out = block.at(TensorId::out)[i];
      add_scaled(sums[i], 1, out);
      if (empty == EmptyBlocks::counted || out.terms > 0) ++counts[i];
    }
  }
  for (size_t i = 0; i < queries.size(); ++i) add_scaled(means[i], 1.0 / counts[i], sums[i]);
  return {{TensorId::out, means}};
}

// A backward pass over one rank's keys that divides by that block's own LSE.
Oracle block_lse_oracle(const FailedTensor& failed, const Sharding& sharding, int rank,
                        DeltaFrom delta) {
  Oracle block = block_oracle(failed, sharding, rank);
  if (delta == DeltaFrom::block_output) return block;
  return block.with_backward(
      {.change_softmax = [&merged = failed.result.oracle](reference::Softmax& query) {
        query.delta = merged.known_softmax(from_reference(query.row)).delta;
      }});
}

Expected block_lse_gradients(const FailedTensor& failed, const Sharding& sharding, DeltaFrom delta,
                             const Sample& sample) {
  Expected sums;
  if (!sample.queries.empty()) sums[TensorId::dq].resize(sample.queries.size());
  for (const TensorId tensor : {TensorId::dk, TensorId::dv}) {
    if (!sample.keys.empty()) sums[tensor].resize(sample.keys.size());
  }
  for (int rank = 0; rank < sharding.ranks(); ++rank) {
    Sample own{.queries = sample.queries};
    std::vector<size_t> held;
    for (size_t i = 0; i < sample.keys.size(); ++i) {
      if (sharding.keys.owner(sample.keys[i].token) != rank) continue;
      held.push_back(i);
      own.keys.push_back(sample.keys[i]);
    }
    const Expected block = block_lse_oracle(failed, sharding, rank, delta).of(own);
    for (size_t i = 0; i < sample.queries.size(); ++i)
      add_scaled(sums.at(TensorId::dq)[i], 1, block.at(TensorId::dq)[i]);
    for (size_t n = 0; n < held.size(); ++n) {
      for (const TensorId tensor : {TensorId::dk, TensorId::dv})
        sums.at(tensor)[held[n]] = block.at(tensor)[n];
    }
  }
  return sums;
}

void add_unweighted_merges(HypothesisGroups& groups, const FailedTensor& failed,
                           const Sharding& sharding) {
  for (const EmptyBlocks empty : {EmptyBlocks::skipped, EmptyBlocks::counted}) {
    groups.push_back(
        {Hypothesis{.description = text("blocks that are averaged, not weighted by their LSE ({})",
                                        sharding.label()),
                    .recompute = [&failed, &sharding, empty](const Sample& sample, const Splits&) {
                      return unweighted_merge(failed, sharding, empty, sample.queries);
                    }}});
  }
}

// The reduce-scatter was given each rank's output as its kernel wrote it.
Hypothesis unweighted_sum(const FailedTensor& failed, const Sharding& sharding) {
  auto recompute = [&failed, &sharding](const Sample& sample, const Splits&) {
    const Expected means = unweighted_merge(failed, sharding, EmptyBlocks::counted, sample.queries);
    std::vector<ExpectedRow> sums(sample.queries.size());
    for (size_t i = 0; i < sums.size(); ++i)
      add_scaled(sums[i], sharding.ranks(), means.at(TensorId::out)[i]);
    return Expected{{TensorId::out, std::move(sums)}};
  };
  return {.description =
              text("blocks that are added up, not weighted by their LSE ({})", sharding.label()),
          .recompute = std::move(recompute)};
}

void add_block_lses(HypothesisGroups& groups, const FailedTensor& failed,
                    const Sharding& sharding) {
  for (const DeltaFrom delta : {DeltaFrom::merged_output, DeltaFrom::block_output}) {
    groups.push_back({Hypothesis{
        .description =
            text("a backward pass that uses each block's own {}, not the merged one ({})",
                 delta == DeltaFrom::merged_output ? "LSE" : "LSE and output", sharding.label()),
        .recompute =
            [&failed, &sharding, delta](const Sample& sample, const Splits&) {
              return block_lse_gradients(failed, sharding, delta, sample);
            },
        .changes_forward = true}});
  }
}

void add_other_backward(HypothesisGroups& groups, const FailedTensor& failed,
                        std::string description, const OtherBackward& backward) {
  groups.push_back(
      {Hypothesis{.description = std::move(description),
                  .recompute = [&failed, backward](const Sample& sample, const Splits& splits) {
                    return failed.result.oracle.with_backward(backward).of(sample, splits);
                  }}});
}

void add_unsummed_groups(HypothesisGroups& groups, const FailedTensor& failed) {
  const int64_t group = failed.c().group();
  if (group == 1 || !is_per_key(failed.tensor)) return;
  for (const int64_t member : {int64_t{0}, group - 1}) {
    const auto counts = [group, member](const reference::Row& query, int64_t) {
      return query.head % group == member;
    };
    add_other_backward(
        groups, failed,
        text("the gradient from only the {} query head of each group: groups are not summed",
             member == 0 ? "first" : "last"),
        {.mask = mask_of_counts(failed, counts)});
  }
}

}  // namespace

HypothesisGroups assembly_mistakes(const FailedTensor& failed) {
  HypothesisGroups groups;
  if (failed.tensor == TensorId::out) {
    for (const Sharding& sharding : failed.shardings)
      add_unweighted_merges(groups, failed, sharding);
    if (failed.input().splits_heads())
      groups.push_back({unweighted_sum(failed, *failed.input().sharding)});
  }
  if (failed.passes != Passes::backward) return groups;
  add_unsummed_groups(groups, failed);
  add_other_backward(groups, failed,
                     "a backward pass without the delta term: dS is P dP, not P (dP - dout . out)",
                     {.change_softmax = [](reference::Softmax& query) { query.delta = 0; }});
  // One key's gradient needs every query again here, and a right dQ rules the mistake out.
  if (is_per_key(failed.tensor) && failed.input().has_output(TensorId::dq)) return groups;
  for (const Sharding& sharding : failed.shardings) add_block_lses(groups, failed, sharding);
  return groups;
}

}  // namespace ringbench
