// The reference's answer for the whole layer. It holds all keys and values, in fp32.
#pragma once

#include "tool/verify/expected.hpp"

namespace ringbench {

Expected expected_of_layer(const Case& c, const Sample& sample, const Inputs& inputs,
                           ParallelFor& parallel);

}  // namespace ringbench
