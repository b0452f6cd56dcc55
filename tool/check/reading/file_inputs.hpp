// This reads the inputs of attention from the files: q, k, v, dout, sinks, slopes and scales.
#pragma once

#include "tool/base/parallel_for.hpp"
#include "tool/check/reading/placed_tensor.hpp"
#include "tool/verify/inputs.hpp"

namespace ringbench {

// This refuses an input whose copies differ, or that is not finite in a row that `mask` calls real.
Inputs read_inputs(const PlacedFiles& files, const reference::MaskRules& mask,
                   ParallelFor& parallel);

}  // namespace ringbench
