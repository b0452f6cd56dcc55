#include "tool/doctor/speed_meter.hpp"

#include <sys/utsname.h>

#include <cmath>
#include <thread>

#include "tool/base/clock.hpp"
#include "tool/base/lists.hpp"
#include "tool/doctor/profile.hpp"
#include "tool/plan/cost.hpp"
#include "tool/problem/fail.hpp"

namespace ringbench {
namespace {

RankSpeed unmeasured_rank(const Platform& platform, const Placement& placement, int rank) {
  const RankMap& map = platform.hosts.ranks;
  RankSpeed speed{.host = map[rank].host_name, .device = "cpu"};
  if (speed.host.empty()) {
    utsname system{};
    uname(&system);
    speed.host = system.nodename;
  }
  if (platform.on_gpus()) {
    speed.device = text("cuda:{}", map.gpu(rank).index);
    speed.uuid = map.gpu(rank).uuid;
  } else if (!placement.oversubscribed) {
    speed.cpus = map.cpus(rank, placement.threads);
  }
  return speed;
}

}  // namespace

SpeedMeter::SpeedMeter(const Platform& platform, const Profile& profile, Workers& workers)
    : platform_(platform), profile_(profile), workers_(workers) {
  std::vector<int> hosts;
  for (int rank = 0; rank < profile.ranks; ++rank) {
    speeds_.ranks.push_back(unmeasured_rank(platform, profile.placement, rank));
    hosts.push_back(platform.hosts.ranks.host_of(rank));
  }
  pairs_ = pairs_to_measure(hosts);
  for (const auto& [first, second] : pairs_)
    link_places_.insert({{{first, second}, 0}, {{second, first}, 0}});
  for (auto& [ends, place] : link_places_) {
    place = speeds_.pairs.size();
    speeds_.pairs.push_back({.from = ends.first, .to = ends.second});
  }
}

void SpeedMeter::measure_all() {
  // A device's first work runs at a lower clock, so the ranks go round again if that is quick.
  constexpr int kMostPasses = 3;
  constexpr double kQuickSeconds = 0.3;
  std::set<size_t> ranks;
  for (size_t rank = 0; rank < speeds_.ranks.size(); ++rank) ranks.insert(rank);
  const Stopwatch clock;
  for (int pass = 0; pass < kMostPasses && clock.seconds() < kQuickSeconds; ++pass)
    measure_ranks(ranks);

  // The more rounds there are, the shorter each one's messages may take.
  constexpr double kSecondsOfAllRounds = 0.25;
  const size_t rounds =
      profile_.placement.oversubscribed ? pairs_.size() : rounds_of(pairs_, pairs_.size()).size();
  for (const bool between_hosts : {false, true}) {
    std::vector<RankPair> kind = pairs_;
    std::erase_if(kind, [&](const RankPair& pair) {
      return speeds_.crosses_hosts(link(pair.first, pair.second)) != between_hosts;
    });
    if (!kind.empty())
      choose_message_bytes(kind, kSecondsOfAllRounds / static_cast<double>(rounds));
  }
  measure_pairs(pairs_, pairs_.size());
}

void SpeedMeter::measure_again(const Parts& parts) {
  constexpr int64_t kMostPairsOneByOne = 16;
  std::this_thread::sleep_for(std::chrono::milliseconds(100));
  measure_ranks(parts.ranks);
  std::set<RankPair> pairs;
  for (const size_t i : parts.pairs)
    pairs.insert(std::minmax(speeds_.pairs[i].from, speeds_.pairs[i].to));
  measure_pairs({pairs.begin(), pairs.end()}, ceil_div(std::ssize(pairs), kMostPairsOneByOne));
}

// Ranks take turns if they share a GPU, or a host's processors, whose cores share caches and power.
// Each is timed over many of the scheduler's slices, so a process that competes with it shows.
void SpeedMeter::measure_ranks(const std::set<size_t>& ranks) {
  constexpr double kSeconds = 0.05;
  std::map<std::pair<std::string, std::string>, size_t> turns_by_device;
  std::map<size_t, std::vector<int>> ranks_by_turn;
  for (const size_t rank : ranks) {
    const RankSpeed& speed = speeds_.ranks[rank];
    ranks_by_turn[turns_by_device[{speed.host, speed.uuid}]++].push_back(static_cast<int>(rank));
  }
  RankProbe probe{.job = Job{.c = forward_case(profile_)}};
  const double teraflops = flops_of(probe.job.c) / 1e12;
  probe.runs = std::llround(std::ceil(kSeconds * profile_.forward_tflops.value / teraflops));
  for (const auto& [turn, members] : ranks_by_turn) {
    probe.ranks = members;
    const std::vector<Elapsed> times = workers_.ask_for<Elapsed>(probe);
    for (const int rank : members) {
      RankSpeed& speed = speeds_.ranks[rank];
      const double tflops = teraflops / (times[rank].milliseconds / 1e3);
      if (tflops <= speed.tflops) continue;
      speed.tflops = tflops;
      speed.throttled = times[rank].throttled;
    }
  }
}

// Links are compared with one another, so all of one kind get one size. It grows until the fastest
// of a few of them takes long enough, or the latency no longer matters.
void SpeedMeter::choose_message_bytes(const std::vector<RankPair>& pairs, double enough_seconds) {
  constexpr double kLongSeconds = 5e-3;
  const int64_t most_bytes = platform_.on_gpus() ? 64 << 20 : 4 << 20;
  const std::vector<RankPair> some = evenly_from(rounds_of(pairs, pairs.size()).front(), 2);
  int64_t bytes = 64 << 10;
  for (; bytes < most_bytes; bytes *= 4) {
    PairProbe probe;
    for (const auto& [first, second] : some)
      probe.pairs.push_back({.first = first, .second = second, .bytes = bytes});
    const std::vector<PairTimes> times = time_pairs(probe);
    double seconds = INFINITY;  // Beyond the latency, which says nothing about a larger message.
    for (const auto& [first, second] : some)
      seconds = std::min(seconds, times[first].send_seconds - 2 * times[first].latency_seconds);
    if (2 * seconds > std::min(enough_seconds, kLongSeconds)) break;
  }
  for (const auto& [first, second] : pairs)
    link(first, second).message_bytes = link(second, first).message_bytes = bytes;
}

void SpeedMeter::measure_pairs(const std::vector<RankPair>& pairs, size_t most_at_once) {
  if (profile_.placement.oversubscribed) most_at_once = 1;
  for (const std::vector<RankPair>& round : rounds_of(pairs, most_at_once)) {
    PairProbe probe;
    for (const auto& [first, second] : round)
      probe.pairs.push_back(
          {.first = first, .second = second, .bytes = link(first, second).message_bytes});
    const std::vector<PairTimes> times = time_pairs(probe);
    const auto record = [&](PairSpeed& speed, double latency_us) {
      const double gb_per_s =
          static_cast<double>(speed.message_bytes) / times[speed.from].send_seconds / 1e9;
      speed.gb_per_s = std::max(speed.gb_per_s, gb_per_s);
      if (speed.latency_us == 0 || latency_us < speed.latency_us) speed.latency_us = latency_us;
    };
    for (const auto& [first, second] : round) {
      record(link(first, second), 1e6 * times[first].latency_seconds);
      record(link(second, first), 1e6 * times[first].latency_seconds);
    }
  }
}

// The error for a link that hangs names one rank that waits, so its peer is added here.
std::vector<PairTimes> SpeedMeter::time_pairs(const PairProbe& probe) {
  try {
    return workers_.ask_for<PairTimes>(probe);
  } catch (const Error& error) {
    if (error.code() == ExitCode::interrupted) throw;
    std::vector<std::string> pairs;
    pairs.reserve(probe.pairs.size());
    for (const ProbedPair& pair : probe.pairs)
      pairs.push_back(text("{} and {}", pair.first, pair.second));
    fail("{}, in a transfer between ranks {}", error.what(), join(pairs, ", or "));
  }
}

}  // namespace ringbench
