// Where one rank computes. Work is put on two queues, which run side by side unless ordered.
#pragma once

#include <functional>
#include <memory>
#include <string>
#include <vector>

#include "../../kernels/cuda/wgmma_use.hpp"
#include "../../kernels/launch_variant.hpp"
#include "../../kernels/tensor.hpp"
#include "progress.hpp"

namespace ringbench {

enum class Queue { compute, transfer };

using Memory = std::unique_ptr<std::byte, std::function<void(std::byte*)>>;

struct Elapsed {
  double milliseconds = 0;
  bool throttled = false;  // the device slowed its clock meanwhile
};

class Device {
 public:
  virtual ~Device() = default;

  // Aligned to 256 bytes, with any content. Never null, even for no bytes.
  virtual Memory allocate(int64_t bytes) = 0;

  // Whether host code can use this device's memory. If not, it goes through pinned memory.
  virtual bool shares_host_memory() const = 0;
  virtual Memory allocate_pinned(int64_t bytes) = 0;

  // Loads whatever the launch will need, and returns the bytes of scratch memory that it takes.
  virtual int64_t prepare(const Launch& launch) = 0;

  // On the compute queue.
  virtual void launch(const Launch& launch, void* scratch) = 0;
  virtual void fill(void* data, int64_t bytes, int byte) = 0;

  // Each end is in this device's memory or in pinned memory.
  virtual void copy(Queue queue, void* to, const void* from, int64_t bytes) = 0;

  // Host code on the transfer queue. What it throws comes out of a later order() or finish().
  virtual void call_on_transfer_queue(std::function<void()> work) = 0;

  // A cudaStream_t, for a library that queues work itself. Null on the CPU.
  virtual void* native_handle(Queue /*queue*/) const { return nullptr; }

  // Returns a function for such a library's other threads: it makes this the current device of the
  // thread that calls it. It may outlive the device.
  virtual std::function<void()> selector() const {
    return [] {};
  }

  // Says that the transfers just queued run on this many of a GPU's multiprocessors. Kernels leave
  // those free until the compute queue next waits for the transfer queue.
  virtual void spare_multiprocessors(int /*count*/) {}

  // As launch(), if the next thing that the compute queue does is to wait for the transfer queue.
  // Part of the work may then go behind the transfers, onto the multiprocessors that they held.
  virtual void launch_before_waiting(const Launch& work, void* scratch) { launch(work, scratch); }

  // An event: what `second` is given from now on waits for what `first` has been given so far.
  virtual void order(Queue first, Queue second) = 0;

  // Tells the progress board, and a profiler, when the compute queue gets this far.
  virtual void mark(int32_t step, bool waiting) = 0;

  // Waits for both queues, for as long as some rank makes progress.
  virtual void finish() = 0;

  // Holds the compute queue for a moment, so that a timed run is all queued before it begins.
  virtual void give_host_a_head_start() {}

  // The compute queue's time between the two. stop_clock() also finishes.
  virtual void start_clock() = 0;
  virtual Elapsed stop_clock() = 0;

  // Notes when a queue gets this far. After stop_clock(), stamps() gives those times in the order
  // of these calls, in milliseconds since start_clock().
  virtual void stamp(Queue queue) = 0;
  virtual std::vector<double> stamps() = 0;

  // Takes this memory out of the caches.
  virtual void evict(std::span<const std::span<std::byte>> regions) = 0;

  // A copy after all earlier work, that is over when it returns. Either end may be any host memory.
  void copy_now(void* to, const void* from, int64_t bytes) {
    finish();
    copy(Queue::compute, to, from, bytes);
    finish();
  }

  // A launch outside any plan, with scratch memory of its own; returns when done.
  void run_alone(const Launch& work) {
    const int64_t bytes = prepare(work);
    const Memory scratch = bytes > 0 ? allocate(bytes) : nullptr;
    launch(work, scratch.get());
    finish();
  }

  // Called while waiting. A transport whose failures come later sets it, and throws them from it.
  std::function<void()> check_transfers;

  // Called when a wait fails. A transport sets it if its transfers could otherwise stay on the
  // device for ever, where they would block the freeing of memory.
  std::function<void()> abandon_transfers;
};

// `kernel` names an instruction set that this machine has.
std::unique_ptr<Device> make_cpu_device(const std::string& kernel, int threads, const Watch& watch);

// `index` counts the visible GPUs.
std::unique_ptr<Device> make_cuda_device(int index, cuda::WgmmaUse wgmma, const Watch& watch);

}  // namespace ringbench
