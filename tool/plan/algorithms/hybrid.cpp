// Ulysses within groups of neighbouring ranks, and a zigzag ring across the groups. The all-to-alls
// can then stay on a host's fast links, and the number of heads no longer caps the number of ranks.
#include "tool/base/text.hpp"
#include "tool/plan/all_to_all.hpp"

namespace ringbench {

Plan hybrid_plan(const Case& c) { return all_to_all_plan(c, static_cast<int>(c.ulysses_size)); }

// Returns the largest proper divisor of the ranks that also divides the heads.
int64_t hybrid_group_size(const Case& c) {
  int64_t size = std::max(c.ranks / 2, 1);
  while (c.ranks % size != 0 || c.heads % size != 0) --size;
  return size;
}

std::optional<std::string> why_hybrid_unsupported(const Case& c) {
  std::vector<int64_t> sizes;
  for (int64_t size = 1; size <= std::min<int64_t>(c.ranks, c.heads); ++size) {
    if (c.ranks % size == 0) sizes.push_back(size);
  }
  if (std::ranges::binary_search(sizes, c.ulysses_size)) return {};
  return text("--ulysses-size {} must divide the {} and be at most the {}; use {}", c.ulysses_size,
              counted(c.ranks, "rank"), counted(c.heads, "head"), join(sizes, ", ", " or "));
}

}  // namespace ringbench
