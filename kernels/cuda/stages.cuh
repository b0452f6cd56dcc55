// The two-stage pipeline of the kernels that are bound by memory.
#pragma once

#include "kernels/cuda/fp8.cuh"

namespace ringbench::cuda {

// Two stages of kStageBytes follow each other from kStart, and both are in flight except while one
// is being read. With fp8 the second holds the bytes of two stages, which are always in flight, and
// the first holds the one that has been widened.
//
// fetch(shift, ahead) calls `fetch_next` for each tile of the stage that comes so many after the
// oldest, if there is one. widen(shift) calls `widen` for each tile of the stage.
template <int kStart, int kStageBytes, int kThreads>
class Stages {
 public:
  static constexpr int kEnd = kStart + 2 * kStageBytes;

  RINGBENCH_DEVICE explicit Stages(bool is_fp8) : is_fp8_(is_fp8) {}

  template <class Fetch>
  RINGBENCH_DEVICE void start(Fetch fetch) const {
#pragma unroll 1
    for (int stage = 0; stage < 2; ++stage) {
      fetch(stage * kStageBytes, stage);
      ptx::commit_copies();
    }
  }

  // Waits for the oldest stage, and returns the shift of its tiles.
  template <class Fetch, class Widen>
  RINGBENCH_DEVICE int acquire(Fetch fetch, Widen widen) const {
    ptx::wait_copies<1>();
    if (is_fp8_) {
      widen(shift_);
      fetch(shift_, 2);
      ptx::commit_copies();
    }
    __syncthreads();
    return is_fp8_ ? 0 : shift_;
  }

  // Waits until every warp has finished with that stage.
  template <class Fetch>
  RINGBENCH_DEVICE void release(Fetch fetch) {
    __syncthreads();
    if (!is_fp8_) {
      fetch(shift_, 2);
      ptx::commit_copies();
    }
    shift_ = kStageBytes - shift_;
  }

  template <class Tile>
  RINGBENCH_DEVICE void fetch_next(PagedReader<Tile, kThreads>& reader, int shift) const {
    if (is_fp8_) {
      StagingOf<Tile>{shift / 2}.fetch_next(reader);
    } else {
      reader.fetch_next({shift});
    }
  }

  template <DType kType, class Tile>
  RINGBENCH_DEVICE static void widen(int shift) {
    StagingOf<Tile>{shift / 2}.template widen_into<kType>({});
  }

 private:
  template <class Tile>
  using StagingOf = Staging<Tile, kThreads, kStart + kStageBytes + (Tile::kBegin - kStart) / 2>;

  bool is_fp8_;
  int shift_ = 0;
};

}  // namespace ringbench::cuda
