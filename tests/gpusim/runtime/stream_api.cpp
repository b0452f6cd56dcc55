// Streams, events and host functions.
#include <memory>

#include "tests/gpusim/runtime/api.hpp"

using namespace gpusim;

using Time = std::chrono::steady_clock::time_point;

struct CUevent_st {
  int device;
  bool timed;
  Clock point;                 // of the latest record; with none, it is reached from the start
  std::shared_ptr<Time> time;  // set by the stream, which may outlive the event
};

namespace {

CUevent_st& checked(cudaEvent_t event) {
  if (event == nullptr) fail(cudaErrorInvalidResourceHandle, "the event is null");
  return *event;
}

void require_reached(const Clock& point) {
  if (!scheduler().poll(point)) give_up(cudaErrorNotReady);
}

// CUDA has one thread for host functions, so one that blocks holds up those of other streams.
void call_host_function(cudaHostFn_t function, void* argument) {
  static std::mutex one_at_a_time;
  const std::scoped_lock lock(one_at_a_time);
  in_host_function() = true;
  function(argument);
}

}  // namespace

cudaError_t cudaDeviceGetStreamPriorityRange(int* leastPriority, int* greatestPriority) {
  return api_call([&] {
    if (leastPriority != nullptr) *leastPriority = 0;
    if (greatestPriority != nullptr) *greatestPriority = -5;
  });
}

cudaError_t cudaStreamCreateWithFlags(cudaStream_t* pStream, unsigned flags) {
  return api_call([&] {
    *pStream = scheduler().create_stream(current_device(), (flags & cudaStreamNonBlocking) == 0);
  });
}

// A priority promises no order.
cudaError_t cudaStreamCreateWithPriority(cudaStream_t* pStream, unsigned flags, int) {
  return cudaStreamCreateWithFlags(pStream, flags);
}

cudaError_t cudaStreamDestroy(cudaStream_t stream) {
  return api_call([&] { scheduler().destroy_stream(stream); });
}

cudaError_t cudaStreamQuery(cudaStream_t stream) {
  return api_call([&] { require_reached(scheduler().end_of_stream(stream)); });
}

cudaError_t cudaStreamSynchronize(cudaStream_t stream) {
  return api_call([&] { scheduler().wait(scheduler().end_of_stream(stream)); });
}

cudaError_t cudaStreamWaitEvent(cudaStream_t stream, cudaEvent_t event, unsigned) {
  return api_call([&] { scheduler().order_after(stream, checked(event).point); });
}

cudaError_t cudaLaunchHostFunc(cudaStream_t stream, cudaHostFn_t fn, void* userData) {
  return api_call([&] {
    const auto call = [=](MemoryView&) { call_host_function(fn, userData); };
    scheduler().enqueue(stream, {.name = "a host function", .run = call, .may_block = true});
  });
}

cudaError_t cudaEventCreateWithFlags(cudaEvent_t* event, unsigned flags) {
  return api_call(
      [&] { *event = new CUevent_st{current_device(), (flags & cudaEventDisableTiming) == 0}; });
}

cudaError_t cudaEventDestroy(cudaEvent_t event) {
  return api_call([&] { delete &checked(event); });
}

cudaError_t cudaEventRecord(cudaEvent_t event, cudaStream_t stream) {
  return api_call([&] {
    if (checked(event).device != scheduler().device_of(stream)) {
      fail(cudaErrorInvalidResourceHandle, "an event is recorded on another device's stream");
    }
    event->time = std::make_shared<Time>();
    const auto stamp = [time = event->time](MemoryView&) { *time = Time::clock::now(); };
    scheduler().enqueue(stream, {"an event", stamp});
    event->point = scheduler().end_of_stream(stream);
  });
}

cudaError_t cudaEventQuery(cudaEvent_t event) {
  return api_call([&] { require_reached(checked(event).point); });
}

cudaError_t cudaEventSynchronize(cudaEvent_t event) {
  return api_call([&] { scheduler().wait(checked(event).point); });
}

cudaError_t cudaEventElapsedTime(float* ms, cudaEvent_t start, cudaEvent_t end) {
  return api_call([&] {
    for (const cudaEvent_t event : {start, end}) {
      if (!checked(event).timed || !event->time) {
        fail(cudaErrorInvalidResourceHandle, "timing an event that is untimed or never recorded");
      }
      require_reached(event->point);
    }
    *ms = std::chrono::duration<float, std::milli>(*end->time - *start->time).count();
  });
}
