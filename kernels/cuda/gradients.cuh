// The pieces that only the backward pass needs.
#pragma once

#include "kernels/cuda/fetch.cuh"
#include "kernels/cuda/scores.cuh"
#include "kernels/cuda/variants.hpp"

namespace ringbench::cuda {

// How many warps go down a matrix if their parts are to be as square as can be, which makes for
// the fewest reads of shared memory.
constexpr int warps_down(int rows, int columns, int warps) {
  if (warps == 1) return 1;
  return rows > columns ? 2 * warps_down(rows / 2, columns, warps / 2)
                        : warps_down(rows, columns / 2, warps / 2);
}

// A warp's part of a product that the whole block computes.
template <int kAllRows, int kAllColumns, int kWarps>
struct WarpShare {
  static constexpr int kDown = warps_down(kAllRows, kAllColumns, kWarps);
  static constexpr int kRows = kAllRows / kDown;
  static constexpr int kColumns = kAllColumns / (kWarps / kDown);
  using Part = Fragment<kRows, kColumns>;

  RINGBENCH_DEVICE static int row() { return warp_index() % kDown * kRows; }
  RINGBENCH_DEVICE static int column() { return warp_index() / kDown * kColumns; }
};

// What the forward pass left for each of a lane's queries.
template <int kRows>
struct Statistics {
  float lse[kRows / 8];
  float delta[kRows / 8];

  RINGBENCH_DEVICE Statistics(const AttendBackward& backward, const Queries<kRows>& queries) {
#pragma unroll
    for (int i = 0; i < kRows / 8; ++i) {
      const int64_t index = queries.at[i].statistic(backward.block.q.shape);
      lse[i] = backward.lse[index];
      delta[i] = backward.delta[index];
    }
  }

  // A row that sees nothing may have NaN here, and one that is not real must add nothing to dV.
  RINGBENCH_DEVICE void forget_blind_rows(const Queries<kRows>& queries, Mask<kRows>& mask) {
#pragma unroll
    for (int i = 0; i < kRows / 8; ++i) {
      if (!queries.at[i].real) mask.seen[i] = {};
      if (is_empty(mask.seen[i])) lse[i] = delta[i] = 0.0F;
    }
  }
};

// The powers of two that P and dS are multiplied by before they are rounded. bf16 has the range of
// fp32 and needs none.
template <DType kType>
struct Scales {
  RINGBENCH_DEVICE Scales(const Magnitudes* /*magnitudes*/, const Dropout& /*dropout*/) {}

  RINGBENCH_DEVICE float exponent(float lse) const { return -lse * kLog2E; }
  RINGBENCH_DEVICE float ds_over_p() const { return 1.0F; }
  RINGBENCH_DEVICE float undo_p() const { return 1.0F; }
  RINGBENCH_DEVICE float undo_ds() const { return 1.0F; }
};

// In fp16 a long sequence's P and dS would be subnormal. P is at most 1, and |dS| at most
// gain |dO| |V| + |delta|, so both can be brought just under 2^15 without risk of overflow.
template <>
class Scales<DType::fp16> {
 public:
  RINGBENCH_DEVICE Scales(const Magnitudes* magnitudes, const Dropout& dropout) {
    const float bound =
        gain_of(dropout) * sqrtf(magnitudes->dout_squared * magnitudes->value_squared) +
        magnitudes->delta;
    floor_bits_ = __float_as_uint(fminf(fmaxf(bound, 0x1p-60F), 0x1p60F)) & 0x7f800000U;
  }

  // The scaled P is 2 to the power of this plus its score in base 2.
  RINGBENCH_DEVICE float exponent(float lse) const { return fmaf(-lse, kLog2E, 14.0F); }
  RINGBENCH_DEVICE float ds_over_p() const { return __uint_as_float(0x7f000000U - floor_bits_); }
  RINGBENCH_DEVICE float undo_p() const { return 0x1p-14F; }
  RINGBENCH_DEVICE float undo_ds() const { return undo_p() * __uint_as_float(floor_bits_); }

 private:
  uint32_t floor_bits_;  // the largest power of two that is not above the bound
};

// gradient[row, d] += factor * transposed[d, row], over the rows that a tile has of the span.
template <class Share>
RINGBENCH_DEVICE void add_transposed(const Tensor& gradient, const Span& span,
                                     typename Share::Part& transposed, float factor) {
  using Part = typename Share::Part;
  const int rows_left = span.rows.last - span.rows.first - Share::column();
  const int columns_left = static_cast<int>(gradient.shape.dim) - Share::row();
  const Row first{span.batch, span.rows.first + Share::column() + Part::column(0), span.head};
  const auto add_where = [&](auto real) {
    float* to = first.in<float>(gradient) + Share::row() + Part::row(0);
#pragma unroll
    for (int j = 0; j < Part::kOwnColumns; ++j) {
#pragma unroll
      for (int i = 0; i < Part::kOwnRows; ++i) {
        if (real(i, j)) ptx::add_global(to + 8 * i, factor * transposed.at[i][j]);
      }
      to += (Part::column(j + 1) - Part::column(j)) * gradient.strides.row;
    }
  };
  // The assembler makes a branch of every guarded atomic, so a whole part has a path without any.
  if (rows_left >= Share::kColumns && columns_left >= Share::kRows) {
    add_where([](int, int) { return true; });
  } else if (columns_left > 0) {
    add_where(
        [&](int i, int j) { return Part::row(i) < columns_left && Part::column(j) < rows_left; });
  }
}

}  // namespace ringbench::cuda
