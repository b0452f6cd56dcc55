// Where a case's time goes.
#pragma once

#include <optional>
#include <string>
#include <vector>

namespace ringbench {

// Which half of each step runs.
enum class Part { both, compute, transfers };

// What one queue of one rank did in one step, in milliseconds since the ranks lined up.
struct Activity {
  int step = 0;
  bool transfer = false;
  double begin_ms = 0;
  double end_ms = 0;
};

// What limits a case's speed. A measurement tells only the first three apart.
enum class Bound { kernel, imbalance, link, copies, overhead };

// Each figure is a median, in milliseconds.
struct Breakdown {
  struct OfRank {
    double compute_ms = 0;   // with the transfers left out
    double transfer_ms = 0;  // with the operations left out
    double wait_ms = 0;      // of a whole iteration, the time in which the rank computed nothing
  };

  std::vector<OfRank> ranks;
  double compute_ms = 0;  // of the slowest rank, as are these two
  double transfer_ms = 0;
  double together_ms = 0;
  std::optional<Bound> bound;
  std::string sentence;
};

}  // namespace ringbench
