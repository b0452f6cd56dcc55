// Tiles<dim, queries, keys, warps, general>
#include "kernels/cuda/backward.cuh"

namespace ringbench::cuda {

const Variant<BackwardArguments> kBackward64 = backward_variant<Tiles<64, 128, 128, 8, false>>();
const Variant<BackwardArguments> kBackward128 = backward_variant<Tiles<128, 64, 128, 8, false>>();
const Variant<BackwardArguments> kBackward256 = backward_variant<Tiles<256, 64, 64, 8, false>>();

}  // namespace ringbench::cuda
