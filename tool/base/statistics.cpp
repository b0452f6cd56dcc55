#include "tool/base/statistics.hpp"

#include <algorithm>
#include <cmath>

namespace ringbench {

double quantile(std::vector<double> samples, double share) {
  std::ranges::sort(samples);
  const double place = share * static_cast<double>(samples.size() - 1);
  return std::lerp(samples[static_cast<size_t>(std::floor(place))],
                   samples[static_cast<size_t>(std::ceil(place))], place - std::floor(place));
}

}  // namespace ringbench
