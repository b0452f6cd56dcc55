// Some implementations are correct but round more than the default bounds allow. This finds the
// --allow that would accept them.
#pragma once

#include "tool/check/diagnosis/hypothesis.hpp"

namespace ringbench {

// Whether most rows of out are off by about their own size, which no rounding is named for. Huge
// scores, as from fp8 keys without their scale, would let any rounding account for that.
bool errors_rival_results(const FailedTensor& failed);

// The result follows "out and dq have". It is set only if all of `failed` would pass, and if their
// errors are spread over the rows as rounding's are.
std::optional<std::string> looseness_text(const std::vector<const FailedTensor*>& failed);

}  // namespace ringbench
