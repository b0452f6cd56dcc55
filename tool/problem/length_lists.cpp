#include "tool/problem/length_lists.hpp"

#include <algorithm>
#include <bit>

#include "kernels/random.hpp"

namespace ringbench {
namespace {

int64_t draw_up_to(int64_t most, uint64_t key, int64_t index) {
  return 1 + static_cast<int64_t>(derive(key, index) % most);
}

}  // namespace

std::vector<int64_t> each_length(const std::vector<RepeatedLength>& repeated) {
  int64_t count = 0;
  for (const RepeatedLength& item : repeated) count += item.copies;
  std::vector<int64_t> lengths(count);
  auto next = lengths.begin();
  for (const auto& [copies, length] : repeated) next = std::fill_n(next, copies, length);
  return lengths;
}

std::vector<int64_t> draw_lengths(uint64_t key, int64_t count, int64_t most) {
  std::vector<int64_t> lengths(count);
  for (int64_t i = 0; i < count; ++i) lengths[i] = draw_up_to(most, key, i);
  return lengths;
}

// A bit for each position says whether a length ends there.
std::vector<int64_t> draw_cuts(uint64_t key, int64_t count, int64_t total) {
  constexpr int64_t kBits = 64;
  std::vector<uint64_t> ends(total / kBits + 1);
  const auto add_end = [&](int64_t end) {
    const uint64_t bit = uint64_t{1} << (end % kBits);
    const bool is_new = (ends[end / kBits] & bit) == 0;
    ends[end / kBits] |= bit;
    return is_new;
  };
  add_end(total);
  for (int64_t i = 0, found = 1; found < count; ++i) {
    if (add_end(draw_up_to(total, key, i))) ++found;
  }
  std::vector<int64_t> lengths;
  lengths.reserve(count);
  int64_t begin = 0;
  for (int64_t word = 0; word < std::ssize(ends); ++word) {
    for (uint64_t bits = ends[word]; bits != 0; bits &= bits - 1)
      begin += lengths.emplace_back(word * kBits + std::countr_zero(bits) - begin);
  }
  return lengths;
}

}  // namespace ringbench
