// This works out masks from the keys that a few rows of a wrong output saw, so that windows, chunks
// and blocks of any size are found.
#pragma once

#include "tool/check/diagnosis/flagged_mask.hpp"

namespace ringbench {

struct FittedMasks {
  // These are the keys that the worst row and the first wrong one saw, beside their given reaches.
  std::vector<std::pair<TokenInterval, reference::Reach>> intervals;
  std::vector<FlaggedMask> masks;  // Those that need the fewest other flags come first.
};

// The failed tensor is `out`. There are no masks unless an interval of keys explains each row.
FittedMasks fitted_masks(const FailedTensor& failed);

// Whether the two give every query the same keys.
bool give_same_keys(const CheckInput& input, const FlaggedMask& a, const FlaggedMask& b);

}  // namespace ringbench
