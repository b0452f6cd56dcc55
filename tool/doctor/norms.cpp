#include "tool/doctor/norms.hpp"

#include <algorithm>
#include <cmath>

namespace ringbench {
namespace {

// It never interpolates, so of two rates it gives the higher.
double upper_quantile(std::vector<double> rates, double share) {
  if (rates.empty()) return 0;
  std::ranges::sort(rates);
  return rates[static_cast<size_t>(std::ceil(share * static_cast<double>(rates.size() - 1)))];
}

// With three ranks or three hosts, a slow one is in most of the links, and the median is its own
// rate. So the links of one that has more than half of them are also held to the median of the
// rest, if all of them are well below that.
void raise_norms_of_majority(const Speeds& speeds, const std::vector<size_t>& kind,
                             const std::vector<size_t>& own, Norms& norms) {
  if (2 * own.size() <= kind.size()) return;
  std::vector<double> others;
  for (const size_t i : kind) {
    if (!std::ranges::binary_search(own, i)) others.push_back(speeds.pairs[i].gb_per_s);
  }
  const Norm norm{.rate = upper_quantile(others, 0.5), .least_share = kLeastLinkShare};
  const auto is_slow = [&](size_t i) { return norm.is_missed_by(speeds.pairs[i].gb_per_s); };
  if (!std::ranges::all_of(own, is_slow)) return;
  for (const size_t i : own) norms.pairs[i] = norm;
}

void set_link_norms(const Speeds& speeds, bool between_hosts, Norms& norms) {
  const double typical = typical_gb_per_s(speeds, between_hosts);
  std::vector<size_t> kind;
  std::map<int, std::vector<size_t>> by_rank;
  std::map<std::string, std::vector<size_t>> by_host;
  for (size_t i = 0; i < speeds.pairs.size(); ++i) {
    const PairSpeed& pair = speeds.pairs[i];
    if (speeds.crosses_hosts(pair) != between_hosts) continue;
    norms.pairs[i] = {.rate = typical, .least_share = kLeastLinkShare};
    kind.push_back(i);
    by_rank[pair.from].push_back(i);
    by_rank[pair.to].push_back(i);
    by_host[speeds.ranks[pair.from].host].push_back(i);
    if (between_hosts) by_host[speeds.ranks[pair.to].host].push_back(i);
  }
  for (const auto& [rank, own] : by_rank) raise_norms_of_majority(speeds, kind, own, norms);
  for (const auto& [host, own] : by_host) raise_norms_of_majority(speeds, kind, own, norms);
}

// Counts one more measurement of each suspect that is still owed one, and returns those.
std::set<size_t> take_unconfirmed(const std::set<size_t>& suspects, std::map<size_t, int>& counts) {
  std::set<size_t> unconfirmed;
  for (const size_t suspect : suspects) {
    if (counts[suspect]++ < kConfirmations) unconfirmed.insert(suspect);
  }
  return unconfirmed;
}

}  // namespace

double least_rank_share(DeviceKind device) { return device == DeviceKind::cuda ? 0.8 : 0.6; }

double typical_tflops(const Speeds& speeds) {
  std::vector<double> rates;
  rates.reserve(speeds.ranks.size());
  for (const RankSpeed& rank : speeds.ranks) rates.push_back(rank.tflops);
  return upper_quantile(rates, 0.75);
}

double typical_gb_per_s(const Speeds& speeds, bool between_hosts) {
  std::vector<double> rates;
  for (const PairSpeed& pair : speeds.pairs) {
    if (speeds.crosses_hosts(pair) == between_hosts) rates.push_back(pair.gb_per_s);
  }
  return upper_quantile(rates, 0.5);
}

Norms peer_norms(const Speeds& speeds, const Placement& placement) {
  Norms norms{.source = "that is typical here"};
  norms.ranks.assign(speeds.ranks.size(), {.rate = typical_tflops(speeds),
                                           .least_share = least_rank_share(placement.device)});
  norms.pairs.resize(speeds.pairs.size());
  for (const bool between_hosts : {false, true}) set_link_norms(speeds, between_hosts, norms);
  if (placement.oversubscribed) {
    for (Norm& norm : norms.pairs) norm.least_share = 0;
  }
  return norms;
}

Parts slow_parts(const Speeds& speeds, const std::vector<Norms>& all_norms) {
  Parts slow;
  for (const Norms& norms : all_norms) {
    for (size_t i = 0; i < speeds.ranks.size(); ++i) {
      if (norms.ranks[i].is_missed_by(speeds.ranks[i].tflops)) slow.ranks.insert(i);
    }
    for (size_t i = 0; i < speeds.pairs.size(); ++i) {
      if (norms.pairs[i].is_missed_by(speeds.pairs[i].gb_per_s)) slow.pairs.insert(i);
    }
  }
  return slow;
}

void confirm_suspects(const std::function<Parts()>& suspects,
                      const std::function<void(const Parts&)>& measure_again) {
  std::map<size_t, int> rank_counts, pair_counts;
  while (true) {
    const Parts slow = suspects();
    const Parts unconfirmed{.ranks = take_unconfirmed(slow.ranks, rank_counts),
                            .pairs = take_unconfirmed(slow.pairs, pair_counts)};
    if (unconfirmed.empty()) return;
    measure_again(unconfirmed);
  }
}

}  // namespace ringbench
