#include "kernels/cpu/softmax.hpp"

#include <limits>

namespace ringbench::cpu {

void shape_scores(const InstructionSet& set, const Modifiers& modifiers, const Panel& panel,
                  const ScoreTile& scores, const Matrix& cap_derivatives) {
  if (modifiers.softcap != 0.0F) set.cap(scores.values, modifiers.softcap, cap_derivatives);
  if (modifiers.slopes != nullptr) set.add_alibi(scores, modifiers);
  const Range keys{scores.first_key, scores.first_key + scores.values.rows};
  if (!panel.common.contains(keys)) set.mask(scores);
}

void apply_dropout(const InstructionSet& set, const Modifiers& modifiers, const ScoreTile& tile) {
  if (modifiers.dropout.threshold != 0) set.drop(tile, modifiers);
}

void Softmax::reset(int64_t columns) {
  // Finite, so that a column which has met only masked scores never computes -inf - -inf.
  std::fill_n(max_.begin(), columns, std::numeric_limits<float>::lowest());
  std::fill_n(sum_.begin(), columns, 0.0);
}

const float* Softmax::cover(const ScoreTile& scores) {
  const int64_t first = scores.first_column;
  set_.raise_max(scores.values, &max_[first], &rescale_[first]);
#pragma omp simd
  for (int64_t c = first; c < first + scores.values.columns; ++c) sum_[c] *= rescale_[c];
  return &rescale_[first];
}

void Softmax::weigh(const ScoreTile& scores) {
  // In fp32, a long run of small weights would be lost behind a large one.
  const Range rows{0, scores.values.rows};
  for (int64_t t = 0; t < rows.tiles(kKeyTile).last; ++t) {
    PerColumn<float> sums;
    set_.exponentiate(scores.values.sub_rows(rows.tile(t, kKeyTile)), &max_[scores.first_column],
                      sums.data());
    add_to_sums(scores, sums.data());
  }
  apply_dropout(set_, modifiers_, scores);
}

Matrix Softmax::weigh_and_pack(const ScoreTile& scores, const Multiplier& multiply) {
  const Matrix& values = scores.values;
  if (!multiply.paired() || modifiers_.dropout.threshold != 0) {
    weigh(scores);
    return multiply.pack_down(values, values);
  }
  PerColumn<float> sums;
  set_.pairs.exponentiate_down(values, &max_[scores.first_column], sums.data());
  add_to_sums(scores, sums.data());
  return values.corner(multiply.words(values.rows), values.columns);
}

void Softmax::add_to_sums(const ScoreTile& scores, const float* sums) {
#pragma omp simd
  for (int64_t c = 0; c < scores.values.columns; ++c) sum_[scores.first_column + c] += sums[c];
}

float Softmax::lse(int64_t c) const { return total_lse(max_[c], static_cast<float>(sum_[c])); }

void write_result(const InstructionSet& set, const Attend& attend, const Columns& columns,
                  int64_t c, float* values, float factor, float lse) {
  const Tensor& out = attend.result.out;
  const int64_t index = columns.index(attend.block.q.shape, c);
  if (const Block& block = attend.block; block.v_scales != nullptr) {
    factor *= block.v_scales[block.heads.kv_head(columns.head[c])];
  }
  if (columns.idle(c)) {
    std::fill_n(values, out.shape.dim, 0.0F);
    factor = 0.0F;
    lse = kEmptyLse;
  }
  if (attend.sinks != nullptr) {
    const Merge merged = merge(lse, attend.sinks[columns.head[c]]);
    factor *= merged.first;
    lse = merged.lse;
  }
  if (attend.prior.out.data != nullptr && attend.prior.lse[index] != kEmptyLse) {
    const Merge merged = merge(lse, attend.prior.lse[index]);
    const auto* prior = static_cast<const float*>(columns.in(attend.prior.out, c));
    blend(values, factor * merged.first, prior, merged.second, out.shape.dim);
    lse = merged.lse;
  } else {
    scale(values, factor, out.shape.dim);
  }
  set.narrow(values, out.shape.dim, out.dtype, columns.in(out, c));
  attend.result.lse[index] = lse;
}

}  // namespace ringbench::cpu
