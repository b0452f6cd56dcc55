#include "tool/advise/attention/prediction.hpp"

#include <algorithm>
#include <cmath>
#include <numeric>

#include "tool/plan/algorithms.hpp"
#include "tool/plan/cost.hpp"

namespace ringbench {
namespace {

// Ulysses may divide the query heads of one KV head between two ranks, so some members of a group
// read more KV heads than others. This returns the first that reads the most.
int member_with_most_kv_heads(const Case& c, int group_size) {
  const auto kv_heads = [&](int member) {
    const Shard heads = Shard::contiguous(c.heads, group_size, member);
    return Heads{heads.begin, heads.end}.read(c.group()).size();
  };
  int most = 0;
  for (int member = 1; member < group_size; ++member) {
    if (kv_heads(member) > kv_heads(most)) most = member;
  }
  return most;
}

std::vector<int> without_repeats(std::vector<int> ranks) {
  std::ranges::sort(ranks);
  ranks.erase(std::ranges::unique(ranks).begin(), ranks.end());
  return ranks;
}

// Returns the members of these ranks' Ulysses groups that have the most query heads or KV heads.
std::vector<int> fullest_members(const Case& c, const std::vector<int>& ranks) {
  const int group_size = ulysses_group(c);
  const int most_kv_heads = member_with_most_kv_heads(c, group_size);
  std::vector<int> members;
  for (const int rank : ranks) {
    const int first = std::max(rank, 0) / group_size * group_size;
    members.insert(members.end(), {first, first + most_kv_heads});
  }
  return without_repeats(std::move(members));
}

bool has_local_mask(const Case& c) { return c.edges.has_window() || c.edges.chunk > 0; }

// With a window or chunks, or in a ring that does not close, the ranks at the two ends have less
// traffic than those between.
bool ends_have_less_traffic(const Case& c) {
  return has_local_mask(c) || algorithm_named(c.algorithm).blocks_stop_at_last_rank;
}

// Returns the last of the ranks that have the most pairs. That is the very last rank, or near
// enough, unless its queries fall early in a run, or the queries are fewer than the keys.
int rank_with_most_pairs(const Case& c, const Plan& plan) {
  int busiest = c.ranks - 1;
  if (decodes(c) || (!c.edges.has_runs() && c.query_len == c.seq_len)) return busiest;
  int64_t most = 0;
  for (int rank = c.ranks - 1; rank >= 0; rank -= ulysses_group(c)) {
    const int64_t pairs = pairs_of(plan, rank);
    if (pairs <= most) continue;
    most = pairs;
    busiest = rank;
  }
  return busiest;
}

// Appends the rank, and those that follow it in its ring.
void add_places_from(const Case& c, int rank, int places, std::vector<int>& ranks) {
  for (int i = 0; i < places; ++i) ranks.push_back((rank + i * ulysses_group(c)) % c.ranks);
}

// Fewer queries than keys may see only some ranks' blocks, which then pass through the ranks after
// those. This returns the ranks at both ends of the visible keys, and the next few.
std::vector<int> ranks_after_visible_keys(const Case& c, const Plan& plan) {
  constexpr int kPlacesToFillSlots = 5;
  std::vector<int> ranks;
  if (decodes(c) || c.query_len == c.seq_len) return ranks;
  const int64_t first = visible_keys(plan.visibility, 0, 0).first;
  const int64_t last = visible_keys(plan.visibility, 0, c.query_len - 1).last - 1;
  for (int rank = 0; rank < c.ranks; ++rank) {
    const Shard keys = plan.keys(rank);
    if (keys.contains(first) || keys.contains(last))
      add_places_from(c, rank, kPlacesToFillSlots, ranks);
  }
  return ranks;
}

// Returns the few ranks among which the slowest is found.
std::vector<int> ranks_to_time(const Case& c, const Plan& plan, int ranks_per_node) {
  const int last = c.ranks - 1;
  const int busiest = rank_with_most_pairs(c, plan);
  if (algorithm_named(c.algorithm).gathers_keys) return without_repeats({busiest, last});
  // The first rank has the most tokens.
  std::vector<int> ranks = ranks_after_visible_keys(c, plan);
  ranks.insert(ranks.end(), {0, busiest, last});
  const int group_size = ulysses_group(c);
  if (ends_have_less_traffic(c) && group_size < c.ranks) {
    // The most traffic crosses the network at the border of the last node.
    const int first_of_last_node = last / ranks_per_node * ranks_per_node;
    ranks.insert(ranks.end(), {last / 2, last - 1, first_of_last_node, first_of_last_node - 1});
  }
  ranks = fullest_members(c, ranks);
  // If nodes cut the groups unevenly, a member with few others in its node sends the most beyond
  // it.
  if (group_size % ranks_per_node != 0 && ranks_per_node % group_size != 0) ranks.push_back(last);
  return without_repeats(std::move(ranks));
}

// Returns the few ranks among which the fullest is found.
std::vector<int> ranks_to_size(const Case& c, const Plan& plan) {
  const int last = c.ranks - 1;
  if (algorithm_named(c.algorithm).gathers_keys) return {last};
  if (c.edges.has_runs() || (c.query_len != c.seq_len && !decodes(c))) {
    // Neighbours differ in whether their queries begin a run, and so in whether a block visits.
    constexpr int kNeighbours = 4;
    std::vector<int> ranks = ranks_after_visible_keys(c, plan);
    for (const int first : {0, std::max(c.ranks - kNeighbours * ulysses_group(c), 0)})
      add_places_from(c, first, kNeighbours, ranks);
    return fullest_members(c, ranks);
  }
  if (!ends_have_less_traffic(c)) return fullest_members(c, {0});
  // In a longer ring, the last but one receives a block in each slot and sends its own.
  const int last_but_one = last - ulysses_group(c);
  if (!decodes(c) && c.ranks / ulysses_group(c) > 4) return fullest_members(c, {last_but_one});
  return fullest_members(c, {0, last_but_one, last});
}

std::vector<int> all_ranks(const Case& c) {
  std::vector<int> ranks(c.ranks);
  std::iota(ranks.begin(), ranks.end(), 0);
  return ranks;
}

// Returns the plan's steps, without the middle of each pass. A pass loses the steps that come after
// its first `head` and before its last `tail`.
std::vector<int64_t> steps_at_edges(const Plan& plan, int64_t head, int64_t tail) {
  std::vector<int64_t> steps;
  int64_t next = 0;
  for (const SizedSteps& pass : plan.sized_steps) {
    if (pass.count <= head + tail) continue;
    while (next < pass.first + head) steps.push_back(next++);
    next = pass.first + pass.count - tail;
  }
  while (next < plan.steps) steps.push_back(next++);
  return steps;
}

// This adds up the time of one rank's steps. Plans alternate between two buffers or two kinds of
// step, so steps are timed two at a time, and such a pair is called a cycle.
class RankTimer {
 public:
  RankTimer(const Case& c, const Plan& plan, const StepTimer& timer, const WorkScale& scale,
            int rank)
      : plan_(plan), timer_(timer), scale_(scale), rank_(rank), has_odd_hops_(has_local_mask(c)) {}

  // Times the cycles of these steps, which include the first and the last, and the cycle in the
  // middle of each gap between them. It times others only where the time changes.
  ModelledTime time_from(const std::vector<int64_t>& steps) const {
    std::vector<Sample> samples = {sample(0)};
    for (const int64_t step : steps) {
      const int64_t cycle = step / kStepsPerCycle;
      const int64_t before = samples.back().cycle;
      if (cycle > before + 1) samples.push_back(sample(std::midpoint(before, cycle)));
      if (cycle > before) samples.push_back(sample(cycle));
    }
    ModelledTime time;
    for (const Sample& one : samples) time.add(one.time);
    double at_least = time.total();
    for (size_t i = 1; i < samples.size(); ++i) {
      at_least += cycles_between(samples[i - 1], samples[i]) *
                  std::min(samples[i - 1].time.total(), samples[i].time.total());
    }
    for (size_t i = 1; i < samples.size(); ++i)
      add_between(samples[i - 1], samples[i], at_least, time);
    return time;
  }

 private:
  static constexpr int64_t kStepsPerCycle = 2;
  // A gap is not halved again once its error is at most this share of the rank's time.
  static constexpr double kGapTolerance = 0.002;
  // An odd cycle cannot be foreseen from its neighbours, so none of this share is skipped.
  static constexpr double kNotableCycle = 0.025;

  struct Sample {
    int64_t cycle = 0;
    ModelledTime time;
  };

  static double cycles_between(const Sample& a, const Sample& b) {
    return static_cast<double>(b.cycle - a.cycle - 1);
  }

  // The cycles between two samples are taken to lie between them in time too. `at_least` is a
  // lower bound on the rank's time.
  void add_between(const Sample& a, const Sample& b, double at_least, ModelledTime& time) const {
    const double half = cycles_between(a, b) / 2;
    const ModelledTime change = ModelledTime{a.time}.add(b.time, -1);
    const double distance = std::abs(change.pairs) + std::abs(change.overhead) +
                            std::abs(change.copies) + std::abs(change.link);
    const bool one_cycle_matters =
        has_odd_hops_ && std::min(a.time.total(), b.time.total()) > kNotableCycle * at_least;
    if (half == 0 || (half * distance <= kGapTolerance * at_least && !one_cycle_matters)) {
      time.add(a.time, half).add(b.time, half);
      return;
    }
    const Sample middle = sample(std::midpoint(a.cycle, b.cycle));
    time.add(middle.time);
    add_between(a, middle, at_least, time);
    add_between(middle, b, at_least, time);
  }

  Sample sample(int64_t cycle) const {
    std::array<Step, kStepsPerCycle> steps;
    const int64_t first = cycle * kStepsPerCycle;
    const int64_t count = std::min(kStepsPerCycle, plan_.steps - first);
    for (int64_t i = 0; i < count; ++i) {
      steps[i] = plan_.step(rank_, first + i);
      scale_bytes(scale_, steps[i]);
    }
    return {.cycle = cycle, .time = timer_.time(std::span(steps).first(count), rank_)};
  }

  const Plan& plan_;
  const StepTimer& timer_;
  const WorkScale& scale_;
  int rank_;
  bool has_odd_hops_;  // Under a window, a single hop may lack its block or bring gradients home.
};

}  // namespace

ModelledTime predicted_time(const Case& c, const Plan& plan, const Machine& machine,
                            const PredictionOptions& options) {
  // A pass takes this many steps to settle into its rhythm, and this many to end.
  constexpr int64_t kStartingSteps = 3;
  constexpr int64_t kEndingSteps = 5;
  // Few queries under a local mask see a block or two, which may come at any hop of a short ring.
  constexpr int64_t kMostStepsOfShortRing = 200;
  const bool has_lone_hops =
      c.query_len != c.seq_len && has_local_mask(c) && plan.steps <= kMostStepsOfShortRing;
  const std::vector<int64_t> steps = steps_at_edges(
      plan, options.exhaustive || has_lone_hops ? plan.steps : kStartingSteps, kEndingSteps);
  const StepTimer timer(c, plan, machine, options.scale);
  ModelledTime slowest;
  for (const int rank :
       options.exhaustive ? all_ranks(c) : ranks_to_time(c, plan, machine.ranks_per_node)) {
    const ModelledTime time = RankTimer(c, plan, timer, options.scale, rank).time_from(steps);
    if (time.total() > slowest.total()) slowest = time;
  }
  return slowest;
}

double predicted_bytes(const Case& c, const Plan& plan, const PredictionOptions& options) {
  // Within this many steps a pass has used each of the buffers that take turns. Its last step names
  // those of the results.
  constexpr int64_t kStepsToFillBuffers = 5;
  const std::vector<int64_t> steps =
      steps_at_edges(plan, options.exhaustive ? plan.steps : kStepsToFillBuffers, /*tail=*/1);
  double fullest = 0;
  for (const int rank : options.exhaustive ? all_ranks(c) : ranks_to_size(c, plan)) {
    std::map<Buffer, int64_t> buffers = port_buffers(plan, rank);
    for (const int64_t index : steps) note_buffers(plan.step(rank, index), buffers);
    double bytes = 0;
    for (const auto& [buffer, size] : buffers)
      bytes += options.scale.bytes_in(buffer) * static_cast<double>(size);
    fullest = std::max(fullest, bytes);
  }
  return fullest;
}

}  // namespace ringbench
