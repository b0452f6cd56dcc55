#include "tool/cases/rehearsal/step_times.hpp"

#include <algorithm>
#include <numeric>

#include "tool/base/statistics.hpp"

namespace ringbench {

StepTimes::StepTimes(int ranks, int64_t steps)
    : times_(ranks, std::vector<std::vector<double>>(steps)) {}

void StepTimes::add(int rank, const std::vector<double>& step_ms) {
  for (size_t step = 0; step < step_ms.size(); ++step) {
    std::vector<double>& runs = times_[rank][step];
    runs.insert(std::ranges::upper_bound(runs, step_ms[step]), step_ms[step]);
  }
}

std::vector<double> StepTimes::samples_ms() const {
  const size_t steps = times_.front().size();
  std::vector<double> samples(times_.front().front().size());
  for (size_t step = 0; step < steps; ++step) {
    for (size_t i = 0; i < samples.size(); ++i) {
      double slowest = 0;
      for (const auto& rank : times_) slowest = std::max(slowest, rank[step][i]);
      samples[i] += slowest;
    }
  }
  return samples;
}

Rehearsal StepTimes::conclude(const std::vector<double>& step_bytes) const {
  Rehearsal rehearsal{.compute_ms = std::vector<double>(times_.size())};
  for (size_t step = 0; step < step_bytes.size(); ++step) {
    double slowest_ms = 0;
    for (size_t rank = 0; rank < times_.size(); ++rank) {
      const double own_ms = median(times_[rank][step]);
      rehearsal.compute_ms[rank] += own_ms;
      slowest_ms = std::max(slowest_ms, own_ms);
    }
    if (slowest_ms == 0) {
      rehearsal.exposed_bytes += static_cast<int64_t>(step_bytes[step]);
    } else if (step_bytes[step] > 0) {
      rehearsal.link_gb_per_s =
          std::max(rehearsal.link_gb_per_s.value_or(0), step_bytes[step] / slowest_ms / 1e6);
    }
  }
  const std::vector<double>& compute_ms = rehearsal.compute_ms;
  const auto busiest = std::ranges::max_element(compute_ms);
  const double total_ms = std::accumulate(compute_ms.begin(), compute_ms.end(), 0.0);
  rehearsal.busiest_rank = static_cast<int>(busiest - compute_ms.begin());
  if (total_ms > 0) rehearsal.imbalance = *busiest * std::ssize(compute_ms) / total_ms;
  return rehearsal;
}

}  // namespace ringbench
