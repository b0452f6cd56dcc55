// Some implementations are correct but round more than the default bounds allow. This finds the
// --allow that would accept them.
#pragma once

#include "tool/check/diagnosis/hypothesis.hpp"

namespace ringbench {

// The result follows "out and dq have". It is set only if all of `failed` would pass, and if their
// errors are spread over the rows as rounding's are.
std::optional<std::string> looseness_text(const std::vector<const FailedTensor*>& failed);

}  // namespace ringbench
