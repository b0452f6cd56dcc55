#include "tool/cases/sampler.hpp"

#include <algorithm>
#include <cmath>

#include "tool/base/statistics.hpp"

namespace ringbench {
namespace {

// The median's standard error is about IQR / sqrt(samples).
bool is_steady(const Timing& timing, double seconds) {
  constexpr size_t kFewestSamples = 7;
  constexpr double kShortestSeconds = 0.1;
  constexpr double kPrecision = 0.01;
  return timing.samples_ms.size() >= kFewestSamples && seconds >= kShortestSeconds &&
         timing.iqr_ms / std::sqrt(timing.samples_ms.size()) <= kPrecision * timing.median_ms;
}

}  // namespace

int64_t Sampler::next_batch(double seconds) const {
  const int64_t taken = std::ssize(samples_);
  if (taken == 0) return 1;
  const bool fixed = options_.samples > 0;
  const int64_t most = fixed ? options_.samples : kMostSamples;
  const int64_t wanted = most - taken;
  if (wanted <= 0 || seconds >= options_.max_seconds) return 0;
  if (!fixed && is_steady(timing(), seconds)) return 0;
  // Batches double, but stay short enough for the rules above to be asked in time.
  constexpr double kLongestBatchSeconds = 0.2;
  const double affordable =
      kLongestBatchSeconds * static_cast<double>(taken) / std::max(seconds, 1e-9);
  return std::clamp<int64_t>(std::min<double>(taken, affordable), 1, wanted);
}

Timing Sampler::timing() const {
  return {.samples_ms = samples_,
          .median_ms = median(samples_),
          .min_ms = quantile(samples_, 0),
          .iqr_ms = quantile(samples_, 0.75) - quantile(samples_, 0.25)};
}

bool too_close_to_call(const Timing& first, const Timing& second) {
  return quantile(first.samples_ms, 0.25) <= quantile(second.samples_ms, 0.75) &&
         quantile(second.samples_ms, 0.25) <= quantile(first.samples_ms, 0.75);
}

}  // namespace ringbench
