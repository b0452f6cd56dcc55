#include "tool/cases/worker/speed_probes.hpp"

#include <cmath>

#include "tool/cases/worker/rank_runner.hpp"
#include "tool/plan/algorithms.hpp"

namespace ringbench {
namespace {

constexpr int64_t kSmallMessageBytes = 8;

// One rank sends `bytes`, and the other answers with a small message, `count` times over.
struct RoundTrips {
  int sender = 0;
  int receiver = 0;
  int64_t bytes = kSmallMessageBytes;
  int count = 1;
};

// The set-up is one trip of small messages, in which the two ranks wait for each other.
Plan plan_of_trips(const RoundTrips& trips, int ranks) {
  constexpr int64_t kStepsOfATrip = 2;
  const auto step = [trips](int rank, int64_t index) {
    const bool outward = index % kStepsOfATrip == 0;
    const int64_t bytes = outward && index >= kStepsOfATrip ? trips.bytes : kSmallMessageBytes;
    const Span span{{"message"}, DType::fp32, 0, bytes / size_of(DType::fp32)};
    const int from = outward ? trips.sender : trips.receiver;
    const int to = outward ? trips.receiver : trips.sender;
    Step one;
    if (rank == from) one.send(to, span);
    if (rank == to) one.receive(from, span);
    return one;
  };
  return {.ranks = ranks,
          .ports = [](int) { return Ports{}; },
          .steps = kStepsOfATrip * (trips.count + 1),
          .setup_steps = kStepsOfATrip,
          .step = step};
}

// The seconds of one trip, which only the sender's clock sees from end to end. Other work on the
// machine can only lengthen a try, and so can making the connection, so the shortest counts.
double time_trips(const Rank& rank, const RoundTrips& trips) {
  constexpr int kTries = 3;
  Executor executor({}, plan_of_trips(trips, rank.count), rank);
  executor.poison();
  double milliseconds = INFINITY;
  for (int attempt = 0; attempt < kTries; ++attempt) {
    rank.device.give_host_a_head_start();
    executor.set_up();
    rank.device.start_clock();
    executor.run();
    milliseconds = std::min(milliseconds, rank.device.stop_clock().milliseconds);
  }
  return milliseconds / 1e3 / trips.count;
}

}  // namespace

Elapsed time_rank(const Rank& rank, const RankProbe& probe) {
  if (std::ranges::count(probe.ranks, rank.index) == 0) return {};
  const Rank alone{.device = rank.device, .transport = rank.transport};
  RankRunner runner(probe.job, plan_of(probe.job.c), {.complete = true}, alone);
  runner.fill_for_timing();
  if (probe.runs > 1) runner.time(1);  // Only a short run needs warming up.
  Elapsed elapsed = runner.time_back_to_back(probe.runs);
  elapsed.milliseconds /= static_cast<double>(probe.runs);
  return elapsed;
}

PairTimes time_pair(const Rank& rank, const PairProbe& probe) {
  const auto pair = std::ranges::find_if(probe.pairs, [&](const ProbedPair& each) {
    return each.first == rank.index || each.second == rank.index;
  });
  if (pair == probe.pairs.end()) return {};
  const auto [first, second, bytes] = *pair;
  const double small = time_trips(rank, {.sender = first, .receiver = second, .count = 4});
  const double out = time_trips(rank, {.sender = first, .receiver = second, .bytes = bytes});
  const double back = time_trips(rank, {.sender = second, .receiver = first, .bytes = bytes});
  return {.latency_seconds = small / 2, .send_seconds = rank.index == first ? out : back};
}

}  // namespace ringbench
