// Tiles<dim, queries, keys, warps, general>
#include "kernels/cuda/forward.cuh"

namespace ringbench::cuda {

const Variant<ForwardArguments> kForward64 = forward_variant<Tiles<64, 128, 128, 4, false>>();
const Variant<ForwardArguments> kForward128 = forward_variant<Tiles<128, 128, 64, 4, false>>();
const Variant<ForwardArguments> kForward256 = forward_variant<Tiles<256, 128, 64, 8, false>>();

}  // namespace ringbench::cuda
