// Decides how `validate` and `sweep` exit, from their results.
#pragma once

#include "tool/problem/errors.hpp"
#include "tool/problem/result.hpp"

namespace ringbench {

// Says what was asked for and has no verdict: every case, or every case of one function.
std::optional<std::string> why_unanswered(const std::vector<Result>& results);

// With --no-skip, this reports any skipped cases as a failure.
ExitCode exit_code_for_skips(int64_t skipped, bool no_skip);

// A case that `failed` counts before a function that crashed or hung, and that before anything
// unanswered, which is refused.
ExitCode exit_code_of_run(const std::vector<Result>& results, bool failed, bool no_skip);

}  // namespace ringbench
