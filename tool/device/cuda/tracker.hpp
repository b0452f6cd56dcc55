// Carries a GPU's progress to the board. The host runs far ahead of the GPU, so the step that a
// rank is at, and whether it is working at all, have to be read back.
#pragma once

#include <deque>
#include <vector>

#include "tool/device/cuda/handles.hpp"
#include "tool/device/progress.hpp"

namespace ringbench::cuda {

class Tracker {
 public:
  explicit Tracker(Progress& progress);

  // For kernels to store to.
  volatile uint32_t* word_on_device() const { return word_on_device_; }

  void mark(const Stream& stream, int32_t step, bool waiting);

  size_t pending() const { return marks_.size(); }

  // Reports the marks that have been reached, and any change in the word.
  void poll();

 private:
  struct Mark {
    Event reached;
    int32_t step;
    bool waiting;
  };

  Progress& progress_;
  std::unique_ptr<uint32_t, Releaser<cudaFreeHost>> word_;
  uint32_t* word_on_device_ = nullptr;
  uint32_t last_word_ = 0;
  std::deque<Mark> marks_;
  std::vector<Event> spare_;
  bool in_range_ = false;
};

}  // namespace ringbench::cuda
