// The `validate` command.
#include "tool/cli/commands/run_command.hpp"
#include "tool/problem/result_metrics.hpp"
#include "tool/report/summaries/self_test_summary.hpp"
#include "tool/report/summaries/summaries.hpp"

namespace ringbench {
namespace {

bool all_caught(const Report& report) {
  return std::ranges::all_of(report.results, has_expected_status);
}

ExitCode validate(const Invocation& invocation) {
  if (invocation.options.on("self-test")) {
    return run_cases({.name = "validate",
                      .defaults = self_test_defaults,
                      .summary = self_test_summary,
                      .succeeded = all_caught},
                     invocation);
  }
  return run_cases({.name = "validate",
                    .defaults = validate_defaults,
                    .summary = validation_summary,
                    .suite_for_impl = "conformance"},
                   invocation);
}

}  // namespace

const Command kValidateCommand = {
    .name = "validate",
    .id = kValidate,
    .summary =
        "Check that your attention function, or a built-in algorithm, is right on many ranks",
    .examples =
        "validate --impl mine.py\n"
        "validate --impl mine.py --ranks 3 --seq-len 6k --backward\n"
        "validate --algorithm all --ranks 2,8 --model llama-3.1-8b\n"
        "validate --self-test",
    .common_flags = "impl algorithm ranks seq-len model backward json",
    .run = validate};

}  // namespace ringbench
