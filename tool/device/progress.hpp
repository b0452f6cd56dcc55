// Progress is a counter that kernels, transfers and steps advance, not a heartbeat: a long step
// that is still working never times out, and a run in which no rank advances always does.
#pragma once

#include <atomic>
#include <span>

#include "../../kernels/portable.hpp"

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

}  // namespace ringbench
