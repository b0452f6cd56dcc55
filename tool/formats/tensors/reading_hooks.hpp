// What reading tensors needs from the process. A tensor is inflated wherever it is first read, so
// main() sets these once, and no caller passes them.
#pragma once

#include <functional>
#include <limits>

namespace ringbench {

// Long work calls this many times a second, from any thread. It may throw.
using Poll = std::function<void()>;

struct ReadingHooks {
  void (*poll)() = [] {};
  double (*free_memory_bytes)() = [] { return std::numeric_limits<double>::infinity(); };
};

inline ReadingHooks reading_hooks;

}  // namespace ringbench
