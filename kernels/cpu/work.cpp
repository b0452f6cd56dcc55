#include "kernels/cpu/work.hpp"

#ifdef __x86_64__
#include <xmmintrin.h>
#endif

namespace ringbench::cpu {
namespace {

#if defined(__x86_64__)
constexpr uint64_t kFlushToZero = _MM_FLUSH_ZERO_ON;
uint64_t float_mode() { return _mm_getcsr(); }
void set_float_mode(uint64_t mode) { _mm_setcsr(mode); }
#elif defined(__aarch64__)
constexpr uint64_t kFlushToZero = 1 << 24;
uint64_t float_mode() {
  uint64_t mode = 0;
  asm volatile("mrs %0, fpcr" : "=r"(mode));
  return mode;
}
void set_float_mode(uint64_t mode) { asm volatile("msr fpcr, %0" : : "r"(mode)); }
#else
constexpr uint64_t kFlushToZero = 0;
uint64_t float_mode() { return 0; }
void set_float_mode(uint64_t /*mode*/) {}
#endif

}  // namespace

FlushSubnormals::FlushSubnormals() : saved_(float_mode()) { set_float_mode(saved_ | kFlushToZero); }
FlushSubnormals::~FlushSubnormals() { set_float_mode(saved_); }

void advance_progress(const Context& context) {
  if (context.progress != nullptr) context.progress->fetch_add(1, std::memory_order_relaxed);
}

void run_tasks(const Context& context, int64_t count,
               const std::function<void(int64_t task, int thread)>& body) {
  std::atomic<int> next_thread = 0;
  std::atomic<int64_t> next_task = 0;
  const auto work = [&] {
    const int thread = next_thread++;
    for (int64_t task = next_task++; task < count; task = next_task++) {
      body(task, thread);
      advance_progress(context);
    }
  };
  if (context.threads == 1 || count <= 1) return work();
#pragma omp parallel num_threads(context.threads)
  work();
}

}  // namespace ringbench::cpu
