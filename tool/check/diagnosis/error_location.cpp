#include "tool/check/diagnosis/error_location.hpp"

#include "tool/base/text.hpp"
#include "tool/check/diagnosis/row_offsets.hpp"
#include "tool/check/number_words.hpp"

namespace ringbench {
namespace {

// Looks for the sharding under which the wrong rows fill most of some ranks' shards, and those
// shards are the smallest part of the tensor.
std::string ranks_text(const FailedTensor& failed, const std::set<int64_t>& tokens) {
  const TensorResult& result = failed.result.tensors.at(failed.tensor);
  const std::vector<RowId>& rows = result.compared;
  std::string best = "they do not line up with a shard";
  int64_t fewest_rows = std::ssize(rows);
  for (const Sharding& sharding : failed.shardings) {
    const TokenOwners& owners = sharding.of(failed.tensor);
    std::set<int64_t> ranks;
    for (const int64_t token : tokens) ranks.insert(owners.owner(token));
    const int64_t rows_there = std::ranges::count_if(
        rows, [&](const RowId& row) { return ranks.contains(owners.owner(row.token)); });
    if (rows_there >= fewest_rows) continue;

    const bool is_the_inputs_own = &sharding == &failed.shardings.front();
    std::string_view relation;
    if (2 * std::ssize(result.wrong) > rows_there) {
      relation = "line up with the shard of";
    } else if (is_the_inputs_own) {
      relation = "are all on";
    } else {
      continue;
    }
    fewest_rows = rows_there;
    best = text("they {} {} ({}), where {} are checked", relation, numbers_text("rank", ranks),
                sharding.label(), counted(rows_there, "row"));
  }
  return best;
}

std::string owners_of_heads_text(const Sharding& sharding, const std::set<int64_t>& heads) {
  std::set<int64_t> ranks;
  for (const int64_t head : heads) ranks.insert(sharding.owner_of_head(head));
  return text("they are on {} ({})", numbers_text("rank", ranks), sharding.label());
}

// If a token is on several ranks, the rank that has it first need not be the one that is wrong.
std::optional<std::string> wrong_copies_text(const FailedTensor& failed) {
  const TokenOwners& owners = failed.input().sharding->of(failed.tensor);
  if (failed.input().outputs.at(failed.tensor).parts.size() == 1) return {};
  std::set<int64_t> ranks;
  for (const size_t i : failed.wrong_rows) {
    const RowId& row = failed.sampled_rows()[i];
    std::vector<float> first_copy(failed.actual(i).size());
    failed.reader(failed.tensor)(row, first_copy);
    const int rank = failed.result.tensors.at(failed.tensor).actual[i].rank;
    const ExpectedRow& expected = failed.expected_rows()[i];
    if (rank == owners.owner(row.token) || row_error(first_copy, expected) > expected.bound)
      return {};
    ranks.insert(rank);
  }
  return text("only the copies on {} are wrong", numbers_text("rank", ranks));
}

// Names the document, if the wrong rows of a batch row with several all lie in one.
std::string document_text(const FailedTensor& failed, int64_t batch,
                          const std::set<int64_t>& tokens) {
  const auto& lists = failed.input().mask.documents;
  if (lists.empty()) return "";
  const std::vector<reference::Document>& documents = reference::for_batch_row(lists, batch);
  for (size_t n = 0; n < documents.size() && documents.size() > 1; ++n) {
    const bool per_key = is_per_key(failed.tensor);
    const int64_t begin = per_key ? documents[n].key_begin : documents[n].query_begin;
    const int64_t end = per_key ? documents[n].key_end : documents[n].query_end;
    if (*tokens.begin() < begin || *tokens.rbegin() >= end) continue;
    if (*tokens.begin() == begin && *tokens.rbegin() < end - 1)
      return text(" (the first rows of document {})", n);
    return text(" (in document {})", n);
  }
  return "";
}

}  // namespace

std::string error_location(const FailedTensor& failed) {
  const Case& c = failed.c();
  const TensorResult& result = failed.result.tensors.at(failed.tensor);
  std::set<int64_t> batch_rows, tokens, heads;
  for (const RowId& row : result.wrong) {
    batch_rows.insert(row.batch);
    tokens.insert(row.token);
    heads.insert(row.head);
  }
  if (is_per_head(failed.tensor)) return numbers_text("head", heads);
  if (result.wrong.size() == result.compared.size()) return "every checked row";

  std::string words = text("{} of {} checked rows: {}", grouped(std::ssize(result.wrong)),
                           grouped(std::ssize(result.compared)), numbers_text("token", tokens));
  if (batch_rows.size() == 1) words += document_text(failed, *batch_rows.begin(), tokens);
  if (std::ssize(heads) == shape_of(c, failed.tensor).heads) {
    words += ", every head";
  } else {
    words += ", " + numbers_text("head", heads);
  }
  if (std::ssize(batch_rows) < c.batch) words += ", " + numbers_text("batch row", batch_rows);
  if (failed.input().splits_heads()) {
    words += "; " + owners_of_heads_text(*failed.input().sharding, heads);
  } else if (failed.input().sharding) {
    words += "; " + wrong_copies_text(failed).value_or(ranks_text(failed, tokens));
  }
  return words;
}

std::optional<std::string> location_past_32_bits(const FailedTensor& failed) {
  const Case& c = failed.c();
  const TensorResult& result = failed.result.tensors.at(failed.tensor);
  const Shape shape = shape_of(c, failed.tensor);
  const int64_t bytes = size_of(failed.input().outputs.at(failed.tensor).saved_as);
  for (const int64_t unit : {int64_t{1}, bytes}) {
    for (const int bits : {31, 32}) {
      const auto is_past = [&](const RowId& row) {
        return (row_offset(shape, c.layout, row) + 1) * shape.dim * unit > int64_t{1} << bits;
      };
      const int64_t past = std::ranges::count_if(result.compared, is_past);
      if (past == 0 || past != std::ranges::count_if(result.wrong, is_past)) continue;
      if (std::ssize(result.wrong) > 3 * past || result.wrong.size() == result.compared.size())
        continue;
      return text("wrong in every checked row past {} 2^{}, as when an offset of 32 bits wraps",
                  unit == 1 ? "element" : "byte", bits);
    }
  }
  return {};
}

}  // namespace ringbench
