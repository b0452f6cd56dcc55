// The online softmax of a warp's rows, and the partial result that it ends in.
#pragma once

#include <cfloat>

#include "kernels/cuda/scores.cuh"

namespace ringbench::cuda {

// A State in registers. The four lanes of a row all hold its LSE.
template <int kRows, int kDim>
struct Partial {
  Fragment<kRows, kDim> out;
  float lse[kRows / 8];
};

// Each tile of keys takes one `exponentiate` and then one `accumulate`, or in its place a `decay`
// and the caller's own addition to `sums`.
template <int kRows, int kDim>
class OnlineSoftmax {
 public:
  RINGBENCH_DEVICE OnlineSoftmax() {
#pragma unroll
    for (float& max : max_) max = -FLT_MAX;
  }

  // Turns scores into probabilities relative to each row's maximum so far.
  //
  // The scaled maximum is rounded, but the FMA below does not round the scaled score. The largest
  // exponent is therefore that rounding error and not 0. It grows with the scores, so they must
  // stay below about 10^8 in magnitude. The total sums the probabilities before they are rounded
  // to 16 bits.
  template <int kKeys>
  RINGBENCH_DEVICE void exponentiate(Fragment<kRows, kKeys>& scores, float to_log2) {
    max_grew_ = false;
#pragma unroll
    for (int i = 0; i < kOwnRows; ++i) {
      float largest = scores.at[i][0];
#pragma unroll
      for (int j = 1; j < kKeys / 4; ++j) largest = fmaxf(largest, scores.at[i][j]);
      const float max = fmaxf(max_[i], max_over(4, largest) * to_log2);
      decay_[i] = ptx::exp2(max_[i] - max);
      max_grew_ |= max != max_[i];
      max_[i] = max;
    }
    // A tile is summed apart, so the total is rounded once a tile and not once a key.
    float sum[kOwnRows] = {};
    scores.each_pair([&](float& low, float& high, int i, int j) {
      low = ptx::exp2(fmaf(low, to_log2, -max_[i]));
      high = ptx::exp2(fmaf(high, to_log2, -max_[i]));
      sum[i] = j == 0 ? low + high : sum[i] + (low + high);
    });
#pragma unroll
    for (int i = 0; i < kOwnRows; ++i) total_[i] = fmaf(total_[i], decay_[i], sum[i]);
  }

  // Maxima soon stop growing, and the decay is then exactly 1.
  RINGBENCH_DEVICE void decay() {
    if (__any_sync(kAllLanes, max_grew_)) {
      out_.each([&](float& value, int i, int) { value *= decay_[i]; });
    }
  }

  RINGBENCH_DEVICE Fragment<kRows, kDim>& sums() { return out_; }

  // The decay's branch ends the fp32 probabilities' lives, which leaves the product registers to
  // load far ahead with.
  template <DType kType, int kKeys, class Values>
  RINGBENCH_DEVICE void accumulate(Fragment<kRows, kKeys>& probabilities, Values values) {
    const auto weights = rounded<kType>(probabilities);
    decay();
    multiply_add<kType, kKeys>(out_, weights, values);
  }

  RINGBENCH_DEVICE Partial<kRows, kDim> finish(float gain) const {
    Partial<kRows, kDim> partial{out_};
    float factor[kOwnRows];
#pragma unroll
    for (int i = 0; i < kOwnRows; ++i) {
      const float total = sum_over(4, total_[i]);
      factor[i] = gain * normalizer(total);
      partial.lse[i] = total_lse(max_[i] * kLn2, total);
    }
    partial.out.each([&](float& value, int i, int) { value *= factor[i]; });
    return partial;
  }

 private:
  static constexpr int kOwnRows = kRows / 8;

  Fragment<kRows, kDim> out_;   // not normalised
  float max_[kOwnRows];         // base 2; finite, so that a row that has seen nothing makes no NaN
  float total_[kOwnRows] = {};  // over this lane's columns only
  float decay_[kOwnRows] = {};  // from the previous maximum to this one
  bool max_grew_ = false;
};

}  // namespace ringbench::cuda
