// Rows of one head lie too far apart, and pages too scattered, for the hardware to prefetch them in
// time. So the inner loops ask for the next tile's memory, evenly, while they work on this one.
#pragma once

#include "kernels/portable.hpp"

namespace ringbench::cpu {

constexpr int64_t kCacheLine = 64;
constexpr int64_t kLineWords = kCacheLine / sizeof(float);

// Always inlined, because GCC takes a function that only prefetches for one that does nothing.
[[gnu::always_inline]] inline void prefetch(const void* start, int64_t bytes) {
  for (int64_t byte = 0; byte < bytes; byte += kCacheLine) {
    __builtin_prefetch(static_cast<const char*>(start) + byte);
  }
}

// Walks runs of bytes, a few cache lines at a time.
class Prefetcher {
 public:
  struct Run {
    const char* first;
    const char* last;
  };

  Prefetcher() : Prefetcher(nullptr, nullptr) {}
  Prefetcher(const Run* first, const Run* last) : next_(first), last_(last) { next_run(); }

  template <int kLines>
  void advance() {
#pragma GCC unroll 16
    for (int line = 0; line < kLines; ++line)
      __builtin_prefetch(run_.first + line * kCacheLine, 0, 2);
    run_.first += kLines * kCacheLine;
    if (run_.first >= run_.last) [[unlikely]]
      next_run();
  }

 private:
  // Once there is nothing left to fetch it circles over this, which spares the loops a test.
  static constexpr char kIdle[32 * kCacheLine] = {};

  void next_run() { run_ = next_ != last_ ? *next_++ : Run{kIdle, kIdle + sizeof(kIdle) / 2}; }

  Run run_;
  const Run* next_;
  const Run* last_;
};

}  // namespace ringbench::cpu
