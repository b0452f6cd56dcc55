#include "tool/device/cuda/tracker.hpp"

#if __has_include(<nvtx3/nvToolsExt.h>)
#include <nvtx3/nvToolsExt.h>
#else
#define nvtxRangePushA(name) static_cast<void>(name)
#define nvtxRangePop() static_cast<void>(0)
#endif

namespace ringbench::cuda {

Tracker::Tracker(Progress& progress) : progress_(progress) {
  void* word = nullptr;
  check(cudaHostAlloc(&word, sizeof(uint32_t), cudaHostAllocMapped), "mapping host memory");
  word_.reset(static_cast<uint32_t*>(word));
  *word_ = last_word_;
  check(cudaHostGetDevicePointer(&word, word_.get(), 0), "mapping host memory");
  word_on_device_ = static_cast<uint32_t*>(word);
}

void Tracker::mark(const Stream& stream, int32_t step, bool waiting) {
  if (!waiting) {  // an NVTX range for each step, around its launches
    if (in_range_) nvtxRangePop();
    in_range_ = step != Progress::kNoStep;
    if (in_range_) nvtxRangePushA(text("step {}", step).c_str());
  }
  if (spare_.empty()) spare_.push_back(make_event(cudaEventDisableTiming));
  marks_.push_back({std::move(spare_.back()), step, waiting});
  spare_.pop_back();
  record(marks_.back().reached, stream);
}

void Tracker::poll() {
  while (!marks_.empty() && is_done(cudaEventQuery(marks_.front().reached.get()))) {
    progress_.reach(marks_.front().step, marks_.front().waiting);
    spare_.push_back(std::move(marks_.front().reached));
    marks_.pop_front();
  }
  const uint32_t word = *static_cast<volatile uint32_t*>(word_.get());
  if (word != last_word_) progress_.advance();
  last_word_ = word;
}

}  // namespace ringbench::cuda
