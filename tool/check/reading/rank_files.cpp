#include "tool/check/reading/rank_files.hpp"

#include "tool/check/reading/token_index.hpp"
#include "tool/problem/fail.hpp"

namespace ringbench {
namespace {

// Ranks are counted from 0 or 1. Those of a subgroup are evenly spaced, which takes three to see.
std::optional<int64_t> missing_number(const std::vector<int64_t>& numbers) {
  int64_t stride = INT64_MAX;
  for (size_t i = 1; i < numbers.size(); ++i)
    stride = std::min(stride, numbers[i] - numbers[i - 1]);
  if (numbers.size() < 3 || stride < 1) stride = 1;
  for (size_t i = 1; i < numbers.size(); ++i) {
    if (numbers[i] - numbers[i - 1] > stride) return numbers[i - 1] + stride;
  }
  if (!numbers.empty() && numbers.front() > stride) return numbers.front() - stride;
  return {};
}

void require_no_gap(const TensorSet& tensors) {
  for (const TensorId tensor : tensors.known()) {
    if (!is_per_query(tensor) && !is_per_key(tensor)) continue;
    const std::vector<int64_t> numbers = file_numbers(tensors.parts(tensor));
    if (const auto missing = missing_number(numbers)) {
      refuse(
          "the file with number {} seems to be missing among {}; give every rank's file, or add "
          "--ranks {} if these are all",
          *missing, tensors.source(tensor), numbers.size());
    }
  }
}

int64_t rows_in_first_file(const InputFile& file, TensorId tensor) {
  return file.views(tensor).front().shape().rows;
}

// Zeros are the same on every rank without being copies.
bool is_the_same_in_every_file(const InputFile& file, TensorId tensor) {
  const std::vector<TensorPart>& parts = file.tensors().parts(tensor);
  const StoredTensor& first = *parts.front().stored;
  return parts.size() > 1 &&
         std::string_view(first.bytes).find_first_not_of('\0') != std::string_view::npos &&
         std::ranges::all_of(parts, [&](const TensorPart& part) { return *part.stored == first; });
}

// Ranks that share a seed draw equal shards, so equal parts are taken for copies only if another
// tensor's shape says so too.
bool repeats_queries(const InputFile& file) {
  if (!is_the_same_in_every_file(file, TensorId::q)) return false;
  const int64_t rows = rows_in_first_file(file, TensorId::q);
  for (const TensorId result : {TensorId::out, TensorId::lse, TensorId::dq}) {
    if (file.has(result) && file.tensors().is_sharded(result) &&
        rows_in_first_file(file, result) < rows)
      return true;
  }
  return file.tensors().is_sharded(TensorId::k) && !is_the_same_in_every_file(file, TensorId::k) &&
         rows_in_first_file(file, TensorId::k) != rows;
}

bool repeats_keys(const InputFile& file, int64_t queries) {
  for (const TensorId tensor : {TensorId::k, TensorId::v}) {
    if (file.has(tensor) && !is_the_same_in_every_file(file, tensor)) return false;
  }
  const int64_t rows = rows_in_first_file(file, TensorId::k);
  const bool queries_differ =
      file.tensors().is_sharded(TensorId::q) && !is_the_same_in_every_file(file, TensorId::q);
  return rows == queries || (rows > queries && queries_differ);
}

SequenceLengths indexed_lengths(const InputFile& file, const ShardFlags& flags) {
  const auto length = [&](TensorId tensor) {
    const bool is_whole = flags.shards_only_keys() && tensor == TensorId::q;
    if (!is_whole && is_indexed(file, tensor)) return indexed_length(file);
    return rows_in_first_file(file, tensor);
  };
  return {.queries = length(TensorId::q), .keys = length(TensorId::k)};
}

// Without the last rank's file, sharded queries beside whole keys would pass for a cached prefix.
void require_last_shard(const InputFile& file, const SequenceLengths& lengths) {
  const int64_t shard = rows_in_first_file(file, TensorId::q);
  const bool keys_are_whole = rows_in_first_file(file, TensorId::k) == lengths.keys;
  if (shard >= lengths.queries || !keys_are_whole || lengths.queries + shard != lengths.keys)
    return;
  refuse(
      "the ranks have {} queries for {} keys, which is one shard too few; give every rank's "
      "file, or add --ranks {} if these are all",
      lengths.queries, lengths.keys, file.tensors().ranks());
}

}  // namespace

std::vector<std::string> shards_words() {
  std::vector<std::string> words(kShardingNames.begin(), kShardingNames.end());
  words.emplace_back(kPartialShards);
  words.emplace_back(kDcpShards);
  return words;
}

void require_every_rank(const TensorSet& tensors, const ShardFlags& flags) {
  const bool indexed = tensors.has(TensorId::token_index);
  const bool files_are_ranks = tensors.ranks() > 1 || indexed || flags.partial();
  if (flags.ranks && files_are_ranks && flags.ranks != tensors.ranks()) {
    refuse("--ranks is {}, but the files hold the shards of {}", *flags.ranks, tensors.ranks());
  }
  if (flags.ranks) return;
  if (flags.name && tensors.ranks() == 1) {
    refuse("--shards needs every rank's file, but q is only in {}; give them all{}",
           tensors.source(TensorId::q),
           flags.partial()
               ? ""
               : ", or if these tensors are whole, add --ranks with how many computed them");
  }
  if (!indexed) require_no_gap(tensors);
}

void refuse_if_first_rank_may_be_missing(const TensorSet& tensors, const ShardFlags& flags) {
  if (flags.ranks || tensors.has(TensorId::token_index) || !tensors.is_sharded(TensorId::q)) return;
  const std::vector<int64_t> numbers = file_numbers(tensors.parts(TensorId::q));
  if (numbers.empty() || numbers.front() != 1) return;
  refuse(
      "the results do not follow from {}, and the file with number 0 may be missing; give every "
      "rank's file, or add --ranks {} if these are all",
      tensors.source(TensorId::q), numbers.size());
}

SequenceLengths sequence_lengths(const InputFile& file, const ShardFlags& flags) {
  SequenceLengths lengths{.queries = file.shape(TensorId::q).rows,
                          .keys = file.shape(TensorId::k).rows};
  if (file.paged()) {
    if (file.has(TensorId::token_index))
      refuse("token_index needs k and v, not their paged caches");
    return lengths;
  }
  if (file.has(TensorId::token_index)) {
    lengths = indexed_lengths(file, flags);
  } else if (flags.shards_only_keys()) {
    lengths.queries = rows_in_first_file(file, TensorId::q);
  } else {
    if (repeats_queries(file)) lengths.queries = rows_in_first_file(file, TensorId::q);
    if (repeats_keys(file, lengths.queries)) lengths.keys = rows_in_first_file(file, TensorId::k);
  }
  if (!flags.ranks) require_last_shard(file, lengths);
  return lengths;
}

}  // namespace ringbench
