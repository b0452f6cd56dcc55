// What forward, decode and backward do between their products, and how a row of output ends.
#pragma once

#include "kernels/cpu/factors.hpp"

namespace ringbench::cpu {

// Applies the soft cap, ALiBi and the panel's intervals to scaled products. `cap_derivatives` is
// for the backward pass.
void shape_scores(const InstructionSet& set, const Modifiers& modifiers, const Panel& panel,
                  const ScoreTile& scores, const Matrix& cap_derivatives = {});

// What multiplies the products of queries with the keys of a KV head, as those are stored.
inline float score_scale(const Block& block, int64_t kv_head) {
  return block.k_scales != nullptr ? block.scale * block.k_scales[kv_head] : block.scale;
}

void apply_dropout(const InstructionSet& set, const Modifiers& modifiers, const ScoreTile& tile);

// The running maximum and sum of each column.
class Softmax {
 public:
  Softmax(const InstructionSet& set, const Modifiers& modifiers)
      : set_(set), modifiers_(modifiers) {}

  void reset(int64_t columns);

  // Raises the maximum to cover the scores. Returns, for the tile's columns, the factor by which
  // that shrinks whatever was summed before.
  const float* cover(const ScoreTile& scores);
  // Turns covered scores into the weights of their values, dropout included.
  void weigh(const ScoreTile& scores);
  // The same for at most one tile of keys, whose weights it returns as a product's right factor.
  Matrix weigh_and_pack(const ScoreTile& scores, const Multiplier& multiply);

  float max(int64_t c) const { return max_[c]; }
  float lse(int64_t c) const;
  // What turns the column's weighted sum of values into its output.
  float normalizer(int64_t c) const { return ringbench::normalizer(static_cast<float>(sum_[c])); }

 private:
  void add_to_sums(const ScoreTile& scores, const float* sums);

  const InstructionSet& set_;
  const Modifiers& modifiers_;
  PerColumn<float> max_;
  PerColumn<float> rescale_;
  PerColumn<double> sum_;  // takes one term a tile, of which a long row has thousands
};

// Writes a column's result: the state (factor * values, lse), merged with the prior and the sink.
// `values` is used up. It is a sum of values as they are stored, so this applies their scale.
void write_result(const InstructionSet& set, const Attend& attend, const Columns& columns,
                  int64_t c, float* values, float factor, float lse);

}  // namespace ringbench::cpu
