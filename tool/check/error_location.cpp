#include "tool/check/error_location.hpp"

#include <set>

#include "tool/base/text.hpp"

namespace ringbench {
namespace {

// Gives "head 2", "heads 0-3 and 6" or, for a longer list, "tokens from 5 to 290".
std::string numbers_text(std::string_view noun, const std::set<int64_t>& numbers) {
  if (numbers.size() == 1) return text("{} {}", noun, *numbers.begin());
  std::vector<std::string> runs;
  for (auto last = numbers.begin(); last != numbers.end(); ++last) {
    const int64_t first = *last;
    while (numbers.contains(*last + 1)) ++last;
    runs.push_back(std::to_string(first));
    if (*last != first) runs.back() += text("-{}", *last);
  }
  if (runs.size() > 4) return text("{}s from {} to {}", noun, *numbers.begin(), *numbers.rbegin());
  return text("{}s {}", noun, join(runs, ", ", " and "));
}

// Looks for the sharding under which the wrong rows fill most of some ranks' shards, and those
// shards are the smallest part of the tensor.
std::string ranks_text(const FailedTensor& failed, const std::set<int64_t>& tokens) {
  const std::vector<RowId>& rows = failed.checked_rows();
  std::string best = "they do not line up with a shard";
  int64_t fewest_rows = std::ssize(rows);
  for (const Sharding& sharding : failed.shardings) {
    const TokenOwners& owners = sharding.of(failed.tensor);
    std::set<int64_t> ranks;
    for (const int64_t token : tokens) ranks.insert(owners.owner(token));
    const int64_t rows_there = std::ranges::count_if(
        rows, [&](const RowId& row) { return ranks.contains(owners.owner(row.token)); });
    if (rows_there >= fewest_rows) continue;

    const bool is_the_cases_own = &sharding == &failed.shardings.front();
    std::string_view relation;
    if (2 * std::ssize(failed.wrong_rows) > rows_there) {
      relation = "line up with the shard of";
    } else if (is_the_cases_own && ranks.size() == 1) {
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

bool wrong_rows_see_no_key(const FailedTensor& failed) {
  if (is_per_key(failed.tensor)) return false;
  const std::vector<ExpectedRow>& lse = failed.expected.at(TensorId::lse);
  return std::ranges::all_of(failed.wrong_rows,
                             [&](size_t i) { return lse[i].value[0] == kEmptyLse; });
}

}  // namespace

std::string error_location(const FailedTensor& failed) {
  const Case& c = failed.input.c();
  const std::vector<RowId>& rows = failed.checked_rows();
  if (failed.wrong_rows.size() == rows.size()) return "every checked row";

  std::set<int64_t> batch_rows, tokens, heads;
  for (const size_t i : failed.wrong_rows) {
    batch_rows.insert(rows[i].batch);
    tokens.insert(rows[i].token);
    heads.insert(rows[i].head);
  }
  std::string words = text("{} of {} checked rows: {}", grouped(std::ssize(failed.wrong_rows)),
                           grouped(std::ssize(rows)), numbers_text("token", tokens));
  if (std::ssize(heads) == shape_of(c, failed.tensor).heads) {
    words += ", every head";
  } else {
    words += ", " + numbers_text("head", heads);
  }
  if (std::ssize(batch_rows) < c.batch) words += ", " + numbers_text("batch row", batch_rows);
  if (wrong_rows_see_no_key(failed))
    words += "; these queries see no key, so their output should be 0 and their LSE -inf";
  if (c.ranks > 1) words += "; " + ranks_text(failed, tokens);
  return words;
}

}  // namespace ringbench
