#include "tool/cli/drawn_lengths.hpp"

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
  constexpr std::string_view kRandom = "random";
  const std::string_view word = options.view(flag);
  const std::string_view kind = trim(word.substr(0, word.find(':')));
  if (kind.size() != kRandom.size() || canonical(kind) != kRandom) return {};
  const std::vector<std::string> parts = split(word, ':');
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

// The three flags' names differ in length, which gives each its own stream of numbers.
uint64_t stream_of(uint64_t seed, std::string_view flag) { return derive(seed, std::ssize(flag)); }

}  // namespace

std::vector<int64_t> fixed_lengths(const Options& options, std::string_view flag, uint64_t seed) {
  if (!options.has(flag)) return {};
  const auto random = random_lengths(options, flag);
  if (!random) return options.lengths(flag);
  if (!random->longest) return {};
  return draw_lengths(stream_of(seed, flag), *random->count, *random->longest);
}

std::vector<int64_t> row_lengths(const Options& options, std::string_view flag, uint64_t seed,
                                 int64_t batch, int64_t longest) {
  if (!random_lengths(options, flag)) return fixed_lengths(options, flag, seed);
  return draw_lengths(stream_of(seed, flag), std::min(batch, kMaxBatch), longest);
}

void require_room_for_documents(const Options& options, int64_t length) {
  const auto random = random_lengths(options, "documents");
  if (!random || random->longest || *random->count <= length) return;
  refuse("--documents random:{} needs at least that many tokens, not {}", *random->count, length);
}

std::vector<int64_t> document_lengths(const Options& options, uint64_t seed, int64_t length) {
  const auto random = random_lengths(options, "documents");
  if (!random || random->longest) return fixed_lengths(options, "documents", seed);
  require_room_for_documents(options, length);
  return draw_cuts(stream_of(seed, "documents"), *random->count, length);
}

}  // namespace ringbench
