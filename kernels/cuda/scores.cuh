// What happens to a fragment of scores, queries down and keys across, before the softmax.
#pragma once

#include "kernels/attention.hpp"
#include "kernels/cuda/tile.cuh"
#include "kernels/random.hpp"

namespace ringbench::cuda {

constexpr float kLog2E = 1.44269504088896341F;
constexpr float kLn2 = 0.693147180559945309F;

// The queries of a lane's rows in a fragment. One that is not real repeats the last real one, so
// that anything may be looked up for it.
template <int kRows>
struct Queries {
  Row at[kRows / 8];

  // query(r) is the query of row r of the fragment.
  template <class Query>
  RINGBENCH_DEVICE explicit Queries(Query query) {
#pragma unroll
    for (int i = 0; i < kRows / 8; ++i) at[i] = query(Fragment<kRows, 16>::row(i));
  }

  RINGBENCH_DEVICE Queries(int batch, int head, Interval rows)
      : Queries([&](int r) {
          return Row{batch, min(rows.first + r, rows.last - 1), head, rows.first + r < rows.last};
        }) {}
};

// What a run of rows sees, from the intervals of its first and its last row.
struct Reach {
  Interval any;  // no row sees anything outside
  Interval all;  // every row sees everything inside

  Reach() = default;
  RINGBENCH_DEVICE Reach(Interval top, Interval bottom)
      : any{top.first, bottom.last}, all{bottom.first, top.last} {}

  RINGBENCH_DEVICE bool is_edge(int first, int count) const {
    return first < all.first || count > all.last - first;
  }
};

template <int kRows>
struct Mask {
  Interval seen[kRows / 8];

  Mask() = default;
  RINGBENCH_DEVICE Mask(const Block& block, const Queries<kRows>& queries) {
#pragma unroll
    for (int i = 0; i < kRows / 8; ++i) {
      seen[i] = block.intervals[queries.at[i].token(block.q.shape)];
    }
  }

  // Replaces the score of every unseen pair, NaN or not, by -inf.
  template <int kKeys>
  RINGBENCH_DEVICE void apply(Fragment<kRows, kKeys>& scores, int first_key) const {
    const int key = first_key + scores.column(0);
    scores.each([&](float& score, int i, int j) {
      const int step = scores.column(j) - scores.column(0);
      if (step < seen[i].first - key || step >= seen[i].last - key) score = kEmptyLse;
    });
  }
};

RINGBENCH_DEVICE float gain_of(const Dropout& dropout) {
  return dropout.threshold == 0 ? 1.0F : dropout.gain;
}

RINGBENCH_DEVICE uint32_t dropout_word(const Block& block, const Row& query) {
  const int32_t position = block.modifiers.query_positions[query.token(block.q.shape)];
  return static_cast<uint32_t>(
      row_key(block.modifiers.dropout.key, query.batch, position, block.heads.first + query.head));
}

// The score modifiers and dropout of a fragment's queries. Each costs one uniform branch when off.
// `keys` starts at the fragment's first key and ends where the real keys do.
template <int kRows, int kKeys, bool kGeneral>
class Scorer {
 public:
  using Scores = Fragment<kRows, kKeys>;
  static_assert(Scores::kOwnRows * Scores::kOwnColumns <= 32, "dropout takes a bit per element");

  RINGBENCH_DEVICE Scorer(const Block& block, const Queries<kRows>& queries, float scale)
      : scale_(scale), modifiers_(block.modifiers) {
    if (!modifiers_.any()) return;
#pragma unroll
    for (int i = 0; i < Scores::kOwnRows; ++i) {
      const Row& query = queries.at[i];
      position_[i] = modifiers_.query_positions[query.token(block.q.shape)];
      if (modifiers_.slopes != nullptr) {
        slope_[i] = modifiers_.slopes[query.batch * block.q.shape.heads + query.head];
      }
      if (modifiers_.dropout.threshold != 0) word_[i] = dropout_word(block, query);
    }
  }

  // The positive factor that turns what `modify` leaves into a power of two's exponent.
  RINGBENCH_DEVICE float to_log2() const { return kLog2E; }

  // Turns dot products into scores. Returns the softcap's derivative. The softcap uses tanhf,
  // because the error of the approximate instruction would be multiplied by the cap.
  RINGBENCH_DEVICE Scores modify(Scores& scores, Interval keys) const {
    Scores derivative = Scores::filled(1.0F);
    if (modifiers_.softcap == 0.0F) {
      scores.each([&](float& score, int, int) { score *= scale_; });
    } else {
      const float inner = scale_ / modifiers_.softcap;
      scores.each([&](float& score, int i, int j) {
        const float tangent = tanhf(score * inner);
        score = modifiers_.softcap * tangent;
        derivative.at[i][j] = fmaf(-tangent, tangent, 1.0F);
      });
    }
    if (modifiers_.slopes != nullptr) {
      scores.each([&](float& score, int i, int j) {
        score -= slope_[i] * fabsf(static_cast<float>(position_[i] - key_position(keys, j)));
      });
    }
    return derivative;
  }

  // A bit for each of the lane's pairs, set if dropout removes it.
  RINGBENCH_DEVICE uint32_t dropped(Interval keys) const {
    uint32_t bits = 0;
    if (modifiers_.dropout.threshold == 0) return bits;
    Scores().each([&](float, int i, int j) {
      if (!dropout_keeps(word_[i], key_position(keys, j), modifiers_.dropout.threshold)) {
        bits |= bit(i, j);
      }
    });
    return bits;
  }

  // Kept values get their gain in fp32, after the product that they go into.
  RINGBENCH_DEVICE float gain() const { return gain_of(modifiers_.dropout); }

  RINGBENCH_DEVICE void drop(Scores& values, uint32_t bits) const {
    if (modifiers_.dropout.threshold == 0) return;
    values.each(
        [&](float& value, int i, int j) { value = (bits & bit(i, j)) != 0 ? 0.0F : value; });
  }

 private:
  RINGBENCH_DEVICE static uint32_t bit(int i, int j) { return 1U << (i * Scores::kOwnColumns + j); }

  RINGBENCH_DEVICE int key_position(Interval keys, int j) const {
    return modifiers_.key_positions[min(keys.first + Scores::column(j), keys.last - 1)];
  }

  float scale_;
  const Modifiers& modifiers_;
  int position_[Scores::kOwnRows] = {};
  float slope_[Scores::kOwnRows] = {};
  uint32_t word_[Scores::kOwnRows] = {};
};

// Without modifiers a positive scale commutes with the maximum, and joins the exponent's FMA.
template <int kRows, int kKeys>
class Scorer<kRows, kKeys, false> {
 public:
  using Scores = Fragment<kRows, kKeys>;

  RINGBENCH_DEVICE Scorer(const Block& /*block*/, const Queries<kRows>& /*queries*/, float scale)
      : scale_(scale) {}

  RINGBENCH_DEVICE float to_log2() const { return scale_ * kLog2E; }
  RINGBENCH_DEVICE Scores modify(Scores& /*scores*/, Interval /*keys*/) const {
    return Scores::filled(1.0F);
  }
  RINGBENCH_DEVICE uint32_t dropped(Interval /*keys*/) const { return 0; }
  RINGBENCH_DEVICE float gain() const { return 1.0F; }
  RINGBENCH_DEVICE void drop(Scores& /*values*/, uint32_t /*bits*/) const {}

 private:
  float scale_;
};

}  // namespace ringbench::cuda
