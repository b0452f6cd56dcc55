#include "tool/check/number_words.hpp"

#include "tool/base/text.hpp"

namespace ringbench {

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

std::string tokens_text(const TokenOwners& owners, int rank) {
  std::set<int64_t> tokens;
  for (const int32_t token : owners.tokens_of(rank)) {
    if (token >= 0) tokens.insert(tokens.end(), token);
  }
  if (tokens.empty()) return "no tokens";
  return numbers_text("token", tokens);
}

}  // namespace ringbench
