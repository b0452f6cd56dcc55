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
    .summary = "Run algorithms or your function beside the reference, and judge each case",
    .examples =
        "validate\n"
        "validate --causal --striped-ring-attn --world-size 8 --seq-len 31\n"
        "validate --impl mine.py\n"
        "validate --self-test --seq-len 256k\n"
        "validate --inputs qkv.safetensors --algorithm striped --ranks 3 --save out.safetensors",
    .run = validate};

}  // namespace ringbench
