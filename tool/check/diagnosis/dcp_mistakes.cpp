// These hypotheses say that ranks which split the query heads showed them the wrong keys. They take
// the place of a ring's, in which a query belongs to the rank with its token.
#include "tool/base/text.hpp"
#include "tool/check/diagnosis/hypothesis.hpp"

namespace ringbench {
namespace {

Hypothesis without_exchange(const FailedTensor& failed, const Sharding& sharding) {
  const auto is_own = [&sharding](const reference::Row& query, int64_t key) {
    return sharding.keys.owner(key) == sharding.owner_of_head(query.head);
  };
  return other_mask(
      failed,
      text("attention in which each rank's heads see only its own keys ({})", sharding.label()),
      [&failed, is_own] { return mask_of_counts(failed, is_own); });
}

// A kernel that is only told "causal" takes the queries for the last of the rank's own keys.
reference::Mask mask_within_ranks(const FailedTensor& failed, const TokenOwners& keys) {
  const Case& c = failed.c();
  std::vector<std::vector<int64_t>> real_rows(c.batch, std::vector<int64_t>(keys.ranks()));
  for (int64_t b = 0; b < c.batch; ++b) {
    for (int64_t key = 0; key < c.real_keys(b); ++key) ++real_rows[b][keys.owner(key)];
  }
  return mask_of_pairs(failed, [&c, &keys, real_rows](const reference::Row& query, int64_t key) {
    const int64_t later_queries = c.real_queries(query.batch) - 1 - query.token;
    const bool is_seen = keys.row(key) + later_queries < real_rows[query.batch][keys.owner(key)];
    return is_seen ? 0 : reference::kHidden;
  });
}

// It is unset if that interleave would give the ranks other counts of keys.
std::optional<Hypothesis> with_interleave(const FailedTensor& failed, const Sharding& sharding,
                                          int64_t interleave) {
  const auto dealt = [length = failed.c().seq_len, interleave, ranks = sharding.ranks()](int rank) {
    return Shard::dealt(length, interleave, ranks, rank);
  };
  for (int rank = 0; rank < sharding.ranks(); ++rank) {
    if (dealt(rank).size() != std::ssize(sharding.keys.tokens_of(rank))) return {};
  }
  const auto bias = [&failed, &keys = sharding.keys, dealt](const reference::Row& query,
                                                            int64_t key) {
    return failed.mask().bias(query, dealt(keys.owner(key)).token(keys.row(key)));
  };
  return other_mask(failed,
                    text("a mask for keys that are dealt to the ranks in another way, such as with "
                         "--ring-seq-size {} ({})",
                         interleave, sharding.label()),
                    [&failed, bias] { return mask_of_pairs(failed, bias); });
}

}  // namespace

HypothesisGroups dcp_mistakes(const FailedTensor& failed) {
  if (!failed.input().splits_heads()) return {};
  const Sharding& sharding = *failed.input().sharding;
  const Case& c = failed.c();
  HypothesisGroups groups = {{without_exchange(failed, sharding)}};
  if (c.has_causal_edge() && c.query_len > 1) {
    groups.push_back({other_mask(
        failed,
        text("a causal mask that takes the queries to be the last of each rank's own keys ({})",
             sharding.label()),
        [&failed, &sharding] { return mask_within_ranks(failed, sharding.keys); })});
  }
  constexpr int64_t kLargestPage = 256;
  const int64_t one_run = ceil_div(c.seq_len, sharding.ranks());
  std::vector<int64_t> interleaves;
  for (int64_t size = 1; size <= kLargestPage && size < one_run; size *= 2)
    interleaves.push_back(size);
  interleaves.push_back(one_run);
  for (const int64_t interleave : interleaves) {
    if (auto hypothesis = with_interleave(failed, sharding, interleave))
      groups.push_back({std::move(*hypothesis)});
  }
  return groups;
}

}  // namespace ringbench
