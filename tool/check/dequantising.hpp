// Some kernels multiply fp8 keys and values by their scales and round the products to the case's
// dtype before they attend, as vLLM's Triton kernels do. FlashMLA also rounds the scales first.
#pragma once

#include "tool/check/check_input.hpp"

namespace ringbench {

// The ways other than the exact one in which a kernel could have dequantised this input. There are
// none if it has been given one, or if no product would be rounded.
std::vector<Dequantising> inexact_dequantisings(const CheckInput& input);

// Gives the keys and values that such a kernel attends to, which need no scales.
Inputs dequantised(const Case& c, Inputs inputs, Dequantising how);

// Gives a latent case's values a tensor of their own: the columns of K from this one on.
InputTensor values_in_keys(const Case& c, const Inputs& inputs, int64_t first_column);

}  // namespace ringbench
