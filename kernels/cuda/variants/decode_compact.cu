// Tiles<dim, queries, keys, warps, general>
#include "kernels/cuda/decode.cuh"

namespace ringbench::cuda {

const Variant<DecodeArguments> kCompactDecode64 =
    compact_decode_variant<Tiles<64, 64, 64, 4, true>>();
const Variant<DecodeArguments> kCompactDecode128 =
    compact_decode_variant<Tiles<128, 64, 64, 4, true>>();
const Variant<DecodeArguments> kCompactDecode256 =
    compact_decode_variant<Tiles<256, 32, 32, 2, true>>();

}  // namespace ringbench::cuda
