#include "tool/check/sharding.hpp"

#include "tool/base/text.hpp"
#include "tool/plan/algorithms.hpp"

namespace ringbench {
namespace {

TokenOwners owners_of(int64_t length, int ranks, const std::function<Shard(int)>& shard_of) {
  std::vector<std::vector<int32_t>> tokens(ranks);
  for (int rank = 0; rank < ranks; ++rank) {
    const Shard shard = shard_of(rank);
    tokens[rank].resize(shard.size());
    for (int64_t row = 0; row < std::ssize(tokens[rank]); ++row)
      tokens[rank][row] = static_cast<int32_t>(shard.token(row));
  }
  return {length, std::move(tokens)};
}

}  // namespace

static_assert(kMaxRanks <= UINT16_MAX);

TokenOwners::TokenOwners(int64_t length, std::vector<std::vector<int32_t>> tokens_by_rank)
    : tokens_(std::move(tokens_by_rank)), owners_(length), rows_(length), places_(length, -1) {
  const auto place = [this](int32_t token) {
    places_[token] = static_cast<int32_t>(in_shard_order_.size());
    in_shard_order_.push_back(token);
  };
  for (int rank = 0; rank < ranks(); ++rank) {
    for (int32_t row = 0; row < std::ssize(tokens_[rank]); ++row) {
      const int32_t token = tokens_[rank][row];
      if (token < 0 || places_[token] >= 0) continue;
      owners_[token] = rank;
      rows_[token] = row;
      place(token);
    }
  }
  for (int32_t token = 0; token < length; ++token) {
    if (places_[token] < 0) place(token);
  }
}

std::optional<int64_t> TokenOwners::same_row_on(int rank, int64_t token) const {
  const std::vector<int32_t>& other = tokens_[(rank % ranks() + ranks()) % ranks()];
  if (row(token) >= std::ssize(other) || other[row(token)] < 0) return {};
  return other[row(token)];
}

const TokenOwners& Sharding::of(TensorId tensor) const {
  return is_per_key(tensor) ? keys : queries;
}

int Sharding::owner_of_head(int64_t head) const {
  return static_cast<int>(std::ranges::upper_bound(heads, head, {}, &Heads::last) - heads.begin());
}

std::string Sharding::label() const { return text("{}, {}", counted(ranks(), "rank"), name); }

std::optional<Sharding> sharding_named(std::string_view name, Case c, int ranks) {
  c.ranks = ranks;
  c.algorithm = name;
  if (name == "head-tail") {
    c.algorithm = "zigzag";
    c.documents.clear();
  }
  if (c.documents.empty()) c.query_documents.clear();
  if (why_unsupported(c)) return {};
  const Plan plan = plan_of(c);
  std::vector<Heads> heads(plan.splits_heads() ? ranks : 0);
  for (int rank = 0; rank < std::ssize(heads); ++rank) heads[rank] = plan.own_heads(rank);
  return Sharding{.name = std::string(name),
                  .queries = owners_of(c.query_len, ranks, plan.queries),
                  .keys = owners_of(c.seq_len, ranks, plan.keys),
                  .heads = std::move(heads)};
}

}  // namespace ringbench
