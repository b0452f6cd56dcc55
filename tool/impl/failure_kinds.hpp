// Sorts a function's failures into kinds, so that each cause is shown once, with the smallest case
// that still has it.
#pragma once

#include <span>

#include "tool/impl/impl_settings.hpp"
#include "tool/problem/result.hpp"

namespace ringbench {

enum class Diagnose { no, yes };

// Runs one job of the function, untimed. Any job may be given: one that is invalid, or that cannot
// run here, comes back as unsupported.
using TryJob = std::function<Result(const Job&, Diagnose)>;

// `results` are those of one function, in the order in which they are shown. This sets the `kind`
// of each failure and, if the settings ask for it, the `smallest` of the first of each kind.
void sort_failures(std::span<Result> results, const ImplSettings& settings, const TryJob& try_job);

}  // namespace ringbench
