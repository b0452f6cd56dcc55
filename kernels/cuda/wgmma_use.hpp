// The choice between the wgmma kernels and the mma.sync ones. It needs no CUDA header.
#pragma once

namespace ringbench::cuda {

// When the wgmma forward kernel takes a block that it is able to. Any but `never` needs sm_90, and
// gives the wgmma backward kernel every block that it is able to take.
enum class WgmmaUse {
  never,
  when_best,  // unless splitting the keys would fill the chip better
  always,     // but for a single query
};

}  // namespace ringbench::cuda
