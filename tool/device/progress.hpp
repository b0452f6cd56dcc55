// Progress is a counter that kernels, transfers and steps advance, not a heartbeat: a long step
// that is still working never times out, and a run in which no rank advances always does.
#pragma once

#include <atomic>
#include <chrono>
#include <span>

#include "kernels/portable.hpp"

namespace ringbench {

// One rank's entry on a board that all the processes of a run share.
struct alignas(64) Progress {
  static constexpr int32_t kNoStep = -1;

  std::atomic<uint64_t> counter = 0;
  std::atomic<int32_t> step = kNoStep;
  std::atomic<bool> waiting = false;  // its own work is done, and it needs another rank

  void advance() { counter.fetch_add(1, std::memory_order_relaxed); }
  void reach(int32_t index, bool now_waiting) {
    step.store(index, std::memory_order_relaxed);
    waiting.store(now_waiting, std::memory_order_relaxed);
    advance();
  }
};

// A rank's view of the board. One that has only its own entry sees only its own progress.
struct Watch {
  std::span<Progress> board;
  int rank = 0;
  double timeout_seconds = 60;

  Progress& own() const { return board[rank]; }
};

class Stopwatch {
 public:
  double seconds() const { return std::chrono::duration<double>(Clock::now() - start_).count(); }

 private:
  using Clock = std::chrono::steady_clock;
  Clock::time_point start_ = Clock::now();
};

// Measures for how long no rank has advanced. Ask it several times a second.
class Stall {
 public:
  explicit Stall(const Watch& watch) : watch_(watch) {}

  bool timed_out();

  // Throws once timed out. `awaited` completes "waiting for ...".
  void check(const char* awaited);

  // check(), and a rest between two polls: none at first, then an eighth of the wait so far.
  void pause(const char* awaited);

 private:
  Watch watch_;
  Stopwatch since_made_;
  Stopwatch since_asked_;
  uint64_t total_ = 0;
  double stalled_seconds_ = 0;
};

}  // namespace ringbench
