// Chooses which pairs of ranks `doctor` measures, and which of them go at the same time.
#pragma once

#include <cstddef>
#include <utility>
#include <vector>

namespace ringbench {

constexpr int kMostRanksWithEveryPair = 64;

// The lower rank comes first. Both directions are measured.
using RankPair = std::pair<int, int>;

// `hosts` has each rank's host, numbered from 0. The result is sorted. Past kMostRanksWithEveryPair
// it is a sample: the ring's neighbours, and for each rank two pairs within its host and two with
// other hosts, so that a slow rank can be told from a slow link.
std::vector<RankPair> pairs_to_measure(const std::vector<int>& hosts);

// Puts each pair in one round. A round has at most `most_at_once` pairs, and no rank twice.
std::vector<std::vector<RankPair>> rounds_of(std::vector<RankPair> pairs, size_t most_at_once);

}  // namespace ringbench
