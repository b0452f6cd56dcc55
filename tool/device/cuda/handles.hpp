// Checked CUDA calls, and owners for the runtime's handles.
#pragma once

#include <cuda_runtime_api.h>

#include <memory>

#include "tool/problem/fail.hpp"

namespace ringbench::cuda {

// `doing` completes "CUDA failed while ...".
inline void check(cudaError_t result, const char* doing) {
  if (result == cudaSuccess) return;
  fail("CUDA failed while {}: {} ({})", doing, cudaGetErrorString(result),
       cudaGetErrorName(result));
}

// Whether the work that a query asked about is over.
inline bool is_done(cudaError_t result) {
  if (result == cudaErrorNotReady) {
    static_cast<void>(cudaGetLastError());  // or another library could take it for its own error
    return false;
  }
  check(result, "running kernels and transfers");
  return true;
}

// Releasing can only fail after an error that has been reported, so its result is dropped.
template <auto release>
struct Releaser {
  void operator()(auto* handle) const { static_cast<void>(release(handle)); }
};

using Stream = std::unique_ptr<CUstream_st, Releaser<cudaStreamDestroy>>;
using Event = std::unique_ptr<CUevent_st, Releaser<cudaEventDestroy>>;

inline Stream make_stream(int priority) {
  cudaStream_t stream = nullptr;
  check(cudaStreamCreateWithPriority(&stream, cudaStreamNonBlocking, priority),
        "creating a stream");
  return Stream(stream);
}

inline Event make_event(unsigned flags) {
  cudaEvent_t event = nullptr;
  check(cudaEventCreateWithFlags(&event, flags), "creating an event");
  return Event(event);
}

inline void record(const Event& event, const Stream& stream) {
  check(cudaEventRecord(event.get(), stream.get()), "recording an event");
}

std::string uuid_text(const cudaUUID_t& uuid);

}  // namespace ringbench::cuda
