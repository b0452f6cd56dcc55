// Tiles<dim, queries, keys, warps, general>. All fit the 101,376 bytes of sm_86.
#include "kernels/cuda/backward.cuh"

namespace ringbench::cuda {

const Variant<BackwardArguments> kGeneralBackward64 =
    backward_variant<Tiles<64, 64, 128, 8, true>>();
const Variant<BackwardArguments> kGeneralBackward128 =
    backward_variant<Tiles<128, 64, 64, 8, true>>();
const Variant<BackwardArguments> kGeneralBackward256 =
    backward_variant<Tiles<256, 32, 32, 4, true>>();

}  // namespace ringbench::cuda
