// Times and margins are natural logarithms in this file, so a difference stands for a ratio.
#include "tool/compare/noise.hpp"

#include <algorithm>
#include <cmath>
#include <numeric>

#include "tool/base/statistics.hpp"

namespace ringbench {
namespace {

// A disturbance moves a median by up to this many times as much as each sign of it shows. The
// factors were chosen from repeated sweeps on two shared virtual machines, and
// tests/benchmarks/compare_accuracy.py measures how well they do on other runs.
constexpr double kPeakFactor = 8;
constexpr double kOwnSpreadFactor = 2;
constexpr double kTypicalSpreadFactor = 3;
constexpr double kScatterFactor = 3;
constexpr double kRangeFactor = 1.5;

// Without a peak rate, a CPU can be slower by this much and show no sign of it. Cores share caches
// and memory, and what several of them get together depends on where the host has placed them.
const double kUnseenOnOneCore = std::log(1.25);
const double kUnseenOnSeveralCores = std::log(1.65);

const double kLeastMargin = std::log(1.02);
// Fewer samples than this say nothing of their own spread, and get the margin below.
constexpr size_t kFewestSamples = 3;
const double kMarginWithFewSamples = std::log(1.5);

// No disturbance is inferred to cost more than a busy neighbour on the same core and one late
// wake-up. Taking turns on a core does cost more, but the peak rate or the spread shows that.
double largest_disturbance(const TimingPair& pair) {
  constexpr double kNeighbourSlowdown = 1.75;
  constexpr double kWakeUpMs = 0.05;
  const double shorter_ms = std::min(pair.before.medians_ms.front(), pair.after.medians_ms.front());
  return std::log(kNeighbourSlowdown + kWakeUpMs / shorter_ms);
}

class LogSamples {
 public:
  explicit LogSamples(const Timing& timing) : logs_(timing.samples_ms) {
    for (double& sample : logs_) sample = std::log(sample);
    std::ranges::sort(logs_);
  }

  size_t size() const { return logs_.size(); }

  double quantile(double share) const {
    const double place = std::clamp(share, 0.0, 1.0) * static_cast<double>(logs_.size() - 1);
    return std::lerp(logs_[static_cast<size_t>(std::floor(place))],
                     logs_[static_cast<size_t>(std::ceil(place))], place - std::floor(place));
  }

  double interquartile_range() const { return quantile(0.75) - quantile(0.25); }

  // Returns the distance from the median to the upper (+1) or lower (-1) end of its 95% confidence
  // interval. Whatever the distribution, the ends are near the quantiles 0.5 +- 1 / sqrt(samples).
  double median_uncertainty(double direction) const {
    // Neighbouring samples are not independent, so more than this many add nothing.
    constexpr size_t kMostIndependentSamples = 64;
    const double reach = 1 / std::sqrt(std::min(logs_.size(), kMostIndependentSamples));
    return std::abs(quantile(0.5 + direction * reach) - quantile(0.5));
  }

 private:
  std::vector<double> logs_;
};

// This is what one case's runs show. The samples are those of each side's fastest run.
struct CaseEvidence {
  double median_change = 0;
  // This much of the median's change did not show in the fastest sample.
  double minimum_lag = 0;
  // The confidence intervals of the two medians overlap unless the change is larger than this.
  double sampling_error = 0;
  // Each of these three is from the side where it is larger.
  double spread = 0;                // It is the interquartile range of the samples.
  double repeat_gap = 0;            // It is from the fastest run to the second fastest.
  double run_range = 0;             // It is from the fastest run to the slowest.
  std::optional<double> peak_fall;  // It is negative if the peak rate rose.
};

// This is what all the cases together show about the machine.
struct MachineEvidence {
  double typical_peak_change = 0;  // It is the root mean square over the cases.
  double typical_spread = 0;
  double transient_noise = 0;  // Repeating the runs reduces this.
  // Repeating them does not reduce this, since the machine may be slower for one whole side.
  double persistent_noise = 0;
};

// A timing records its own rate as a share of the peak, so the peak is that rate over the share.
std::optional<double> peak_fall_of(const TimingPair& pair) {
  const Timing& before = *pair.before.fastest;
  const Timing& after = *pair.after.fastest;
  const double share_before = before.share_of_limit.value_or(0);
  const double share_after = after.share_of_limit.value_or(0);
  if (!pair.peaks_are_comparable || share_before <= 0 || share_after <= 0) return {};
  // A share that is the same to the last bit was copied, not measured again.
  if (share_before == share_after) return {};
  return std::log(share_after) - std::log(share_before) +
         std::log(after.median_ms / before.median_ms);
}

double repeat_gap_of(const TimedRuns& runs) {
  if (runs.medians_ms.size() < 2) return 0;
  return std::log(runs.medians_ms[1] / runs.medians_ms[0]);
}

double run_range_of(const TimedRuns& runs) {
  return std::log(runs.medians_ms.back() / runs.medians_ms.front());
}

CaseEvidence case_evidence(const TimingPair& pair) {
  const LogSamples before(*pair.before.fastest);
  const LogSamples after(*pair.after.fastest);
  const auto change_at = [&](double share) {
    return after.quantile(share) - before.quantile(share);
  };
  CaseEvidence evidence{
      .median_change = std::log(pair.after.medians_ms.front() / pair.before.medians_ms.front()),
      .spread = std::max(before.interquartile_range(), after.interquartile_range()),
      .repeat_gap = std::max(repeat_gap_of(pair.before), repeat_gap_of(pair.after)),
      .run_range = std::max(run_range_of(pair.before), run_range_of(pair.after)),
      .peak_fall = peak_fall_of(pair)};
  const double direction = evidence.median_change < 0 ? -1 : 1;
  evidence.minimum_lag = std::max(direction * (evidence.median_change - change_at(0)), 0.0);
  evidence.sampling_error =
      before.median_uncertainty(direction) + after.median_uncertainty(-direction);
  if (std::min(before.size(), after.size()) < kFewestSamples)
    evidence.sampling_error = std::max(evidence.sampling_error, kMarginWithFewSamples);
  return evidence;
}

// Measures how much the cases disagree, as the narrowest range that holds a third of their changes.
// It stays small even if the other two thirds really changed, each in its own way.
double scatter_of(std::vector<double> changes) {
  constexpr size_t kFewestCases = 8;
  if (changes.size() < kFewestCases) return 0;
  std::ranges::sort(changes);
  const size_t third = changes.size() / 3;
  double width = INFINITY;
  for (size_t first = 0; first + third < changes.size(); ++first)
    width = std::min(width, changes[first + third] - changes[first]);
  return width;
}

double mean(const std::vector<double>& values) {
  if (values.empty()) return 0;
  return std::reduce(values.begin(), values.end()) / std::ssize(values);
}

double root_mean_square(std::vector<double> values) {
  for (double& value : values) value *= value;
  return std::sqrt(mean(values));
}

MachineEvidence machine_evidence(const std::vector<CaseEvidence>& cases) {
  // With fewer cases than this, one unsteady case would be taken for an unsteady machine.
  constexpr size_t kFewestForTypicalSpread = 3;
  std::vector<double> median_changes, spreads, peak_falls, repeat_gaps;
  for (const CaseEvidence& evidence : cases) {
    median_changes.push_back(evidence.median_change);
    spreads.push_back(evidence.spread);
    repeat_gaps.push_back(evidence.repeat_gap);
    if (evidence.peak_fall) peak_falls.push_back(*evidence.peak_fall);
  }
  MachineEvidence machine{.typical_peak_change = root_mean_square(peak_falls)};
  if (cases.size() >= kFewestForTypicalSpread) machine.typical_spread = median(spreads);
  machine.transient_noise = std::max(kPeakFactor * machine.typical_peak_change,
                                     kScatterFactor * scatter_of(median_changes));
  machine.persistent_noise =
      std::max({kLeastMargin, kPeakFactor * std::abs(mean(peak_falls)), median(repeat_gaps)});
  return machine;
}

// The noise of one run is divided by this to give that of the fastest of a side's runs.
double gain_from_repeats(const TimingPair& pair) {
  return std::sqrt(std::min(pair.before.medians_ms.size(), pair.after.medians_ms.size()));
}

// Repeats reduce a disturbance that leaves no sign only as far as they agree with one another.
double unseen_disturbance(const TimingPair& pair, const CaseEvidence& evidence) {
  if (!pair.lacks_peak) return 0;
  const double in_one_run = pair.uses_several_cores ? kUnseenOnSeveralCores : kUnseenOnOneCore;
  return std::clamp(kRangeFactor * evidence.run_range, in_one_run / gain_from_repeats(pair),
                    in_one_run);
}

// Returns the margin between the sides' fastest runs.
double margin_of(const TimingPair& pair, const CaseEvidence& evidence,
                 const MachineEvidence& machine) {
  const double largest = largest_disturbance(pair);
  const double gain = gain_from_repeats(pair);
  const double inferred = std::min(std::max({std::min(machine.transient_noise, largest) / gain,
                                             machine.persistent_noise, evidence.repeat_gap}),
                                   largest);
  // A change in the peak rate was measured rather than inferred, so it is added in full.
  const double peak_change =
      std::max(machine.typical_peak_change, std::abs(evidence.peak_fall.value_or(0)));
  const double spread =
      std::max(kOwnSpreadFactor * evidence.spread, kTypicalSpreadFactor * machine.typical_spread);
  return std::max({evidence.sampling_error, spread / gain, unseen_disturbance(pair, evidence),
                   inferred + peak_change}) +
         evidence.minimum_lag;
}

// A disturbance only adds time, so the typical run's change counts only as far as the fastest run
// moved with it.
TimeChange time_change_of(const TimingPair& pair, double fastest_change, double margin) {
  const double typical_change =
      std::log(median(pair.after.medians_ms) / median(pair.before.medians_ms));
  const double direction = typical_change < 0 ? -1 : 1;
  const double lag = std::max(direction * (typical_change - fastest_change), 0.0);
  return {.typical = {.ratio = std::exp(typical_change), .margin = std::exp(margin + lag)},
          .fastest = {.ratio = std::exp(fastest_change), .margin = std::exp(margin)}};
}

}  // namespace

std::vector<TimeChange> time_changes(const std::vector<TimingPair>& pairs) {
  if (pairs.empty()) return {};
  std::vector<CaseEvidence> cases;
  cases.reserve(pairs.size());
  for (const TimingPair& pair : pairs) cases.push_back(case_evidence(pair));
  const MachineEvidence machine = machine_evidence(cases);

  std::vector<TimeChange> found;
  found.reserve(pairs.size());
  for (size_t i = 0; i < pairs.size(); ++i) {
    found.push_back(
        time_change_of(pairs[i], cases[i].median_change, margin_of(pairs[i], cases[i], machine)));
  }
  return found;
}

}  // namespace ringbench
