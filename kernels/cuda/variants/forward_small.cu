// Tiles<dim, queries, keys, warps, general>, for the 100 KiB multiprocessors of sm_86 and sm_89.
#include "kernels/cuda/forward.cuh"

namespace ringbench::cuda {

const Variant<ForwardArguments> kSmallForward128 = forward_variant<Tiles<128, 128, 32, 4, false>>();
const Variant<ForwardArguments> kSmallForward256 = forward_variant<Tiles<256, 128, 32, 8, false>>();

}  // namespace ringbench::cuda
