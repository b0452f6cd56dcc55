#include "tool/cli/drawn_lengths.hpp"

#include <numeric>
#include <set>

#include "kernels/random.hpp"

namespace ringbench {
namespace {

// The counts after "random", or nothing if the value is a list.
std::optional<std::vector<int64_t>> random_arguments(const Options& options,
                                                     std::string_view flag) {
  const std::vector<std::string> parts = split(options.word(flag).value_or(""), ':');
  if (canonical(parts[0]) != "random") return {};
  if (flag == "documents" ? parts.size() != 2 && parts.size() != 3 : parts.size() != 1) {
    refuse("--{} {} should be {}", flag, quote(*options.word(flag)),
           flag == "documents" ? "random:N or random:N:MAX" : "random, with --batch for how many");
  }
  std::vector<int64_t> counts;
  for (size_t i = 1; i < parts.size(); ++i) {
    counts.push_back(parse_count(flag, parts[i], 1, i == 1 ? kMaxDocuments : kMaxLength));
  }
  return counts;
}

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
  const auto random = random_arguments(options, flag);
  if (!random) return parse_lengths(flag, *options.word(flag));
  return random->size() == 2 ? draw_each(seed, flag, random->front(), random->back())
                             : std::vector<int64_t>{};
}

std::vector<int64_t> row_lengths(const Options& options, std::string_view flag, uint64_t seed,
                                 int64_t batch, int64_t longest) {
  if (random_arguments(options, flag))
    return draw_each(seed, flag, std::min(batch, kMaxBatch), longest);
  return fixed_lengths(options, flag, seed);
}

std::vector<int64_t> document_lengths(const Options& options, uint64_t seed, int64_t length) {
  const auto random = random_arguments(options, "documents");
  if (!random || random->size() != 1) return fixed_lengths(options, "documents", seed);
  const int64_t count = random->front();
  if (count > length)
    refuse("--documents random:{} needs at least that many tokens, not {}", count, length);
  std::set<int64_t> ends = {length};
  for (int64_t i = 0; std::ssize(ends) < count; ++i)
    ends.insert(draw(seed, "documents", i, length));
  std::vector<int64_t> lengths(ends.size());
  std::adjacent_difference(ends.begin(), ends.end(), lengths.begin());
  return lengths;
}

}  // namespace ringbench
