// How decode meets memory: it uses each key once, where it lies, and asks for the next ones early.
#pragma once

#include "kernels/dtype.hpp"

namespace ringbench::cpu {

constexpr int64_t kCacheLine = 64;

// Walks runs of bytes a cache line at a time. The inner loops advance it by a line for each line
// that they consume, which keeps memory busy at an even rate all through the arithmetic.
class Prefetcher {
 public:
  struct Run {
    const char* first;
    const char* last;
  };

  Prefetcher() = default;
  // Needs at least one run. When it has passed them all it repeats the last.
  Prefetcher(const Run* runs, int64_t count)
      : run_(runs), last_run_(runs + count - 1), line_(runs->first) {}

  void advance() {
    __builtin_prefetch(line_, 0, 2);
    line_ += kCacheLine;
    if (line_ >= run_->last) [[unlikely]] {
      if (run_ != last_run_) ++run_;
      line_ = run_->first;
    }
  }

 private:
  const Run* run_ = nullptr;
  const Run* last_run_ = nullptr;
  const char* line_ = nullptr;
};

// The decode loops take this many rows at a time at most, and this many columns, or else one.
constexpr int64_t kRowsAtOnce = 8;
constexpr int64_t kColumnsAtOnce = 4;

// Rows of keys or values. They are read two vectors at a time, and bf16 is cheapest to widen as a
// vector of the even elements and a vector of the odd: the fp32 side is kept in that order.
struct Rows {
  const char* const* starts = nullptr;  // row r is at starts[r] + offset
  int64_t offset = 0;
  int64_t count = 0;  // a multiple of kRowsAtOnce
  int64_t dim = 0;    // a multiple of two vectors
  DType dtype = DType::fp32;
  Prefetcher* ahead = nullptr;
};

}  // namespace ringbench::cpu
