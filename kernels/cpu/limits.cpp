// The machine's limits. Each is the best of many short trials, as any disturbance only lowers it.
#include <sys/mman.h>

#include <chrono>
#include <memory>

#include "kernels/cpu/factors.hpp"

namespace ringbench::cpu {
namespace {

using Clock = std::chrono::steady_clock;

double seconds_since(Clock::time_point start) {
  return std::chrono::duration<double>(Clock::now() - start).count();
}

// `work(part)` does one of the parts of a trial, and returns how much that was.
template <class Work>
double best_rate(const Context& context, double seconds, int64_t parts, const Work& work) {
  const Clock::time_point start = Clock::now();
  double best = 0.0;
  do {
    std::atomic<int64_t> done = 0;
    const Clock::time_point trial = Clock::now();
    parallel_for(context, parts, [&](int64_t part, int /*thread*/) { done += work(part); });
    best = std::max(best, static_cast<double>(done) / seconds_since(trial));
  } while (seconds_since(start) < seconds);
  return best;
}

}  // namespace

double measure_flops(DType dtype, const Context& context, double seconds) {
  constexpr int64_t kRounds = 1 << 17;  // a few hundred microseconds
  const Arithmetic& arithmetic = Multiplier(*context.set, dtype).arithmetic();
  return best_rate(context, seconds, 32 * context.threads,
                   [&](int64_t /*part*/) { return arithmetic.spin(kRounds); });
}

double measure_read_bandwidth(const Context& context, double seconds) {
  constexpr int64_t kPartBytes = 4 << 20;
  constexpr int64_t kPartWords = kPartBytes / sizeof(uint32_t);
  // Threads bring caches with them.
  const int64_t parts = std::clamp<int64_t>(16 * context.threads, 128, 512);
  const std::unique_ptr<uint32_t, decltype(&std::free)> buffer(
      static_cast<uint32_t*>(std::aligned_alloc(kPartBytes, parts * kPartBytes)), std::free);
  if (buffer == nullptr) throw std::bad_alloc();
  madvise(buffer.get(), parts * kPartBytes, MADV_HUGEPAGE);
  parallel_for(context, parts, [&](int64_t part, int /*thread*/) {
    memset(buffer.get() + part * kPartWords, 1, kPartBytes);  // or every page is the same one
  });

  // How many streams it takes to keep memory busy differs from processor to processor.
  constexpr std::array kStreams = {1, 2, 4, 8};
  double best = 0.0;
  for (const int streams : kStreams) {
    // Streams that lay a power of two apart would share cache sets, and decode would outrun them.
    const int64_t words = kPartWords - streams * kLineWords;
    best = std::max(best, best_rate(context, seconds / kStreams.size(), parts, [&](int64_t part) {
                      context.set->read(buffer.get() + part * kPartWords, words, streams);
                      return words * static_cast<int64_t>(sizeof(uint32_t));
                    }));
  }
  return best;
}

}  // namespace ringbench::cpu
