// Tiles<dim, queries, keys, warps, general>
#include "kernels/cuda/decode.cuh"

namespace ringbench::cuda {

const Variant<DecodeArguments> kDecode64 = decode_variant<Tiles<64, 64, 64, 4, true>>();
const Variant<DecodeArguments> kDecode128 = decode_variant<Tiles<128, 64, 64, 4, true>>();
const Variant<DecodeArguments> kDecode256 = decode_variant<Tiles<256, 32, 32, 2, true>>();

}  // namespace ringbench::cuda
