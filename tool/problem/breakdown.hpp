// A breakdown says where a case's time goes: to kernels, to transfers or to waiting.
#pragma once

#include <optional>
#include <string>
#include <vector>

namespace ringbench {

// Which half of each step runs.
enum class Part { both, compute, transfers };

// What one queue of one rank did in one step, in milliseconds since the ranks' barrier.
struct Activity {
  int step = 0;
  bool transfer = false;
  double begin_ms = 0;
  double end_ms = 0;
};

// What limits a case's speed. Only the cost model names copies and overhead, and only a measurement
// leaves time unexplained.
enum class Bound { kernel, imbalance, link, copies, overhead, unexplained };

// Each figure is a median, in milliseconds.
struct Breakdown {
  struct OfRank {
    double compute_ms = 0;   // The time with the transfers left out.
    double transfer_ms = 0;  // The time with the operations left out.
    double wait_ms = 0;      // The time of a whole iteration in which the rank computed nothing.
  };

  std::vector<OfRank> ranks;
  // These three are the slowest rank's.
  double compute_ms = 0;
  double transfer_ms = 0;
  double together_ms = 0;
  std::optional<Bound> bound;
  std::string sentence;
};

}  // namespace ringbench
