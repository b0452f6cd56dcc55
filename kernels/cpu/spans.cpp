#include "kernels/cpu/spans.hpp"

#include "kernels/cpu/softmax.hpp"

namespace ringbench::cpu {

Range span_of(Range keys, int64_t index, int64_t count) {
  const int64_t size = ceil_div(keys.size(), count);
  return keys.within({keys.first + index * size, keys.first + (index + 1) * size});
}

Partials::Partials(Arena& arena, const Attend& attend, int64_t lots, int64_t spans, int64_t columns)
    : attend_(attend),
      spans_(spans),
      columns_(columns),
      all_(arena.dense(lots * spans * columns, attend.block.v.shape.dim + 1)) {}

void Partials::merge(const InstructionSet& set, int64_t lot, const Columns& columns) const {
  for (int64_t c = 0; c < columns.count; ++c) {
    if (!columns.filler(c)) merge_column(set, lot, columns, c);
  }
}

void Partials::merge_column(const InstructionSet& set, int64_t lot, const Columns& columns,
                            int64_t c) const {
  const int64_t value_dim = attend_.block.v.shape.dim;
  const auto partial = [&](int64_t span) { return of(lot * spans_ + span).row(c); };
  float max_lse = kEmptyLse;
  for (int64_t span = 0; span < spans_; ++span) {
    max_lse = std::max(max_lse, partial(span)[value_dim]);
  }
  std::array<float, kMaxValueDim> sums;
  std::fill_n(sums.begin(), value_dim, 0.0F);
  float total = 0.0F;
  for (int64_t span = 0; span < spans_; ++span) {
    const float weight = relative_weight(partial(span)[value_dim], max_lse);
    add_scaled(sums.data(), weight, partial(span), value_dim);
    total += weight;
  }
  write_result(set, attend_, columns, c, sums.data(), normalizer(total), total_lse(max_lse, total));
}

}  // namespace ringbench::cpu
