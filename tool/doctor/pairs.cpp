#include "tool/doctor/pairs.hpp"

#include <algorithm>
#include <set>

namespace ringbench {
namespace {

std::vector<RankPair> sample_of_pairs(const std::vector<int>& hosts) {
  const int ranks = static_cast<int>(hosts.size());
  std::vector<std::vector<int>> ranks_by_host(std::ranges::max(hosts) + 1);
  for (int rank = 0; rank < ranks; ++rank) ranks_by_host[hosts[rank]].push_back(rank);

  std::set<RankPair> pairs;
  const auto add = [&](int one, int other) {
    if (one != other) pairs.insert(std::minmax(one, other));
  };
  const auto rank_at = [&](size_t host, size_t place) {
    const std::vector<int>& members = ranks_by_host[host % ranks_by_host.size()];
    return members[place % members.size()];
  };
  for (size_t host = 0; host < ranks_by_host.size(); ++host) {
    const size_t size = ranks_by_host[host].size();
    for (size_t place = 0; place < size; ++place) {
      const int rank = rank_at(host, place);
      add(rank, (rank + 1) % ranks);
      add(rank, rank_at(host, place + 1));
      add(rank, rank_at(host, place + size / 2));
      // Cards in the same place often share a switch, so the second peer is in another place.
      add(rank, rank_at(host + 1, place));
      add(rank, rank_at(host + ranks_by_host.size() / 2, place + 1));
    }
  }
  return {pairs.begin(), pairs.end()};
}

}  // namespace

std::vector<RankPair> pairs_to_measure(const std::vector<int>& hosts) {
  const int ranks = static_cast<int>(hosts.size());
  if (ranks > kMostRanksWithEveryPair) return sample_of_pairs(hosts);
  std::vector<RankPair> pairs;
  for (int first = 0; first < ranks; ++first) {
    for (int second = first + 1; second < ranks; ++second) pairs.emplace_back(first, second);
  }
  return pairs;
}

std::vector<std::vector<RankPair>> rounds_of(std::vector<RankPair> pairs, size_t most_at_once) {
  std::vector<std::vector<RankPair>> rounds;
  while (!pairs.empty()) {
    std::vector<RankPair>& round = rounds.emplace_back();
    std::vector<RankPair> left;
    std::set<int> busy;
    for (const RankPair& pair : pairs) {
      if (round.size() < most_at_once && !busy.contains(pair.first) &&
          !busy.contains(pair.second)) {
        round.push_back(pair);
        busy.insert({pair.first, pair.second});
      } else {
        left.push_back(pair);
      }
    }
    pairs = std::move(left);
  }
  return rounds;
}

}  // namespace ringbench
