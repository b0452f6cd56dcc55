#include "tool/check/reading/file_shards.hpp"

#include <numeric>

#include "tool/check/reading/token_index.hpp"
#include "tool/check/reading/zigzag.hpp"
#include "tool/problem/fail.hpp"

namespace ringbench {
namespace {

TokenMap map_for_all_rows(TokenOwners owners) {
  auto map = std::make_shared<std::vector<TokenOwners>>();
  map->push_back(std::move(owners));
  return map;
}

// Stacks cut a sequence that does not divide evenly in different ways, so contiguous shards are as
// long as the files say. The map is unset if no tensor of that side is in shards.
TokenMap contiguous_as_in_files(const InputFile& file, const Case& c, Side side) {
  for (const TensorId tensor : file.tensors().known()) {
    const bool is_of_side = side == Side::keys ? is_per_key(tensor) : is_per_query(tensor);
    if (!is_of_side || !file.tensors().is_sharded(tensor)) continue;
    const std::vector<StoredView> views = file.views(tensor);
    int64_t total = 0;
    for (const StoredView& view : views) total += view.shape().rows;
    if (total != tokens_on(side, c)) continue;
    std::vector<std::vector<int32_t>> lists;
    int32_t first = 0;
    for (const StoredView& view : views) {
      std::vector<int32_t>& tokens = lists.emplace_back(view.shape().rows);
      std::iota(tokens.begin(), tokens.end(), first);
      first += static_cast<int32_t>(tokens.size());
    }
    return map_for_all_rows({total, std::move(lists)});
  }
  return nullptr;
}

FileShards named_shards(const InputFile& file, const Case& c, const std::string& name, int ranks) {
  if (name == "zigzag" && c.ring_seq_size == 0) {
    if (auto shards = zigzag_within_file_documents(file, c, ranks)) return *std::move(shards);
  }
  std::optional<Sharding> sharding = sharding_named(name, c, ranks);
  if (!sharding)
    refuse("these tensors cannot be sharded as {} over {}", name, counted(ranks, "rank"));
  FileShards shards{.name = name,
                    .queries = map_for_all_rows(std::move(sharding->queries)),
                    .keys = map_for_all_rows(std::move(sharding->keys)),
                    .heads = std::move(sharding->heads)};
  if (name == "ring" && c.ring_seq_size == 0) {
    if (TokenMap own = contiguous_as_in_files(file, c, Side::queries))
      shards.queries = std::move(own);
    if (TokenMap own = contiguous_as_in_files(file, c, Side::keys)) shards.keys = std::move(own);
  }
  return shards;
}

// The tokens of each rank in turn, without the padding.
std::vector<int64_t> tokens_in_rank_order(const TokenOwners& owners) {
  std::vector<int64_t> tokens;
  for (int rank = 0; rank < owners.ranks(); ++rank) {
    const std::vector<int32_t>& own = owners.tokens_of(rank);
    std::ranges::copy_if(own, std::back_inserter(tokens), [](int32_t token) { return token >= 0; });
  }
  return tokens;
}

void require_index_as_named(const FileShards& indexed, const FileShards& named, const Case& c) {
  const Side side = indexed.keys ? Side::keys : Side::queries;
  const size_t batch_rows = std::max(indexed.of(side)->size(), named.of(side)->size());
  for (int64_t batch = 0; batch < std::min<int64_t>(batch_rows, c.batch); ++batch) {
    if (tokens_in_rank_order(for_batch_row(*indexed.of(side), batch)) ==
        tokens_in_rank_order(for_batch_row(*named.of(side), batch)))
      continue;
    refuse(
        "token_index puts the tokens in another order than --shards {} does; it describes the "
        "sharding by itself, so leave the flag out",
        named.name);
  }
}

// Each rank has as many heads as its file says.
FileShards dcp_shards(const InputFile& file, const Case& c, int ranks) {
  if (c.backward)
    refuse("--shards dcp is decode, which has no gradients; leave those out with --ignore");
  const std::string name(kDcpShards);
  FileShards shards = file.has(TensorId::token_index) ? indexed_shards(file, c)
                                                      : named_shards(file, c, name, ranks);
  if (!shards.keys) refuse("under --shards dcp, token_index needs an entry for each row of k");
  if (file.tensors().ranks() > 1) {
    shards.heads.clear();
    int64_t first = 0;
    for (const int64_t count : file.heads_in_parts(TensorId::q)) {
      shards.heads.push_back({first, first + count});
      first += count;
    }
  }
  return {.name = name, .keys = shards.keys, .heads = shards.heads};
}

}  // namespace

FileShards read_shards(const InputFile& file, const Case& c, const ShardFlags& flags) {
  const int ranks = flags.ranks.value_or(file.tensors().ranks());
  if (flags.dcp()) return dcp_shards(file, c, ranks);
  const std::string name = flags.partial() ? "ring" : flags.name.value_or("ring");
  FileShards shards{.name = name};
  if (file.has(TensorId::token_index)) {
    shards = indexed_shards(file, c);
    if (flags.name && !flags.partial())
      require_index_as_named(shards, named_shards(file, c, name, ranks), c);
  } else if (ranks > 1 || flags.partial()) {
    shards = named_shards(file, c, name, ranks);
  }
  if (flags.partial()) {
    if (!shards.keys)
      refuse("under --shards partial, token_index needs an entry for each row of k");
    shards = {.name = std::string(kPartialShards), .keys = shards.keys};
  }
  return shards;
}

std::optional<Sharding> first_row_sharding(const FileShards& shards, const Case& c) {
  const TokenMap& either = shards.keys ? shards.keys : shards.queries;
  if (!either || either->front().ranks() == 1) return {};
  const auto owners = [&](Side side) -> TokenOwners {
    if (shards.of(side)) return shards.of(side)->front();
    std::vector<int32_t> all(tokens_on(side, c));
    std::iota(all.begin(), all.end(), 0);
    return {tokens_on(side, c), std::vector(either->front().ranks(), all)};
  };
  return Sharding{.name = shards.name,
                  .queries = owners(Side::queries),
                  .keys = owners(Side::keys),
                  .heads = shards.heads};
}

}  // namespace ringbench
