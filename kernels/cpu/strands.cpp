#include "kernels/cpu/strands.hpp"

#include "kernels/cpu/factors.hpp"

namespace ringbench::cpu {

namespace {

// For as many rows of each strand as stay in the L1 cache, to spread the cost of a call.
Matrix staging_for(Arena& arena, int64_t width) {
  constexpr int64_t kWordsOfStrand = 512;
  return arena.spaced(kStrands * std::max<int64_t>(kWordsOfStrand / width, 1), width);
}

}  // namespace

StrandReader::StrandReader(Arena& arena, const Block& block, const Tensor& tensor,
                           const InstructionSet& set, int64_t kv_heads, int64_t columns)
    : block_(block),
      tensor_(tensor),
      set_(set),
      staging_(staging_for(arena, kv_heads * padded(tensor.shape.dim))),
      rows_{.is_paged = block.pages.table != nullptr,
            .row_bytes = tensor.strides.row * size_of(tensor.dtype),
            .head_bytes = tensor.strides.head * size_of(tensor.dtype),
            .columns = columns,
            .dim = tensor.shape.dim,
            .dtype = tensor.dtype},
      copy_{.head_bytes = padded(tensor.shape.dim) * size_of(DType::fp32),
            .columns = columns,
            .dim = padded(tensor.shape.dim),
            .dtype = DType::fp32} {}

void StrandReader::seek(int64_t batch, Range kv_heads, Range tile, int64_t stand_in) {
  rows_.heads = copy_.heads = kv_heads.size();
  rows_.starts = starts_.data();
  copy_.starts = copy_starts_.data();
  rows_.length = copy_.length = strand_length(tile);
  rows_.steps = {0, rows_.length};
  const char* substitute = nullptr;
  locate_keys(block_, tensor_, batch, kv_heads.first, {stand_in, stand_in + 1}, &substitute);
  locate_keys(block_, tensor_, batch, kv_heads.first, tile, starts_.data());
  const char** const past_tile = starts_.data() + tile.size();
  std::fill(past_tile, starts_.data() + kStrands * rows_.length, substitute);
  if (rows_.is_paged)
    std::replace(starts_.data(), past_tile, static_cast<const char*>(nullptr), substitute);
}

const Rows& StrandReader::padded_copy(Range steps) {
  const int64_t bytes = rows_.dim * size_of(rows_.dtype);
  for (int64_t step = steps.first; step < steps.last; ++step) {
    const Matrix target =
        staging_.sub_rows(Range{0, staging_.rows}.tile(step - steps.first, kStrands));
    const int64_t next = std::min(step + 1, rows_.length - 1);
    for (int64_t head = 0; head < rows_.heads; ++head) {
      std::array<const char*, kStrands> starts;
      for (int64_t s = 0; s < kStrands; ++s) {
        const char* const* strand = &starts_[s * rows_.length];
        starts[s] = strand[step] + head * rows_.head_bytes;
        prefetch(strand[next] + head * rows_.head_bytes, bytes);
      }
      gather(set_, starts.data(), kStrands, rows_.dtype, rows_.dim,
             target.sub_columns({head * copy_.dim, (head + 1) * copy_.dim}));
    }
    for (int64_t s = 0; s < kStrands; ++s) {
      copy_starts_[s * rows_.length + step] = reinterpret_cast<char*>(target.row(s));
    }
  }
  copy_.steps = steps;
  return copy_;
}

}  // namespace ringbench::cpu
