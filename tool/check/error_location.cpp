#include "tool/check/error_location.hpp"

#include <set>

#include "tool/base/text.hpp"

namespace ringbench {
namespace {

// "head 2", "heads 0-3 and 6", or, for a longer list, "tokens from 5 to 290".
std::string listed(std::string_view noun, const std::set<int64_t>& numbers) {
  if (numbers.size() == 1) return text("{} {}", noun, *numbers.begin());
  std::vector<std::string> runs;
  for (auto first = numbers.begin(); first != numbers.end(); ++first) {
    const int64_t begin = *first;
    while (numbers.contains(*first + 1)) ++first;
    runs.push_back(begin == *first ? text("{}", begin) : text("{}-{}", begin, *first));
  }
  if (runs.size() > 4) return text("{}s from {} to {}", noun, *numbers.begin(), *numbers.rbegin());
  return text("{}s {}", noun, join(runs, ", ", " and "));
}

// The sharding under which the wrong rows fill most of some ranks' shards and spare the others.
std::string ranks_text(const FailedTensor& suspect, const std::set<int64_t>& tokens) {
  const std::vector<RowId>& rows = suspect.input.sample.rows_of(suspect.tensor);
  std::string best;
  int64_t fewest = std::ssize(rows);
  for (const Sharding& sharding : suspect.shardings) {
    const TokenOwners& deal = sharding.of(suspect.tensor);
    std::set<int64_t> ranks;
    for (const int64_t token : tokens) ranks.insert(deal.owner(token));
    const int64_t there = std::ranges::count_if(
        rows, [&](const RowId& row) { return ranks.contains(deal.owner(row.token)); });
    const bool own_single =
        best.empty() && &sharding == suspect.shardings.data() && ranks.size() == 1;
    const bool fills = 2 * std::ssize(suspect.wrong) > there;
    if (there >= fewest || !(fills || own_single)) continue;
    fewest = there;
    best = text("they {} {} ({}), where {} are checked",
                fills ? "line up with the shard of" : "are all on", listed("rank", ranks),
                sharding.label(), counted(there, "row"));
  }
  return best.empty() ? "they do not line up with a shard" : best;
}

}  // namespace

std::string error_location(const FailedTensor& suspect) {
  const CheckInput& input = suspect.input;
  const Case& c = input.c();
  const std::vector<RowId>& rows = input.sample.rows_of(suspect.tensor);
  if (suspect.wrong.size() == rows.size()) return "every checked row";

  const bool per_key = is_per_key(suspect.tensor);
  std::set<int64_t> batch_rows, tokens, heads;
  bool blind = !per_key;
  for (const size_t i : suspect.wrong) {
    batch_rows.insert(rows[i].batch);
    tokens.insert(rows[i].token);
    heads.insert(rows[i].head);
    blind = blind && input.expected.at(TensorId::lse)[i].value[0] == kEmptyLse;
  }
  std::string words = text(
      "{} of {} checked rows: {}, {}", grouped(std::ssize(suspect.wrong)),
      grouped(std::ssize(rows)), listed("token", tokens),
      std::ssize(heads) == (per_key ? c.kv_heads : c.heads) ? "every head" : listed("head", heads));
  if (std::ssize(batch_rows) < c.batch) words += ", " + listed("batch row", batch_rows);
  if (blind) words += "; these queries see no key, so their output should be 0 and their LSE -inf";
  if (c.ranks > 1) words += "; " + ranks_text(suspect, tokens);
  return words;
}

}  // namespace ringbench
