#include "kernels/cpu/strands.hpp"

#include "kernels/cpu/factors.hpp"

namespace ringbench::cpu {

StrandReader::StrandReader(Arena& arena, const Block& block, const Tensor& tensor,
                           const InstructionSet& set, int64_t kv_heads, int64_t columns)
    : block_(block),
      tensor_(tensor),
      set_(set),
      staging_(arena.spaced(kStrands, kv_heads * padded(tensor.shape.dim))),
      rows_{.head_bytes = tensor.strides.head * size_of(tensor.dtype),
            .columns = columns,
            .dim = tensor.shape.dim,
            .dtype = tensor.dtype},
      copy_{.head_bytes = padded(tensor.shape.dim) * size_of(DType::fp32),
            .columns = columns,
            .dim = padded(tensor.shape.dim),
            .dtype = DType::fp32} {}

void StrandReader::seek(int64_t batch, Range kv_heads, Range tile, int64_t stand_in) {
  rows_.heads = copy_.heads = kv_heads.size();
  length_ = strand_length(tile);
  const char* substitute = nullptr;
  locate_keys(block_, tensor_, batch, kv_heads.first, {stand_in, stand_in + 1}, &substitute);
  locate_keys(block_, tensor_, batch, kv_heads.first, tile, starts_.data());
  for (int64_t r = 0; r < kStrands * length_; ++r) {
    if (r >= tile.size() || starts_[r] == nullptr) starts_[r] = substitute;
  }
}

const Rows& StrandReader::rows(int64_t step) {
  const int64_t row_bytes = tensor_.strides.row * size_of(tensor_.dtype);
  for (int64_t s = 0; s < kStrands; ++s) {
    const char* const* start = &starts_[s * length_ + step];
    rows_.starts[s] = start[0];
    // The inner loops look straight ahead, and cannot see a turn of the page coming.
    if (step + 1 == length_ || start[1] == start[0] + row_bytes) continue;
    for (int64_t byte = 0; byte < kLookBeyond; byte += kCacheLine) {
      __builtin_prefetch(start[1] + byte, 0, 2);
    }
  }
  return in_place() ? rows_ : padded_copy();
}

const Rows& StrandReader::padded_copy() {
  std::array<const char*, kStrands> starts;
  for (int64_t head = 0; head < rows_.heads; ++head) {
    for (int64_t s = 0; s < kStrands; ++s) starts[s] = rows_.starts[s] + head * rows_.head_bytes;
    gather(set_, starts.data(), kStrands, rows_.dtype, rows_.dim,
           staging_.sub_columns({head * copy_.dim, (head + 1) * copy_.dim}));
  }
  for (int64_t s = 0; s < kStrands; ++s) copy_.starts[s] = reinterpret_cast<char*>(staging_.row(s));
  return copy_;
}

}  // namespace ringbench::cpu
