#include "tool/advise/prediction.hpp"

#include <algorithm>

#include <cmath>
#include <numeric>

#include "tool/plan/cost.hpp"

namespace ringbench {
namespace {

// Plans alternate between two buffers or two kinds of step, so steps are compared in pairs.
constexpr int64_t kStepsABeat = 2;
constexpr int64_t kFewBeats = 12;

bool alike(const Seconds& a, const Seconds& b) {
  const auto near = [](double x, double y) { return std::abs(x - y) <= 0.005 * std::max(x, y); };
  return near(a.pairs, b.pairs) && near(a.overhead, b.overhead) && near(a.copies, b.copies) &&
         near(a.link, b.link);
}

// Where Ulysses cuts a group of heads, the rank that reads KV heads from both sides.
int rank_with_most_keys(const Case& c, const Plan& plan, int group) {
  const auto kv_heads = [&](int rank) { return plan.share(rank).heads.read(c.group()).size(); };
  int most = 0;
  for (int rank = 1; rank < group; ++rank) most = kv_heads(rank) > kv_heads(most) ? rank : most;
  return most;
}

// The first has the most tokens and heads, and the last the most work under a causal mask. A
// window is cut short at both, and a contiguous ring does not close between them: its last node's
// border is where the most crosses the network.
std::vector<int> telling_ranks(const Case& c, const Plan& plan, int ranks_per_node) {
  const int last = c.ranks - 1;
  if (c.algorithm == "allgather") return {last};
  const int group = ulysses_group(c);
  const int border = last / ranks_per_node * ranks_per_node;
  const int most_keys = rank_with_most_keys(c, plan, group);
  std::vector<int> ranks = {0, last, most_keys};
  if (c.window > 0 || c.algorithm == "ring") {
    for (const int rank : {last / 2, last - 1, border, border - 1}) {
      const int first = std::max(rank, 0) / group * group;
      ranks.insert(ranks.end(), {first, first + most_keys});
    }
  }
  std::ranges::sort(ranks);
  ranks.erase(std::ranges::unique(ranks).begin(), ranks.end());
  return ranks;
}

// One rank's way through a plan.
class Walker {
 public:
  Walker(const Plan& plan, const std::optional<StepTimer>& timer, int rank)
      : plan_(plan), timer_(timer), rank_(rank), buffers_(port_buffers(plan, rank)) {}

  // Of the beats from `first` to `last`. Halves the range until its ends and middle are alike.
  Seconds sum(int64_t first, int64_t last, bool may_skip) {
    if (first == last) return beat(first);
    const int64_t middle = std::midpoint(first, last);
    if (may_skip && alike(beat(first), beat(last)) && alike(beat(first), beat(middle)))
      return Seconds{}.add(beat(middle), static_cast<double>(last - first + 1));
    return sum(first, middle, may_skip).add(sum(middle + 1, last, may_skip));
  }

  double bytes() const {
    double sum = 0;
    for (const auto& [buffer, size] : buffers_) sum += static_cast<double>(size);
    return sum;
  }

 private:
  const Seconds& beat(int64_t number) {
    const auto [entry, added] = beats_.try_emplace(number);
    if (!added) return entry->second;
    std::vector<Step> steps;
    const int64_t end = std::min((number + 1) * kStepsABeat, plan_.steps);
    for (int64_t index = number * kStepsABeat; index < end; ++index)
      note_buffers(steps.emplace_back(plan_.step(rank_, index)), buffers_);
    if (timer_) entry->second = timer_->time(steps, rank_);
    return entry->second;
  }

  const Plan& plan_;
  const std::optional<StepTimer>& timer_;
  int rank_;
  std::map<Buffer, int64_t> buffers_;
  std::map<int64_t, Seconds> beats_;
};

}  // namespace

Prediction predict(const Case& c, const Plan& plan, const std::optional<Machine>& machine,
                   double flop_scale, Walk walk) {
  std::optional<StepTimer> timer;
  if (machine) timer.emplace(c, plan, *machine, flop_scale);
  std::vector<int> ranks = telling_ranks(c, plan, machine ? machine->ranks_per_node : c.ranks);
  if (walk == Walk::everything) {
    ranks.resize(c.ranks);
    std::iota(ranks.begin(), ranks.end(), 0);
  }
  const int64_t beats = ceil_div(plan.steps, kStepsABeat);
  const bool may_skip = timer && walk == Walk::telling_steps && beats > kFewBeats;
  Prediction most;
  for (const int rank : ranks) {
    Walker walker(plan, timer, rank);
    const Seconds time = walker.sum(0, beats - 1, may_skip);
    if (time.total() > most.time.total()) most.time = time;
    most.bytes = std::max(most.bytes, walker.bytes());
  }
  return most;
}

}  // namespace ringbench
