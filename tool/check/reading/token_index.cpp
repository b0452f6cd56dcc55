#include "tool/check/reading/token_index.hpp"

#include "tool/check/reading/whole_numbers.hpp"
#include "tool/problem/fail.hpp"

namespace ringbench {
namespace {

std::vector<TokenValues> tokens_by_rank(const InputFile& file) {
  token_views(file, TensorId::token_index);  // It refuses the wrong shape.
  std::vector<TokenValues> by_rank;
  for (const TensorPart& part : file.tensors().parts(TensorId::token_index)) {
    for (const std::vector<int64_t>& tokens : by_rank.emplace_back(whole_numbers_of(part))) {
      for (const int64_t token : tokens) {
        if (token >= -1 && token < kMaxLength) continue;
        refuse("{} holds {}, but each row needs a token's index, or -1 for padding", part.label(),
               token);
      }
    }
  }
  return by_rank;
}

// Refuses lists that lack one of the tokens below `length`.
void require_all_tokens(const std::vector<std::vector<int32_t>>& lists, int64_t length,
                        int64_t batch) {
  std::vector<bool> held(length);
  for (const std::vector<int32_t>& tokens : lists) {
    for (const int32_t token : tokens) {
      if (token >= 0) held[token] = true;
    }
  }
  const auto first = std::find(held.begin(), held.end(), false);
  if (first == held.end()) return;
  refuse(
      "token_index puts {} of the {} on no rank, beginning with token {} of batch row {}; give "
      "every rank's file",
      std::count(first, held.end(), false), counted(length, "token"), first - held.begin(), batch);
}

TokenMap indexed_map(const InputFile& file, int64_t length) {
  const std::vector<TokenValues> by_rank = tokens_by_rank(file);
  const int64_t batch_rows = std::ssize(*std::ranges::max_element(by_rank, {}, &TokenValues::size));
  std::vector<TokenOwners> owners;
  for (int64_t batch = 0; batch < batch_rows; ++batch) {
    std::vector<std::vector<int32_t>> lists;
    for (const TokenValues& of_rank : by_rank) {
      const std::vector<int64_t>& tokens = for_batch_row(of_rank, batch);
      lists.emplace_back(tokens.begin(), tokens.end());
    }
    require_all_tokens(lists, length, batch);
    owners.emplace_back(length, std::move(lists));
  }
  return std::make_shared<const std::vector<TokenOwners>>(std::move(owners));
}

}  // namespace

bool is_indexed(const InputFile& file, TensorId tensor) {
  const auto rows = [](const StoredView& view) { return view.shape().rows; };
  return is_beside_token_index(file.tensors(), tensor) &&
         std::ranges::equal(file.views(tensor), token_views(file, TensorId::token_index), {}, rows,
                            rows);
}

int64_t indexed_length(const InputFile& file) {
  int64_t highest = -1;
  for (const TokenValues& of_rank : tokens_by_rank(file)) {
    for (const std::vector<int64_t>& tokens : of_rank) {
      for (const int64_t token : tokens) highest = std::max(highest, token);
    }
  }
  if (highest < 0)
    refuse("token_index in {} names no token", file.tensors().source(TensorId::token_index));
  return highest + 1;
}

FileShards indexed_shards(const InputFile& file, const Case& c) {
  const int ranks = static_cast<int>(file.tensors().parts(TensorId::token_index).size());
  if (ranks != file.tensors().ranks()) {
    refuse("token_index is only in {}; save one in each rank's file",
           file.tensors().source(TensorId::token_index));
  }
  // Whole inputs say how long the sequence is, even if the index lacks its last tokens.
  int64_t length = indexed_length(file);
  const int64_t longest = std::max(c.query_len, c.seq_len);
  if (length > longest) {
    refuse(
        "token_index in {} reaches token {}, but q has {} in a file and k {}; it needs an entry "
        "for each row of its file",
        file.tensors().source(TensorId::token_index), length - 1, counted(c.query_len, "row"),
        c.seq_len);
  }
  if (length != c.query_len && length != c.seq_len) length = longest;
  const TokenMap map = indexed_map(file, length);
  return {.name = std::string(name_of(TensorId::token_index)),
          .queries = length == c.query_len ? map : nullptr,
          .keys = length == c.seq_len ? map : nullptr};
}

}  // namespace ringbench
