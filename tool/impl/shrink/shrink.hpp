// Finds the smallest case that fails as a given one does. It cuts features and sizes by turns until
// none can go, or until it has done as much work as it may.
#pragma once

#include "tool/impl/failure_kinds.hpp"
#include "tool/impl/shrink/case_traits.hpp"
#include "tool/impl/shrink/failure_signs.hpp"

namespace ringbench {

// Work is counted in tries, so that the result does not depend on the machine's speed. A try that
// restarts the ranks or waits for a hang counts as several.
struct ShrinkLimits {
  int work = 0;
  double seconds = 0;  // No try is begun after this long.
};

struct Shrunk {
  Result smallest;   // It is diagnosed. It is the given failure if no smaller case fails like it.
  CaseTraits needs;  // Every case that failed on the way had these.
  int work = 0;
};

// A smaller case must show one of the signs in `sought`, and none that `failure` lacks.
Shrunk shrink(const Result& failure, const FailureSigns& sought, const ShrinkLimits& limits,
              const TryJob& try_job);

}  // namespace ringbench
