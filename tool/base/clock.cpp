#include "tool/base/clock.hpp"

#include <array>
#include <ctime>

namespace ringbench {

std::string utc_now() {
  const std::time_t now = std::time(nullptr);
  std::tm parts{};
  std::array<char, 32> date{};
  std::strftime(date.data(), date.size(), "%Y-%m-%dT%H:%M:%SZ", gmtime_r(&now, &parts));
  return date.data();
}

}  // namespace ringbench
