#include "tool/plan/outline.hpp"

#include <set>

#include "tool/plan/algorithms.hpp"

namespace ringbench {
namespace {

constexpr int64_t kPictureCells = 8;

std::vector<Shard> cells_along(int64_t length) {
  const int count = static_cast<int>(std::min(length, kPictureCells));
  std::vector<Shard> cells(count);
  for (int i = 0; i < count; ++i) cells[i] = Shard::contiguous(length, count, i);
  return cells;
}

Picture picture_of(const Case& c, const Plan& plan, int rank) {
  const Share share = plan.share(rank);
  const auto part = [](const Shard& shard, const Shard& cell) {
    return shard.rows(shard.rows_before(cell.begin), shard.rows_before(cell.end));
  };
  const auto pairs = [&](const Shard& queries, const Shard& keys, int64_t heads) {
    return static_cast<double>(count_pairs(plan.visibility, queries, keys)) *
           static_cast<double>(heads);
  };
  Picture picture;
  for (const Shard& queries : cells_along(c.query_len)) {
    auto& row = picture.emplace_back();
    for (const Shard& keys : cells_along(c.seq_len)) {
      const double all = pairs(queries, keys, c.heads);
      const double own =
          pairs(part(share.queries, queries), part(share.keys, keys), share.heads.size());
      row.push_back(all > 0 ? std::optional(own / all) : std::nullopt);
    }
  }
  return picture;
}

std::set<int> ranks_to_show(const Outline& outline) {
  const int last = outline.c.ranks - 1;
  const auto idlest = std::ranges::min_element(outline.ranks, {}, &RankOutline::pairs);
  std::set<int> ranks = {0, last, outline.busiest,
                         static_cast<int>(idlest - outline.ranks.begin())};
  for (int i = 1; std::ssize(ranks) < std::min(last + 1, kMostRanksShown); ++i) {
    ranks.insert(i * last / (kMostRanksShown - 1));
  }
  return ranks;
}

double mean_over_most(double total, double count, double most) {
  return most == 0 ? 1 : total / (count * most);
}

// From the first step with pairs of the backward pass to the last, all but those that only copy.
std::vector<int64_t> turns_of(const Outline& outline) {
  std::vector<int64_t> turns;
  size_t up_to_last_work = 0;
  for (int64_t index = 0; index < outline.steps; ++index) {
    bool works = false;
    bool transfers = false;
    for (const RankOutline& rank : outline.ranks) {
      if (!rank.cost) continue;
      works = works || rank.cost->steps[index].backward_pairs > 0;
      transfers = transfers || rank.cost->steps[index].exposed_bytes > 0;
    }
    if (works || (transfers && !turns.empty())) turns.push_back(index);
    if (works) up_to_last_work = turns.size();
  }
  turns.resize(up_to_last_work);
  return turns;
}

void add_turns(Outline& outline) {
  outline.turns = turns_of(outline);
  const auto turns = static_cast<double>(outline.turns.size());
  double total = 0;
  double walked = 0;
  for (RankOutline& rank : outline.ranks) {
    if (!rank.cost) continue;
    const std::vector<StepCost>& steps = rank.cost->steps;
    const double pairs = total_of(steps).backward_pairs;
    const double most = std::ranges::max(steps, {}, &StepCost::backward_pairs).backward_pairs;
    rank.turn_balance = mean_over_most(pairs, turns, most);
    outline.busiest_turn_pairs = std::max(outline.busiest_turn_pairs, most);
    total += pairs;
    ++walked;
  }
  outline.turn_balance = mean_over_most(total, walked * turns, outline.busiest_turn_pairs);
}

}  // namespace

Outline outline_of(const Case& c) {
  Outline outline{c, why_unsupported(c)};
  if (outline.why_unsupported) return outline;
  const Plan plan = plan_of(c);
  double total = 0;
  for (int rank = 0; rank < c.ranks; ++rank) {
    outline.ranks.push_back({plan.queries(rank).size(), plan.keys(rank).size(),
                             plan.own_heads(rank), plan.share(rank).heads, work_of(plan, rank)});
    total += outline.ranks.back().pairs;
  }
  const auto busiest = std::ranges::max_element(outline.ranks, {}, &RankOutline::pairs);
  outline.busiest = static_cast<int>(busiest - outline.ranks.begin());
  outline.steps = plan.steps;
  outline.balance = mean_over_most(total, c.ranks, busiest->pairs);
  outline.ceiling = efficiency_ceiling(plan);
  for (const int rank : ranks_to_show(outline)) outline.shown[rank] = picture_of(c, plan, rank);
  for (int rank = 0; rank < c.ranks; ++rank) {
    if (c.ranks <= kMostRanksWalked || outline.shown.contains(rank)) {
      outline.ranks[rank].cost = cost_of(c, plan, rank);
    }
  }
  if (c.backward) add_turns(outline);
  return outline;
}

}  // namespace ringbench
