// Where a case's time goes.
#pragma once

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
  std::string bound;  // kernel, link or imbalance
  std::string sentence;
};

}  // namespace ringbench
