// Ulysses: an all-to-all gives each rank the whole sequence for some of the heads, and a second one
// brings the results back. Every mask is balanced if the heads divide evenly, but nothing overlaps.
#include "tool/base/text.hpp"
#include "tool/plan/all_to_all.hpp"

namespace ringbench {

Plan ulysses_plan(const Case& c) { return all_to_all_plan(c, c.ranks); }

std::optional<std::string> why_ulysses_unsupported(const Case& c) {
  if (c.ranks <= c.heads) return {};
  return text("ulysses gives each rank a head, and {} are more than {}; use --algorithm hybrid",
              counted(c.ranks, "rank"), counted(c.heads, "head"));
}

}  // namespace ringbench
