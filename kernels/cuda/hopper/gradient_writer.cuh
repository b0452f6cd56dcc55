// Adds a warp's sums to a gradient in global memory, through shared memory and TMA.
// The gradient keeps its usual layout, so no kernel has to rearrange it afterwards, and the parts
// of a task need no merging.
#pragma once

#include "kernels/cuda/hopper/tile.cuh"

namespace ringbench::cuda {

// Each warp has two boxes of its own, so it waits for no other warp. TMA drops the rows and columns
// that lie beyond the gradient's end.
class GradientWriter {
 public:
  static constexpr int kPitch = kGradientBoxColumns * sizeof(float);
  static constexpr int kBoxBytes = kGradientBoxRows * kPitch;
  static constexpr int kBytes = 2 * kBoxBytes;

  // `start` is the offset of the warp's kBytes in shared memory.
  RINGBENCH_DEVICE explicit GradientWriter(uint32_t start) : start_(start) {}

  // gradient[first.row + m][first_column + n] += factor * sums[m][n]
  template <int kColumns>
  RINGBENCH_DEVICE void add(const CUtensorMap& gradient, const Row& first, int first_column,
                            const Fragment<kGradientBoxRows, kColumns>& sums, float factor) const {
#pragma unroll
    for (int column = 0; column < kColumns; column += 2 * kGradientBoxColumns) {
      await_reads();
      stage(0, sums, column, factor);
      stage(1, sums, column + kGradientBoxColumns, factor);
      ptx::fence_async_proxy();
      __syncwarp();
      if (ptx::elect_one()) {
#pragma unroll
        for (int box = 0; box < 2; ++box) {
          const int left = first_column + column + box * kGradientBoxColumns;
          ptx::add_box(&gradient, {left, first.row, first.head, first.batch},
                       shared_address(start_ + box * kBoxBytes));
        }
        ptx::commit_boxes();
      }
    }
  }

  // Returns when TMA has read the boxes. A block must not end before that.
  RINGBENCH_DEVICE static void await_reads() {
    ptx::wait_boxes_read();
    __syncwarp();
  }

 private:
  // The swizzle puts the same eight columns of an even row and of the next in the same banks. So
  // the lanes of odd rows store the box's right half while the others store its left half.
  template <int kColumns>
  RINGBENCH_DEVICE void stage(int box, const Fragment<kGradientBoxRows, kColumns>& sums, int column,
                              float factor) const {
    const int row = lane_index() / 4;
    const bool odd = row % 2 == 1;
    const int first = start_ + row * kPitch + (lane_index() % 4 * 8 ^ row * 16 ^ row % 2 * 64);
#pragma unroll
    for (int i = 0; i < 2; ++i) {
      const float* own = sums.at[i] + column / 4;
#pragma unroll
      for (int j = 0; j < 8; j += 2) {
        const float2 pair{factor * (odd ? own[j ^ 4] : own[j]),
                          factor * (odd ? own[(j ^ 4) + 1] : own[j + 1])};
        *shared_pointer<float2>((first ^ 16 * j) + box * kBoxBytes + i * 8 * kPitch) = pair;
      }
    }
  }

  uint32_t start_;
};

}  // namespace ringbench::cuda
