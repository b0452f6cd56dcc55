// Tiles<dim, queries, keys, warps, general>. Both fit the 101,376 bytes of sm_86.
#include "kernels/cuda/large.cuh"

namespace ringbench::cuda {

const Variant<DecodeArguments> kShortLarge = large_variant<Tiles<kMaxHeadDim, 16, 32, 4, true>>();
const Variant<DecodeArguments> kLarge = large_variant<Tiles<kMaxHeadDim, 32, 32, 8, true>>();

}  // namespace ringbench::cuda
