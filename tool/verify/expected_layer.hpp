// This computes the reference's answer for the whole layer: norm, projections and attention.
#pragma once

#include "tool/verify/oracle.hpp"

namespace ringbench {

Expected expected_of_layer(const Case& c, const Sample& sample, const Inputs& inputs,
                           ParallelFor& parallel);

}  // namespace ringbench
