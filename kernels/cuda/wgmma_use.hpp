// The choice between the two forward kernels. It needs no CUDA header.
#pragma once

namespace ringbench::cuda {

// When the wgmma kernel takes a block that it is able to. Any but `never` needs sm_90.
enum class WgmmaUse {
  never,
  when_best,  // unless splitting the keys would fill the chip better
  always,     // but for a single query
};

}  // namespace ringbench::cuda
