// Tiles<dim, queries, keys, warps, general>. More queries to a tile share the cost of widening.
#include "kernels/cuda/forward.cuh"

namespace ringbench::cuda {

const Variant<ForwardArguments> kFp8Forward64 = fp8_forward_variant<Tiles<64, 64, 64, 4, true>>();
const Variant<ForwardArguments> kFp8Forward128 =
    fp8_forward_variant<Tiles<128, 128, 64, 8, true>>();
const Variant<ForwardArguments> kFp8Forward256 = fp8_forward_variant<Tiles<256, 64, 32, 4, true>>();

}  // namespace ringbench::cuda
