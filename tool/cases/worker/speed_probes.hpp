// Times single ranks and single pairs of ranks, so that `doctor` can tell which one is slow.
#pragma once

#include "tool/problem/job.hpp"
#include "tool/run/rank.hpp"

namespace ringbench {

// Each of `ranks` runs a job of one rank by itself.
struct RankProbe {
  Job job;
  int64_t runs = 1;
  std::vector<int> ranks;
};

// The mean time of a run, or nothing on a rank that takes no part.
Elapsed time_rank(const Rank& rank, const RankProbe& probe);

struct ProbedPair {
  int first = 0;
  int second = 0;
  int64_t bytes = 0;  // The size of the message that each sends to the other.
};

// The pairs are timed at once, and no rank is in two of them.
struct PairProbe {
  std::vector<ProbedPair> pairs;
};

// Each is the best of a few tries.
struct PairTimes {
  double latency_seconds = 0;  // Half of a small message's round trip.
  double send_seconds = 0;     // From sending the message until the peer has confirmed it.
};

// The times as this rank saw them, or nothing on a rank that takes no part.
PairTimes time_pair(const Rank& rank, const PairProbe& probe);

}  // namespace ringbench
