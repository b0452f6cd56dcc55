// Times are natural logarithms here, so a difference is a ratio.
#include "tool/compare/noise.hpp"

#include <algorithm>
#include <cmath>
#include <numeric>

#include "tool/base/statistics.hpp"

namespace ringbench {
namespace {

// Each sign of disturbance understates its effect on a median by about this much. They come from
// repeated sweeps on a shared virtual machine.
constexpr double kLimitGain = 8;
constexpr double kShapeGain = 5;
constexpr double kScatterGain = 5;
constexpr double kRepeatGain = 2;

const double kLeastMargin = std::log(1.02);
const double kUnsampledMargin = std::log(1.5);  // with under three samples

// What a neighbour on the same core can cost, and a late wake-up. Taking turns on a core costs
// more, but the limit shows that in full.
double most_disturbance(const TimingPair& pair) {
  constexpr double kNeighbour = 1.75;
  constexpr double kWakeUpMs = 0.05;
  return std::log(kNeighbour + kWakeUpMs / std::min(pair.before->median_ms, pair.after->median_ms));
}

class Samples {
 public:
  explicit Samples(const Timing& timing) : logs_(timing.samples_ms) {
    for (double& sample : logs_) sample = std::log(sample);
    std::ranges::sort(logs_);
  }

  size_t size() const { return logs_.size(); }

  double quantile(double share) const {
    const double place = std::clamp(share, 0.0, 1.0) * static_cast<double>(logs_.size() - 1);
    return std::lerp(logs_[static_cast<size_t>(std::floor(place))],
                     logs_[static_cast<size_t>(std::ceil(place))], place - std::floor(place));
  }

  // From the median to one end (+1 or -1) of its 95% interval, whatever the distribution.
  // Neighbouring samples are not independent, so more than 64 count as 64.
  double uncertainty(double end) const {
    const double reach = 1 / std::sqrt(std::min<size_t>(logs_.size(), 64));
    return std::abs(quantile(0.5 + end * reach) - quantile(0.5));
  }

 private:
  std::vector<double> logs_;
};

// What one pair says.
struct Signs {
  double change = 0;            // of the median
  double lag = 0;               // the part of that which the fastest sample did not follow
  double sampling = 0;          // the least change at which the medians' intervals part
  double shape = 0;             // the most that the minimum or a quartile moved beside the median
  std::optional<double> limit;  // how far the machine's measured limit fell
};

// The limit is the rate over its share. A share that is the same to the last bit was copied rather
// than measured again.
std::optional<double> limit_drift(const TimingPair& pair) {
  const double before = pair.before->share_of_limit.value_or(0);
  const double after = pair.after->share_of_limit.value_or(0);
  if (!pair.same_limit || before <= 0 || after <= 0 || before == after) return {};
  return std::log(after) - std::log(before) +
         std::log(pair.after->median_ms / pair.before->median_ms);
}

Signs signs_of(const TimingPair& pair) {
  const Samples before(*pair.before);
  const Samples after(*pair.after);
  const auto moved = [&](double share) { return after.quantile(share) - before.quantile(share); };
  Signs signs{.change = moved(0.5), .limit = limit_drift(pair)};
  const double way = signs.change < 0 ? -1 : 1;
  signs.lag = std::max(way * (signs.change - moved(0)), 0.0);
  signs.sampling = before.uncertainty(way) + after.uncertainty(-way);
  if (std::min(before.size(), after.size()) < 3)
    signs.sampling = std::max(signs.sampling, kUnsampledMargin);
  for (const double share : {0.0, 0.25, 0.75})
    signs.shape = std::max(signs.shape, std::abs(moved(share) - signs.change));
  return signs;
}

// The width of the third of the changes that agree best, which the rest having really moved, in
// whatever way, leaves alone. Too few cases say nothing.
double scatter_of(std::vector<double> changes) {
  if (changes.size() < 8) return 0;
  std::ranges::sort(changes);
  const size_t span = changes.size() / 3;
  double width = INFINITY;
  for (size_t first = 0; first + span < changes.size(); ++first)
    width = std::min(width, changes[first + span] - changes[first]);
  return width;
}

double mean(const std::vector<double>& values) {
  return values.empty() ? 0 : std::reduce(values.begin(), values.end()) / std::ssize(values);
}

double root_mean_square(std::vector<double> values) {
  for (double& value : values) value *= value;
  return std::sqrt(mean(values));
}

}  // namespace

std::vector<Difference> differences(const std::vector<TimingPair>& pairs) {
  if (pairs.empty()) return {};
  std::vector<Signs> all;
  std::vector<double> changes, shapes, limits, repeats;
  for (const TimingPair& pair : pairs) {
    const Signs& signs = all.emplace_back(signs_of(pair));
    changes.push_back(signs.change);
    shapes.push_back(signs.shape);
    repeats.push_back(std::log(pair.repeat_ratio));
    if (signs.limit) limits.push_back(*signs.limit);
  }
  const double drift = root_mean_square(limits);
  // Repeating the runs thins out chance, but not a machine that was slower for one whole side.
  const double chance = std::max(
      {kLimitGain * drift, kShapeGain * median(shapes), kScatterGain * scatter_of(changes)});
  const double lasting =
      std::max({kLeastMargin, kLimitGain * std::abs(mean(limits)), kRepeatGain * median(repeats)});
  // With no limit at all, a CPU can slow down without a sign.
  const bool watched = std::ranges::any_of(pairs, [](const TimingPair& pair) {
    return pair.before->share_of_limit && pair.after->share_of_limit;
  });
  std::vector<Difference> found;
  for (size_t i = 0; i < all.size(); ++i) {
    const Signs& s = all[i];
    const double most = most_disturbance(pairs[i]);
    const double once = pairs[i].unwatched && !watched
                            ? most
                            : std::min(std::max(chance, kShapeGain * s.shape), most);
    const double disturbance =
        std::min(std::max({once / std::sqrt(pairs[i].runs), lasting, repeats[i]}), most);
    const double machine = std::max(drift, std::abs(s.limit.value_or(0)));
    const double margin = std::max(s.sampling, disturbance + machine) + s.lag;
    found.push_back({std::exp(s.change), std::exp(margin)});
  }
  return found;
}

}  // namespace ringbench
