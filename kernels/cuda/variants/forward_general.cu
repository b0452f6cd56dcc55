// Tiles<dim, queries, keys, warps, general>
#include "kernels/cuda/forward.cuh"

namespace ringbench::cuda {

const Variant<ForwardArguments> kGeneralForward64 = forward_variant<Tiles<64, 64, 64, 4, true>>();
const Variant<ForwardArguments> kGeneralForward128 = forward_variant<Tiles<128, 64, 64, 4, true>>();
const Variant<ForwardArguments> kGeneralForward256 = forward_variant<Tiles<256, 64, 32, 4, true>>();

}  // namespace ringbench::cuda
