// Measures each rank and each pair of ranks. Other work on the machine can only slow a measurement,
// so every figure is the best that was seen.
#pragma once

#include "tool/cases/machine/platform.hpp"
#include "tool/cases/workers.hpp"
#include "tool/doctor/norms.hpp"
#include "tool/doctor/pairs.hpp"

namespace ringbench {

class SpeedMeter {
 public:
  // The profile needs only its placement, its ranks and its forward rate.
  SpeedMeter(const Platform& platform, const Profile& profile, Workers& workers);

  void measure_all();

  // Waits a moment, so that a brief disturbance can pass. Few pairs are measured at once, so that
  // they do not compete for a card or a bus.
  void measure_again(const Parts& parts);

  const Speeds& speeds() const { return speeds_; }

 private:
  void measure_ranks(const std::set<size_t>& ranks);
  void choose_message_bytes(const std::vector<RankPair>& pairs, double enough_seconds);
  void measure_pairs(const std::vector<RankPair>& pairs, size_t most_at_once);
  std::vector<PairTimes> time_pairs(const PairProbe& probe);
  PairSpeed& link(int from, int to) { return speeds_.pairs[link_places_.at({from, to})]; }

  const Platform& platform_;
  const Profile& profile_;
  Workers& workers_;
  Speeds speeds_;
  std::vector<RankPair> pairs_;
  std::map<std::pair<int, int>, size_t> link_places_;  // By sender and receiver.
};

}  // namespace ringbench
