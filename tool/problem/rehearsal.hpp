// What a rehearsal finds beside the case's time: how evenly the ranks' compute is shared, and how
// fast the links would have to be for the transfers that it left out to cost nothing.
#pragma once

#include <cstdint>
#include <optional>
#include <vector>

namespace ringbench {

struct Rehearsal {
  std::vector<double> compute_ms;  // by rank: the sum of its steps' medians
  int busiest_rank = 0;
  double imbalance = 1;  // the busiest rank's compute over the mean rank's

  // The rate, for each rank and in each direction, at which every transfer that has work beside it
  // ends no later than that work. It is unset if there is no such transfer.
  std::optional<double> link_gb_per_s;
  // What a rank moves in steps in which no rank computes. No link is fast enough to hide it.
  int64_t exposed_bytes = 0;
};

}  // namespace ringbench
