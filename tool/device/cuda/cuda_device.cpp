// A GPU as a device: a stream for each queue, with the transfers' at the highest priority so that
// their blocks are scheduled ahead of a long kernel's.
#include <ctime>
#include <mutex>
#include <optional>
#include <thread>
#include <utility>

#include "kernels/cuda/kernels.hpp"
#include "tool/device/cuda/cublas.hpp"
#include "tool/device/cuda/nvml.hpp"
#include "tool/device/cuda/spare.hpp"
#include "tool/device/cuda/tracker.hpp"
#include "tool/device/device.hpp"
#include "tool/device/gpus.hpp"
#include "tool/device/watchdog.hpp"

namespace ringbench {
namespace {

using cuda::check;

void check_for_room(cudaError_t result, int index, const cudaDeviceProp& properties) {
  if (result != cudaErrorMemoryAllocation && result != cudaErrorDevicesUnavailable) return;
  throw OutOfMemory(OutOfMemory::Kind::gpu,
                    text("GPU {} ({}) is full or held by another process; see nvidia-smi", index,
                         properties.name));
}

cudaDeviceProp select(int index) {
  cudaDeviceProp properties{};
  check(cudaGetDeviceProperties(&properties, index), "asking for a GPU's properties");
  const cudaError_t result = cudaSetDevice(index);
  check_for_room(result, index, properties);
  check(result, "selecting the GPU");
  return properties;
}

cuda::Stream stream_for(Queue queue) {
  int least = 0;
  int greatest = 0;
  check(cudaDeviceGetStreamPriorityRange(&least, &greatest), "asking for stream priorities");
  return cuda::make_stream(queue == Queue::transfer ? greatest : least);
}

// On a chip newer than a kernel, the driver first compiles its PTX, which can take minutes. That is
// progress for as long as it keeps a core busy.
void load_reporting_progress(Progress& progress, const std::function<void()>& load) {
  const std::jthread reporter([&](const std::stop_token& loaded) {
    constexpr std::clock_t kLongest = 900 * CLOCKS_PER_SEC;
    for (std::clock_t used = std::clock(); !loaded.stop_requested() && used < kLongest;) {
      std::this_thread::sleep_for(std::chrono::milliseconds(20));
      const std::clock_t before = std::exchange(used, std::clock());
      if (used - before > CLOCKS_PER_SEC / 500) progress.advance();
    }
  });
  load();
}

class CudaDevice final : public Device {
 public:
  CudaDevice(int index, cuda::WgmmaUse wgmma, const Watch& watch)
      : index_(index),
        properties_(select(index)),
        watch_(watch),
        tracker_(watch.own()),
        nvml_(cuda::uuid_text(properties_.uuid)),
        context_{compute_.get(),
                 properties_.multiProcessorCount,
                 static_cast<int>(properties_.sharedMemPerBlockOptin),
                 nullptr,
                 tracker_.word_on_device(),
                 wgmma} {
    load_reporting_progress(watch.own(), [&] {
      const cudaError_t result = cuda::load_kernels(context_);
      check_for_room(result, index, properties_);
      check(result, "loading the kernels");
    });
  }

  Memory allocate(int64_t bytes) override {
    void* data = nullptr;
    const cudaError_t result = cudaMalloc(&data, std::max<int64_t>(bytes, 1));
    if (result == cudaErrorMemoryAllocation) {
      size_t free = 0;
      size_t total = 0;
      static_cast<void>(cudaGetLastError());
      check(cudaMemGetInfo(&free, &total), "asking for free memory");
      throw OutOfMemory(
          OutOfMemory::Kind::gpu,
          text("out of GPU memory: GPU {} ({}) has {} free of {}, and {} more is needed; use more "
               "ranks, a shorter sequence or an idle GPU",
               index_, properties_.name, bytes_text(free), bytes_text(total), bytes_text(bytes)));
    }
    check(result, "allocating");
    return {static_cast<std::byte*>(data), cuda::Releaser<cudaFree>()};
  }

  bool shares_host_memory() const override { return false; }

  Memory allocate_pinned(int64_t bytes) override {
    void* data = nullptr;
    const cudaError_t result =
        cudaHostAlloc(&data, std::max<int64_t>(bytes, 1), cudaHostAllocDefault);
    if (result == cudaErrorMemoryAllocation) {
      static_cast<void>(cudaGetLastError());
      throw OutOfMemory(OutOfMemory::Kind::host,
                        text("out of memory: cannot pin {} more", bytes_text(bytes)));
    }
    check(result, "pinning host memory");
    return {static_cast<std::byte*>(data), cuda::Releaser<cudaFreeHost>()};
  }

  int64_t prepare(const Launch& launch) override {
    if (const auto* project = std::get_if<Project>(&launch)) {
      // cuBLAS loads a kernel at its first use, which must not come while a transfer is waiting.
      load_reporting_progress(watch_.own(), [&] {
        if (!cublas_) cublas_.emplace(compute_.get());
        cublas_->run(*project);
      });
    }
    return cuda::scratch_bytes(launch, context_);
  }

  void launch(const Launch& launch, void* scratch) override { run(launch, scratch, context_); }

  void launch_before_waiting(const Launch& launch, void* scratch) override {
    cuda::Context context = context_;
    context.transfer_stream = transfer_.get();
    context.ordering = ordering_.get();
    run(launch, scratch, context);
  }

  void fill(void* data, int64_t bytes, int byte) override {
    if (bytes > 0) check(cudaMemsetAsync(data, byte, bytes, compute_.get()), "filling memory");
  }

  void copy(Queue queue, void* to, const void* from, int64_t bytes) override {
    if (bytes == 0) return;
    check(cudaMemcpyAsync(to, from, bytes, cudaMemcpyDefault, stream(queue).get()), "copying");
  }

  void call_on_transfer_queue(std::function<void()> work) override {
    const auto call = [](void* erased) {
      const std::unique_ptr<HostCall> pending(static_cast<HostCall*>(erased));
      try {
        pending->work();
      } catch (...) {
        const std::lock_guard lock(pending->failure->mutex);
        if (!pending->failure->first) pending->failure->first = std::current_exception();
      }
    };
    check(cudaLaunchHostFunc(transfer_.get(), call, new HostCall{std::move(work), failure_}),
          "queueing a transfer");
  }

  void* native_handle(Queue queue) const override { return stream(queue).get(); }

  // A failure here shows in the thread's next call.
  std::function<void()> selector() const override {
    return [index = index_] { static_cast<void>(cudaSetDevice(index)); };
  }

  // Unless the user says otherwise, the kernel keeps at least half of the GPU.
  void spare_multiprocessors(int count) override {
    context_.spare_multiprocessors =
        chosen_spare_.value_or(std::min(count, properties_.multiProcessorCount / 2));
  }

  // A wait captures the event as it was last recorded, so one event serves for all.
  void order(Queue first, Queue second) override {
    if (first == Queue::transfer) context_.spare_multiprocessors = 0;
    cuda::record(ordering_, stream(first));
    check(cudaStreamWaitEvent(stream(second).get(), ordering_.get(), 0), "ordering streams");
  }

  // Polling here keeps the host from blocking in a full launch queue with nobody reporting.
  void mark(int32_t step, bool waiting) override {
    tracker_.mark(compute_, step, waiting);
    constexpr size_t kMostMarksAhead = 64;
    if (tracker_.pending() > kMostMarksAhead) {
      wait_until([&] { return tracker_.pending() <= kMostMarksAhead / 2; });
    }
  }

  void finish() override {
    wait_until([&] {
      return cuda::is_done(cudaStreamQuery(compute_.get())) &&
             cuda::is_done(cudaStreamQuery(transfer_.get()));
    });
    context_.spare_multiprocessors = 0;
    watch_.own().advance();
  }

  void start_clock() override {
    stamped_ = 0;
    cuda::record(start_, compute_);
  }

  Elapsed stop_clock() override {
    cuda::record(stop_, compute_);
    finish();
    return {since_start(stop_), nvml_.throttled()};
  }

  void stamp(Queue queue) override {
    if (stamped_ == stamps_.size()) stamps_.push_back(cuda::make_event(cudaEventDefault));
    cuda::record(stamps_[stamped_++], stream(queue));
  }

  std::vector<double> stamps() override {
    std::vector<double> times(stamped_);
    for (size_t i = 0; i < stamped_; ++i) times[i] = since_start(stamps_[i]);
    return times;
  }

  // A GPU cannot be told to drop lines, so others are read in. Written ones would have to be
  // written back during the run.
  void evict(std::span<const std::span<std::byte>> /*regions*/) override {
    constexpr int64_t kDim = 256;
    constexpr int64_t kRowBytes = kDim * sizeof(float);
    const Shape shape{1, 2 * int64_t{properties_.l2CacheSize} / kRowBytes, 1, kDim};
    if (!flusher_) flusher_ = allocate(shape.rows * (kRowBytes + sizeof(float)));
    const Tensor rows{flusher_.get(), DType::fp32, shape, dense_strides(shape)};
    launch(RowDots{static_cast<float*>(rows.data) + shape.elements(), rows, rows}, nullptr);
  }

  // Queueing a group of transfers costs the host about as long as a whole decode step takes.
  void give_host_a_head_start() override {
    const auto rest = [](void*) { std::this_thread::sleep_for(std::chrono::milliseconds(1)); };
    check(cudaLaunchHostFunc(compute_.get(), rest, nullptr), "delaying the stream");
  }

 private:
  struct Failure {
    std::mutex mutex;
    std::exception_ptr first;
  };
  struct HostCall {
    std::function<void()> work;
    std::shared_ptr<Failure> failure;
  };

  void run(const Launch& launch, void* scratch, cuda::Context context) {
    if (const auto* project = std::get_if<Project>(&launch)) return cublas_->run(*project);
    context.scratch = scratch;
    check(cuda::run(launch, context), "launching a kernel");
  }

  const cuda::Stream& stream(Queue queue) const {
    return queue == Queue::compute ? compute_ : transfer_;
  }

  double since_start(const cuda::Event& event) const {
    float milliseconds = 0;
    check(cudaEventElapsedTime(&milliseconds, start_.get(), event.get()), "reading the clock");
    return milliseconds;
  }

  // Polls, because a blocking call could neither time out nor hear of a failed transfer.
  template <class Condition>
  void wait_until(Condition done) {
    try {
      for (Watchdog watchdog(watch_);; watchdog.pause("the GPU")) {
        const bool finished = done();
        tracker_.poll();
        if (check_transfers) check_transfers();
        const std::lock_guard lock(failure_->mutex);
        if (failure_->first) std::rethrow_exception(std::exchange(failure_->first, nullptr));
        if (finished) return;
      }
    } catch (...) {
      if (abandon_transfers) abandon_transfers();
      throw;
    }
  }

  int index_;
  cudaDeviceProp properties_;
  std::optional<int> chosen_spare_ = cuda::chosen_spare(properties_.multiProcessorCount);
  Watch watch_;
  cuda::Stream compute_ = stream_for(Queue::compute);
  cuda::Stream transfer_ = stream_for(Queue::transfer);
  cuda::Event ordering_ = cuda::make_event(cudaEventDisableTiming);
  cuda::Event start_ = cuda::make_event(cudaEventDefault);
  cuda::Event stop_ = cuda::make_event(cudaEventDefault);
  std::vector<cuda::Event> stamps_;  // of which the first `stamped_` are in use
  size_t stamped_ = 0;
  cuda::Tracker tracker_;
  cuda::NvmlGpu nvml_;
  cuda::Context context_;
  std::optional<cuda::Cublas> cublas_;
  Memory flusher_;
  std::shared_ptr<Failure> failure_ = std::make_shared<Failure>();
};

}  // namespace

bool takes_forward_block(const PreferredKernel& preferred, const Block& block, const Gpu& gpu) {
  return cuda::uses_wgmma(block,
                          {.multiprocessors = gpu.multiprocessors, .wgmma = preferred.mode()});
}

bool takes_backward_block(const PreferredKernel& preferred, const Block& block) {
  return cuda::uses_wgmma_backward(block, {.wgmma = preferred.mode()});
}

std::unique_ptr<Device> make_cuda_device(int index, cuda::WgmmaUse wgmma, const Watch& watch) {
  return std::make_unique<CudaDevice>(index, wgmma, watch);
}

}  // namespace ringbench
