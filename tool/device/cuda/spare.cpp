#include "tool/device/cuda/spare.hpp"

#include <charconv>
#include <cstdlib>

#include "tool/problem/fail.hpp"

namespace ringbench::cuda {

std::optional<int> chosen_spare(int multiprocessors) {
  const char* variable = std::getenv("RINGBENCH_SPARE_SMS");
  const std::string word = variable != nullptr ? variable : "";
  if (word.empty()) return {};
  int count = 0;
  const char* end = word.data() + word.size();
  const std::from_chars_result parsed = std::from_chars(word.data(), end, count);
  if (parsed.ec != std::errc() || parsed.ptr != end || count < 0 || count >= multiprocessors) {
    refuse(
        "RINGBENCH_SPARE_SMS is {}, and the GPU has {} multiprocessors; give a whole number from 0 "
        "to {}, or unset it",
        quote(word), multiprocessors, multiprocessors - 1);
  }
  return count;
}

}  // namespace ringbench::cuda
