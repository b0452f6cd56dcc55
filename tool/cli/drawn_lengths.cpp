#include "tool/cli/drawn_lengths.hpp"

#include <numeric>
#include <set>

#include "kernels/random.hpp"

namespace ringbench {
namespace {

// What follows the word in `random`, `random:N` or `random:N:MAX`.
struct RandomLengths {
  std::optional<int64_t> count;
  std::optional<int64_t> longest;
};

// There is no value if the flag is absent or lists its lengths.
std::optional<RandomLengths> random_lengths(const Options& options, std::string_view flag) {
  const std::string word = options.word(flag).value_or("");
  const std::vector<std::string> parts = split(word, ':');
  if (canonical(parts[0]) != "random") return {};
  if (flag != "documents") {
    if (parts.size() == 1) return RandomLengths{};
    refuse("--{} {} should be random, with --batch for how many", flag, quote(word));
  }
  if (parts.size() != 2 && parts.size() != 3) {
    refuse("--{} {} should be random:N or random:N:MAX", flag, quote(word));
  }
  RandomLengths random{.count = parse_count(flag, parts[1], 1, kMaxDocuments)};
  if (parts.size() == 3) random.longest = parse_count(flag, parts[2], 1, kMaxLength);
  return random;
}

// Draws a number from 1 to `most`. The three flags' names differ in length, which gives each its
// own stream of numbers.
int64_t draw(uint64_t seed, std::string_view flag, int64_t index, int64_t most) {
  return 1 + static_cast<int64_t>(derive(derive(seed, std::ssize(flag)), index) % most);
}

std::vector<int64_t> draw_each(uint64_t seed, std::string_view flag, int64_t count, int64_t most) {
  std::vector<int64_t> lengths(count);
  for (int64_t i = 0; i < count; ++i) lengths[i] = draw(seed, flag, i, most);
  return lengths;
}

}  // namespace

std::vector<int64_t> fixed_lengths(const Options& options, std::string_view flag, uint64_t seed) {
  if (!options.has(flag)) return {};
  const auto random = random_lengths(options, flag);
  if (!random) return parse_lengths(flag, *options.word(flag));
  if (!random->longest) return {};
  return draw_each(seed, flag, *random->count, *random->longest);
}

std::vector<int64_t> row_lengths(const Options& options, std::string_view flag, uint64_t seed,
                                 int64_t batch, int64_t longest) {
  if (!random_lengths(options, flag)) return fixed_lengths(options, flag, seed);
  return draw_each(seed, flag, std::min(batch, kMaxBatch), longest);
}

std::vector<int64_t> document_lengths(const Options& options, uint64_t seed, int64_t length) {
  const auto random = random_lengths(options, "documents");
  if (!random || random->longest) return fixed_lengths(options, "documents", seed);
  const int64_t count = *random->count;
  if (count > length) {
    refuse("--documents random:{} needs at least that many tokens, not {}", count, length);
  }
  std::set<int64_t> ends = {length};
  for (int64_t i = 0; std::ssize(ends) < count; ++i) {
    ends.insert(draw(seed, "documents", i, length));
  }
  std::vector<int64_t> lengths(ends.size());
  std::adjacent_difference(ends.begin(), ends.end(), lengths.begin());
  return lengths;
}

}  // namespace ringbench
