// Decides which ranks and links are slow. A norm is the rate that one of them should reach, and it
// comes either from its peers or from a profile (expectations.hpp).
#pragma once

#include <functional>
#include <set>

#include "tool/problem/report.hpp"

namespace ringbench {

struct Norm {
  double rate = 0;  // It is 0 if there is nothing to compare with.
  double least_share = 0;

  bool is_missed_by(double measured) const { return measured < least_share * rate; }
};

// One norm for each rank and each pair of a Speeds, in their order.
struct Norms {
  std::vector<Norm> ranks;
  std::vector<Norm> pairs;
  std::string source;  // It follows a rate, as in "the 600 that is typical here".
};

// The share of its norm below which a rank or a link is slow. Healthy links differ by more than
// healthy devices do, and a CPU's rate also depends on what its neighbouring cores are doing.
double least_rank_share(DeviceKind device);
constexpr double kLeastLinkShare = 0.5;

// These give the rate of a typical rank, and of a typical link of one kind, or 0 if there is none.
// The first is the upper quartile, so it holds even if most ranks are slow. The second is the upper
// median, because a few links may be faster by design, as those of an NVLink bridge are.
double typical_tflops(const Speeds& speeds);
double typical_gb_per_s(const Speeds& speeds, bool between_hosts);

// Ranks are compared with ranks, links within a host with those, and links between hosts with
// those. If ranks share cores or GPUs, a link's rate depends on how the two are scheduled, so no
// link can miss its norm.
Norms peer_norms(const Speeds& speeds, const Placement& placement);

// Places in the two lists of a Speeds.
struct Parts {
  std::set<size_t> ranks;
  std::set<size_t> pairs;

  bool empty() const { return ranks.empty() && pairs.empty(); }
};

// The parts that miss any of their norms.
Parts slow_parts(const Speeds& speeds, const std::vector<Norms>& all_norms);

constexpr int kConfirmations = 4;

// Measures suspects again until each has recovered, or has been measured kConfirmations more times.
// A better figure can raise a norm and so make new suspects, which get as many chances.
void confirm_suspects(const std::function<Parts()>& suspects,
                      const std::function<void(const Parts&)>& measure_again);

}  // namespace ringbench
