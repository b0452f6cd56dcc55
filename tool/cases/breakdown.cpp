#include "tool/cases/breakdown.hpp"

#include "tool/base/statistics.hpp"
#include "tool/base/text.hpp"

namespace ringbench {
namespace {

// The share of the time from which a loss is worth naming.
constexpr double kNotable = 0.1;

double busy_ms(const std::vector<Activity>& activities) {
  double sum = 0;
  for (const Activity& a : activities) {
    if (!a.transfer) sum += a.end_ms - a.begin_ms;
  }
  return sum;
}

double end_ms(const Timeline& timeline) {
  double end = 0;
  for (const auto& activities : timeline) {
    for (const Activity& a : activities) end = std::max(end, a.end_ms);
  }
  return end;
}

// The three kinds of run take turns, so that a drifting clock treats them alike.
Breakdown measure_parts(Workers& workers, const Timing& timing) {
  const auto rounds = static_cast<int>(std::clamp(500 / timing.median_ms, 1.0, 15.0));
  struct Samples {
    std::vector<double> compute, transfer, wait;
  };
  std::vector<Samples> samples;
  std::vector<double> together;
  for (int round = 0; round < rounds; ++round) {
    const Timeline compute = workers.ask_for<std::vector<Activity>>(request::Trace{Part::compute});
    const Timeline transfers =
        workers.ask_for<std::vector<Activity>>(request::Trace{Part::transfers});
    const Timeline both = record_timeline(workers);
    together.push_back(end_ms(both));
    samples.resize(both.size());
    for (size_t rank = 0; rank < both.size(); ++rank) {
      samples[rank].compute.push_back(end_ms({compute[rank]}));
      samples[rank].transfer.push_back(end_ms({transfers[rank]}));
      samples[rank].wait.push_back(std::max(together.back() - busy_ms(both[rank]), 0.0));
    }
  }
  std::vector<Breakdown::OfRank> ranks;
  ranks.reserve(samples.size());
  for (const Samples& s : samples)
    ranks.push_back({.compute_ms = median(s.compute),
                     .transfer_ms = median(s.transfer),
                     .wait_ms = median(s.wait)});
  return conclude(std::move(ranks), median(together), timing.median_ms);
}

}  // namespace

Timeline record_timeline(Workers& workers) {
  return workers.ask_for<std::vector<Activity>>(request::Trace{Part::both});
}

Breakdown measure_breakdown(Workers& workers, const Timing& timing) {
  Breakdown first = measure_parts(workers, timing);
  if (first.bound != Bound::unexplained) return first;
  return measure_parts(workers, timing);
}

// The time beyond the mean rank's compute is lost to waiting for a busier rank, or to transfers
// that do not hide, which is at most what they take alone. Whatever is left over is unexplained.
Breakdown conclude(std::vector<Breakdown::OfRank> ranks, double together_ms, double timed_ms) {
  Breakdown b{.ranks = std::move(ranks), .together_ms = together_ms};
  const auto busiest = std::ranges::max_element(b.ranks, {}, &Breakdown::OfRank::compute_ms);
  b.compute_ms = busiest->compute_ms;
  double mean_ms = 0;
  for (const Breakdown::OfRank& rank : b.ranks) {
    mean_ms += rank.compute_ms / static_cast<double>(b.ranks.size());
    b.transfer_ms = std::max(b.transfer_ms, rank.transfer_ms);
  }
  const double whole_ms = std::max(together_ms, timed_ms);
  const double link_ms = std::clamp(together_ms - b.compute_ms, 0.0, b.transfer_ms);
  const double link = link_ms / whole_ms;
  const double imbalance = (b.compute_ms - mean_ms) / whole_ms;
  const double unexplained = 1 - (b.compute_ms + link_ms) / whole_ms;

  if (unexplained <= -kNotable) {
    b.bound = Bound::unexplained;
    b.sentence = text(
        "Unexplained: the compute alone took {:.2f} times as long as a whole run, so the machine "
        "was disturbed.",
        b.compute_ms / whole_ms);
    return b;
  }
  if (unexplained >= std::max({kNotable, link, imbalance})) {
    b.bound = Bound::unexplained;
    b.sentence = text(
        "Unexplained: {:.0f}% of the time is neither compute nor transfers. The ranks may be held "
        "up by other processes, or by waking one another.",
        100 * unexplained);
    return b;
  }
  if (link >= kNotable && link >= imbalance) {
    b.bound = Bound::link;
    b.sentence =
        text("Bound by the link: transfers that the kernels do not hide take {:.0f}% of the time.",
             100 * link);
  } else if (imbalance >= kNotable) {
    b.bound = Bound::imbalance;
    b.sentence = text(
        "Bound by imbalance: rank {} computes for {:.2f} times as long as the mean rank, and the "
        "others wait for it.",
        busiest - b.ranks.begin(), b.compute_ms / mean_ms);
  } else {
    b.bound = Bound::kernel;
    b.sentence = text("Bound by the kernel: transfers add {:.0f}% and imbalance {:.0f}%.",
                      100 * link, 100 * imbalance);
  }
  if (unexplained >= kNotable)
    b.sentence += text(" Another {:.0f}% of the time is unexplained.", 100 * unexplained);
  return b;
}

}  // namespace ringbench
