#include "kernels/cpu/strands.hpp"

#include "kernels/cpu/factors.hpp"

namespace ringbench::cpu {

StrandReader::StrandReader(Arena& arena, const Block& block, const Tensor& tensor,
                           const InstructionSet& set, int64_t kv_heads, int64_t columns)
    : block_(block),
      tensor_(tensor),
      set_(set),
      staging_(arena.spaced(kStrands, kv_heads * padded(tensor.shape.dim))),
      rows_{.is_paged = block.pages.table != nullptr,
            .row_bytes = tensor.strides.row * size_of(tensor.dtype),
            .head_bytes = tensor.strides.head * size_of(tensor.dtype),
            .columns = columns,
            .dim = tensor.shape.dim,
            .dtype = tensor.dtype},
      copy_{.length = 1,
            .head_bytes = padded(tensor.shape.dim) * size_of(DType::fp32),
            .columns = columns,
            .dim = padded(tensor.shape.dim),
            .dtype = DType::fp32} {}

void StrandReader::seek(int64_t batch, Range kv_heads, Range tile, int64_t stand_in) {
  rows_.heads = copy_.heads = kv_heads.size();
  rows_.starts = starts_.data();
  rows_.length = strand_length(tile);
  const char* substitute = nullptr;
  locate_keys(block_, tensor_, batch, kv_heads.first, {stand_in, stand_in + 1}, &substitute);
  locate_keys(block_, tensor_, batch, kv_heads.first, tile, starts_.data());
  for (int64_t r = 0; r < kStrands * rows_.length; ++r) {
    if (r >= tile.size() || starts_[r] == nullptr) starts_[r] = substitute;
  }
}

const Rows& StrandReader::padded_copy(int64_t step) {
  std::array<const char*, kStrands> starts;
  for (int64_t head = 0; head < rows_.heads; ++head) {
    for (int64_t s = 0; s < kStrands; ++s)
      starts[s] = starts_[s * rows_.length + step] + head * rows_.head_bytes;
    gather(set_, starts.data(), kStrands, rows_.dtype, rows_.dim,
           staging_.sub_columns({head * copy_.dim, (head + 1) * copy_.dim}));
  }
  for (int64_t s = 0; s < kStrands; ++s) copy_starts_[s] = reinterpret_cast<char*>(staging_.row(s));
  copy_.starts = copy_starts_.data();
  return copy_;
}

}  // namespace ringbench::cpu
