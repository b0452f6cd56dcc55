#include "tool/check/reading/zigzag.hpp"

#include <numeric>

#include "tool/check/reading/documents.hpp"
#include "tool/check/reading/offsets.hpp"
#include "tool/check/reading/padding.hpp"
#include "tool/problem/fail.hpp"

namespace ringbench {
namespace {

// The tokens at which the zigzag starts afresh, on each side.
struct ZigzagStarts {
  TokenValues queries = {{0}};
  TokenValues keys = {{0}};
};

TokenMap zigzag_map(const TokenValues& starts, int64_t tokens, int ranks) {
  std::vector<TokenOwners> owners;
  for (std::vector<int64_t> borders : starts) {
    borders.insert(borders.end(), {0, tokens});
    std::ranges::sort(borders);
    borders.erase(std::unique(borders.begin(), borders.end()), borders.end());
    Case row{.seq_len = tokens, .query_len = tokens, .head_dim = 1, .value_dim = 1};
    for (size_t i = 1; i < borders.size(); ++i)
      row.documents.push_back(borders[i] - borders[i - 1]);
    owners.push_back(sharding_named("zigzag", row, ranks).value().keys);
  }
  return std::make_shared<const std::vector<TokenOwners>>(std::move(owners));
}

FileShards zigzag_from(const ZigzagStarts& starts, const Case& c, int ranks) {
  return {.name = "zigzag",
          .queries = zigzag_map(starts.queries, c.query_len, ranks),
          .keys = zigzag_map(starts.keys, c.seq_len, ranks)};
}

// The starts of the documents that the files give when they are read with these shards.
ZigzagStarts starts_as_read(const PlacedFiles& files) {
  const std::optional<GivenDocuments> given = read_documents(files, read_padding(files));
  if (!given || given->runs.empty()) return {};
  ZigzagStarts starts{.queries = TokenValues(given->runs.size()),
                      .keys = TokenValues(given->runs.size())};
  for (size_t batch = 0; batch < given->runs.size(); ++batch) {
    for (const reference::Document& document : given->runs[batch]) {
      starts.queries[batch].push_back(document.query_begin);
      starts.keys[batch].push_back(document.key_begin);
    }
  }
  return starts;
}

// Rank 0 holds the first and the last chunk of each document, and so its first and last position.
std::vector<int64_t> lengths_from_positions(const std::vector<int64_t>& on_rank_0) {
  std::vector<int64_t> lengths;
  int64_t first = 0;
  for (size_t row = 0; row < on_rank_0.size(); ++row) {
    const int64_t position = std::clamp(on_rank_0[row], -kMaxTokens, kMaxTokens);
    if (row == 0 || on_rank_0[row] <= on_rank_0[row - 1]) {
      first = position;
      lengths.push_back(0);
    }
    lengths.back() = position - first + 1;
  }
  return lengths;
}

// Rank 0 has the ids in their order, and each document is as long as its id is frequent.
std::vector<int64_t> lengths_from_ids(const std::vector<TokenValues>& by_rank, int64_t batch) {
  std::map<int64_t, int64_t> counts;
  for (const TokenValues& ids : by_rank) {
    for (const int64_t id : for_batch_row(ids, batch)) ++counts[id];
  }
  std::vector<int64_t> lengths;
  for (const int64_t id : for_batch_row(by_rank.front(), batch)) {
    if (const int64_t count = std::exchange(counts[id], 0); count > 0) lengths.push_back(count);
  }
  return lengths;
}

// A batch row whose lengths do not add up is taken to be one document.
ZigzagStarts guessed_starts(const InputFile& file, const Case& c, TensorId ids) {
  const std::vector<TensorPart>& parts = file.tensors().parts(ids);
  std::vector<TokenValues> by_rank(parts.size());
  std::ranges::transform(parts, by_rank.begin(), whole_numbers_of);
  TokenValues starts(by_rank.front().size());
  for (int64_t batch = 0; batch < std::ssize(starts); ++batch) {
    const std::vector<int64_t> lengths = ids == TensorId::position_ids
                                             ? lengths_from_positions(by_rank.front()[batch])
                                             : lengths_from_ids(by_rank, batch);
    if (std::accumulate(lengths.begin(), lengths.end(), int64_t{0}) != c.seq_len) continue;
    std::exclusive_scan(lengths.begin(), lengths.end(), std::back_inserter(starts[batch]),
                        int64_t{0});
  }
  if (c.query_len != c.seq_len) return {};
  return {.queries = starts, .keys = starts};
}

bool is_in_shards(const InputFile& file, const Case& c, TensorId tensor) {
  const std::vector<StoredView> views = token_views(file, tensor);
  const int64_t rows = views.front().shape().rows;
  return views.size() > 1 && rows != c.seq_len && rows != c.query_len;
}

bool are_same_maps(const TokenMap& a, const TokenMap& b) {
  for (int64_t batch = 0; batch < std::max(std::ssize(*a), std::ssize(*b)); ++batch) {
    if (for_batch_row(*a, batch) != for_batch_row(*b, batch)) return false;
  }
  return true;
}

}  // namespace

std::optional<FileShards> zigzag_within_file_documents(const InputFile& file, const Case& c,
                                                       int ranks) {
  using enum TensorId;
  if (const auto offsets = read_offsets(file.tensors(), c))
    return zigzag_from({.queries = offsets->query_starts, .keys = offsets->key_starts}, c, ranks);
  constexpr std::array kIds = {segment_ids, kv_segment_ids, q_segment_ids, position_ids};
  const auto* ids = std::ranges::find_if(kIds, [&](TensorId tensor) { return file.has(tensor); });
  if (ids == kIds.end() || !c.documents.empty()) return {};

  // The ids can be put in order only once the documents are known. So the documents are guessed,
  // and the guess stands if the ids, put in order by it, give the same documents.
  const auto reread = [&](const FileShards& shards) {
    return zigzag_from(starts_as_read({.file = file, .c = c, .shards = shards}), c, ranks);
  };
  const FileShards over_all = zigzag_from({}, c, ranks);
  std::vector<FileShards> guesses = {over_all};
  if (is_in_shards(file, c, *ids)) {
    guesses.insert(guesses.begin(), zigzag_from(guessed_starts(file, c, *ids), c, ranks));
  } else {
    guesses.front() = reread(over_all);
  }
  for (const FileShards& guess : guesses) {
    if (are_same_maps(reread(guess).keys, guess.keys)) return guess;
  }
  refuse(
      "{} in {} does not fit a zigzag within each document; use --shards head-tail for a zigzag "
      "over the whole sequence, or save cu_seqlens or a token_index beside it",
      file.tensors().spelling(*ids), file.tensors().source(*ids));
}

}  // namespace ringbench
