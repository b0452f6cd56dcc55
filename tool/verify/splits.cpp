#include "tool/verify/splits.hpp"

#include "tool/base/text.hpp"

namespace ringbench {
namespace {

std::string_view plural_noun(Side side) { return side == Side::keys ? "keys" : "queries"; }

Split split_from(const Case& c, int shards, const std::function<int(Side, int64_t)>& shard_of) {
  const auto table = [&](Side side) {
    std::vector<uint8_t> of_token(tokens_on(side, c));
    for (int64_t token = 0; token < std::ssize(of_token); ++token)
      of_token[token] = static_cast<uint8_t>(shard_of(side, token));
    return of_token;
  };
  return {.shards = shards, .of_query = table(Side::queries), .of_key = table(Side::keys)};
}

// A token that several ranks hold counts as the first one's.
std::vector<uint16_t> ranks_of_tokens(int64_t length, int ranks,
                                      const std::function<Shard(int)>& shard_of) {
  std::vector<uint16_t> owners(length);
  for (int rank = ranks - 1; rank >= 0; --rank) {
    const Shard shard = shard_of(rank);
    const int64_t rows = shard.size();
    for (int64_t row = 0; row < rows; ++row) owners[shard.token(row)] = rank;
  }
  return owners;
}

}  // namespace

Split split_by_rank(const Case& c, int ranks, const std::function<int(Side, int64_t)>& rank_of) {
  const auto together = static_cast<int>(ceil_div(ranks, kMostShards));
  Split split =
      split_from(c, static_cast<int>(ceil_div(ranks, together)),
                 [&](Side side, int64_t token) { return rank_of(side, token) / together; });
  split.describe = [ranks, together](Side side, int shard) {
    if (together == 1) return text("rank {}'s {}", shard, plural_noun(side));
    const int last = std::min((shard + 1) * together, ranks) - 1;
    return text("the {} of ranks {}-{}", plural_noun(side), shard * together, last);
  };
  return split;
}

Split split_of(const Case& c, const Plan& plan) {
  const std::vector<uint16_t> queries = ranks_of_tokens(c.query_len, plan.ranks, plan.queries);
  const std::vector<uint16_t> keys = ranks_of_tokens(c.seq_len, plan.ranks, plan.keys);
  Split split = split_by_rank(c, plan.ranks, [&](Side side, int64_t token) {
    return side == Side::keys ? keys[token] : queries[token];
  });
  if (plan.splits_heads()) return with_common_queries(std::move(split));
  return split;
}

Split with_common_queries(Split split) {
  split.describe = [by_rank = std::move(split.describe)](Side side, int shard) -> std::string {
    if (side == Side::queries) return "the queries";
    return by_rank(side, shard);
  };
  return split;
}

Split split_into_runs(const Case& c, int runs) {
  Split split = split_from(c, runs, [&](Side side, int64_t token) {
    return static_cast<int>(token * runs / tokens_on(side, c));
  });
  split.describe = [queries = c.query_len, keys = c.seq_len, runs](Side side, int run) {
    const int64_t length = side == Side::keys ? keys : queries;
    return text("{} {}-{}", plural_noun(side), ceil_div(run * length, runs),
                ceil_div((run + 1) * length, runs) - 1);
  };
  return split;
}

Split split_into_stripes(const Case& c, int stripes) {
  Split split = split_from(c, stripes,
                           [&](Side, int64_t token) { return static_cast<int>(token % stripes); });
  split.describe = [stripes](Side side, int stripe) {
    return text("{} {}, {}, {} and so on", plural_noun(side), stripe, stripe + stripes,
                stripe + 2 * stripes);
  };
  return split;
}

}  // namespace ringbench
