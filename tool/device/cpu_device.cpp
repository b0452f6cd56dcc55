// The CPU as a device. The compute queue is the calling thread with its OpenMP team, so a launch is
// over when it returns; the transfer queue is a thread of its own.
#include "tool/device/cpu_device.hpp"

#include <sys/mman.h>

#include <algorithm>
#include <condition_variable>
#include <deque>
#include <mutex>
#include <thread>
#include <utility>

#include "tool/base/clock.hpp"
#include "tool/device/device.hpp"
#include "tool/problem/fail.hpp"

namespace ringbench {
namespace {

class QueueThread {
 public:
  QueueThread() : thread_([this](const std::stop_token& stop) { serve(stop); }) {}

  void push(std::function<void()> work) {
    {
      const std::lock_guard lock(mutex_);
      pending_.push_back(std::move(work));
    }
    changed_.notify_all();
  }

  void drain() {
    std::unique_lock lock(mutex_);
    changed_.wait(lock, [&] { return pending_.empty(); });
    if (failure_) std::rethrow_exception(std::exchange(failure_, nullptr));
  }

 private:
  void serve(const std::stop_token& stop) {
    std::unique_lock lock(mutex_);
    while (changed_.wait(lock, stop, [&] { return !pending_.empty(); })) {
      const std::function<void()> work = std::move(pending_.front());
      const bool skip = failure_ != nullptr;
      lock.unlock();
      std::exception_ptr thrown;
      try {
        if (!skip) work();
      } catch (...) {
        thrown = std::current_exception();
      }
      lock.lock();
      if (thrown) failure_ = thrown;
      pending_.pop_front();
      changed_.notify_all();
    }
  }

  std::mutex mutex_;
  std::condition_variable_any changed_;
  std::deque<std::function<void()>> pending_;  // the front one may be running
  std::exception_ptr failure_;
  std::jthread thread_;
};

#if defined(__x86_64__)
__attribute__((target("clflushopt"))) void flush_line(const void* line) {
  static const bool has_unordered_flush = __builtin_cpu_supports("clflushopt");
  if (has_unordered_flush) {
    __builtin_ia32_clflushopt(const_cast<void*>(line));
  } else {
    __builtin_ia32_clflush(line);
  }
}
#elif defined(__aarch64__)
void flush_line(const void* line) { asm volatile("dc civac, %0" : : "r"(line) : "memory"); }
#else
void flush_line(const void*) {}
#endif

class CpuDevice final : public Device {
 public:
  CpuDevice(const std::string& kernel, int threads, const Watch& watch)
      : progress_(watch.own()),
        context_{&instruction_set_named(kernel), threads, nullptr, &progress_.counter} {}

  Memory allocate(int64_t bytes) override {
    const size_t size = std::max<int64_t>(bytes, 1);
    void* data = mmap(nullptr, size, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
    if (data == MAP_FAILED) {
      throw OutOfMemory(OutOfMemory::Kind::host,
                        text("out of memory: cannot allocate {} more", bytes_text(bytes)));
    }
    madvise(data, size, MADV_HUGEPAGE);  // a head's rows lie far apart, which is hard on the TLB
    return {static_cast<std::byte*>(data), [size](std::byte* mapped) { munmap(mapped, size); }};
  }

  bool shares_host_memory() const override { return true; }
  Memory allocate_pinned(int64_t bytes) override { return allocate(bytes); }

  int64_t prepare(const Launch& launch) override { return cpu::scratch_bytes(launch, context_); }

  void launch(const Launch& launch, void* scratch) override {
    context_.scratch = scratch;
    cpu::run(launch, context_);
    progress_.advance();
  }

  void fill(void* data, int64_t bytes, int byte) override {
    constexpr int64_t kPiece = 16 << 20;
    for (int64_t at = 0; at < bytes; at += kPiece) {
      std::memset(static_cast<char*>(data) + at, byte, std::min(kPiece, bytes - at));
      progress_.advance();
    }
  }

  void copy(Queue queue, void* to, const void* from, int64_t bytes) override {
    if (bytes > 0) run_on(queue, [=] { std::memcpy(to, from, bytes); });
  }

  void call_on_transfer_queue(std::function<void()> work) override {
    transfers_.push(std::move(work));
  }

  void order(Queue first, Queue /*second*/) override {
    if (first == Queue::transfer) transfers_.drain();
  }

  void mark(int32_t step, bool waiting) override { progress_.reach(step, waiting); }
  void finish() override { transfers_.drain(); }

  void stamp(Queue queue) override {
    run_on(queue, [this, slot = &stamps_.emplace_back()] { *slot = clock_.seconds() * 1e3; });
  }
  std::vector<double> stamps() override { return {stamps_.begin(), stamps_.end()}; }

  void start_clock() override {
    stamps_.clear();
    clock_ = {};
  }
  Elapsed stop_clock() override {
    finish();
    return {clock_.seconds() * 1e3};
  }

  void evict(std::span<const std::span<std::byte>> regions) override {
    for (const auto region : regions) {
      for (size_t at = 0; at < region.size(); at += 64) flush_line(&region[at]);
    }
    std::atomic_thread_fence(std::memory_order_seq_cst);
    progress_.advance();
  }

 private:
  // The compute queue is the calling thread itself.
  template <class Work>
  void run_on(Queue queue, Work work) {
    if (queue == Queue::compute) return work();
    transfers_.push(std::move(work));
  }

  Progress& progress_;
  cpu::Context context_;
  Stopwatch clock_;
  std::deque<double> stamps_;
  QueueThread transfers_;
};

}  // namespace

const cpu::InstructionSet& instruction_set_named(const std::string& kernel) {
  std::vector<std::string> here;
  for (const cpu::InstructionSet* set : cpu::instruction_sets()) {
    if (kernel == "auto" || cpu::name_of(*set) == kernel) return *set;
    here.emplace_back(cpu::name_of(*set));
  }
  const auto known = cpu::instruction_set_names();
  if (std::ranges::count(known, kernel) > 0) {
    refuse("this CPU cannot run --kernel {}; use {}", kernel, join(here, ", ", " or "));
  }
  refuse("--kernel {} is not a CPU kernel (here: {}){}", quote(kernel), join(here),
         suggestion(kernel, here));
}

std::unique_ptr<Device> make_cpu_device(const std::string& kernel, int threads,
                                        const Watch& watch) {
  return std::make_unique<CpuDevice>(kernel, threads, watch);
}

}  // namespace ringbench
