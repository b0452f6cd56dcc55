#include "tool/plan/foreign_case.hpp"

#include <algorithm>

#include "tool/plan/algorithms.hpp"

namespace ringbench {

bool is_decode(const Case& c) {
  const bool known = std::ranges::count(algorithms(), c.algorithm, &Algorithm::name) > 0;
  return known ? decodes(c) : c.query_len == 1;
}

}  // namespace ringbench
