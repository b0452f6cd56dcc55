// Times and margins are natural logarithms in this file, so a difference stands for a ratio.
#include "tool/compare/noise.hpp"

#include <algorithm>
#include <cmath>
#include <numeric>

#include "tool/base/statistics.hpp"

namespace ringbench {
namespace {

// A disturbance moves a median by about this many times as much as each sign of it shows. The
// factors were chosen from repeated sweeps on a shared virtual machine.
constexpr double kPeakFactor = 8;
constexpr double kShapeFactor = 5;
constexpr double kScatterFactor = 5;
constexpr double kRepeatFactor = 2;

const double kLeastMargin = std::log(1.02);
// Fewer samples than this say nothing of their own spread, and get the margin below.
constexpr size_t kFewestSamples = 3;
const double kMarginWithFewSamples = std::log(1.5);

// No disturbance is taken to cost more than a busy neighbour on the same core and one late
// wake-up. Taking turns on a core does cost more, but the peak rate shows that in full.
double largest_disturbance(const TimingPair& pair) {
  constexpr double kNeighbourSlowdown = 1.75;
  constexpr double kWakeUpMs = 0.05;
  const double shorter_ms = std::min(pair.before->median_ms, pair.after->median_ms);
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

// This is what one case's two timings show.
struct CaseEvidence {
  double median_change = 0;
  // This much of the median's change did not show in the fastest sample.
  double minimum_lag = 0;
  // The confidence intervals of the two medians overlap unless the change is larger than this.
  double sampling_error = 0;
  // This is the most that the minimum or a quartile moved, relative to the median.
  double shape_change = 0;
  std::optional<double> peak_fall;  // It is negative if the peak rate rose.
};

// This is what all the cases together show about the machine.
struct MachineEvidence {
  double typical_peak_change = 0;  // It is the root mean square over the cases.
  double transient_noise = 0;      // Repeating the runs reduces this.
  // Repeating them does not reduce this, since the machine may be slower for one whole side.
  double persistent_noise = 0;
  bool has_peaks = false;  // Some case has a peak rate on both sides.
};

// A timing records its own rate as a share of the peak, so the peak is that rate over the share.
std::optional<double> peak_fall_of(const TimingPair& pair) {
  const double share_before = pair.before->share_of_limit.value_or(0);
  const double share_after = pair.after->share_of_limit.value_or(0);
  if (!pair.peaks_are_comparable || share_before <= 0 || share_after <= 0) return {};
  // A share that is the same to the last bit was copied, not measured again.
  if (share_before == share_after) return {};
  return std::log(share_after) - std::log(share_before) +
         std::log(pair.after->median_ms / pair.before->median_ms);
}

CaseEvidence case_evidence(const TimingPair& pair) {
  const LogSamples before(*pair.before);
  const LogSamples after(*pair.after);
  const auto change_at = [&](double share) {
    return after.quantile(share) - before.quantile(share);
  };
  CaseEvidence evidence{.median_change = change_at(0.5), .peak_fall = peak_fall_of(pair)};
  const double direction = evidence.median_change < 0 ? -1 : 1;
  evidence.minimum_lag = std::max(direction * (evidence.median_change - change_at(0)), 0.0);
  evidence.sampling_error =
      before.median_uncertainty(direction) + after.median_uncertainty(-direction);
  if (std::min(before.size(), after.size()) < kFewestSamples)
    evidence.sampling_error = std::max(evidence.sampling_error, kMarginWithFewSamples);
  for (const double share : {0.0, 0.25, 0.75}) {
    evidence.shape_change =
        std::max(evidence.shape_change, std::abs(change_at(share) - evidence.median_change));
  }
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

MachineEvidence machine_evidence(const std::vector<TimingPair>& pairs,
                                 const std::vector<CaseEvidence>& cases) {
  MachineEvidence machine;
  std::vector<double> median_changes, shape_changes, peak_falls, repeat_gaps;
  for (const CaseEvidence& evidence : cases) {
    median_changes.push_back(evidence.median_change);
    shape_changes.push_back(evidence.shape_change);
    if (evidence.peak_fall) peak_falls.push_back(*evidence.peak_fall);
  }
  for (const TimingPair& pair : pairs) {
    repeat_gaps.push_back(std::log(pair.repeat_ratio));
    if (pair.before->share_of_limit && pair.after->share_of_limit) machine.has_peaks = true;
  }
  machine.typical_peak_change = root_mean_square(peak_falls);
  machine.transient_noise =
      std::max({kPeakFactor * machine.typical_peak_change, kShapeFactor * median(shape_changes),
                kScatterFactor * scatter_of(median_changes)});
  machine.persistent_noise = std::max({kLeastMargin, kPeakFactor * std::abs(mean(peak_falls)),
                                       kRepeatFactor * median(repeat_gaps)});
  return machine;
}

double margin_of(const TimingPair& pair, const CaseEvidence& evidence,
                 const MachineEvidence& machine) {
  const double largest = largest_disturbance(pair);
  double in_one_run =
      std::min(std::max(machine.transient_noise, kShapeFactor * evidence.shape_change), largest);
  // If no peak rate was measured at all, a CPU can slow down without any sign.
  if (pair.may_lack_peak && !machine.has_peaks) in_one_run = largest;

  const double in_fastest_run = in_one_run / std::sqrt(pair.runs);
  const double disturbance = std::min(
      std::max({in_fastest_run, machine.persistent_noise, std::log(pair.repeat_ratio)}), largest);
  // A change in the peak rate was measured rather than inferred, so it is added in full.
  const double peak_change =
      std::max(machine.typical_peak_change, std::abs(evidence.peak_fall.value_or(0)));
  return std::max(evidence.sampling_error, disturbance + peak_change) + evidence.minimum_lag;
}

}  // namespace

std::vector<Difference> differences(const std::vector<TimingPair>& pairs) {
  if (pairs.empty()) return {};
  std::vector<CaseEvidence> cases;
  cases.reserve(pairs.size());
  for (const TimingPair& pair : pairs) cases.push_back(case_evidence(pair));
  const MachineEvidence machine = machine_evidence(pairs, cases);

  std::vector<Difference> found;
  found.reserve(pairs.size());
  for (size_t i = 0; i < pairs.size(); ++i) {
    found.push_back({.ratio = std::exp(cases[i].median_change),
                     .margin = std::exp(margin_of(pairs[i], cases[i], machine))});
  }
  return found;
}

}  // namespace ringbench
