// This reads the keys that sparse attention has chosen for each query.
#pragma once

#include "tool/check/reading/dense_mask.hpp"

namespace ringbench {

// The lists of queries that `rules` marks as padding may hold anything.
MaskPattern read_topk_indices(const PlacedFiles& files, const reference::MaskRules& rules,
                              ParallelFor& parallel);

}  // namespace ringbench
