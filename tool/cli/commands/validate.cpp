// The `validate` command.
#include "tool/cli/commands/run_command.hpp"
#include "tool/problem/result_metrics.hpp"
#include "tool/report/summaries/self_test_summary.hpp"
#include "tool/report/summaries/summaries.hpp"

namespace ringbench {
namespace {

Defaults validate_defaults(DeviceKind device, int units) {
  using enum Pattern;
  // 301 tokens divide by no usual rank count or tile size.
  return {.ranks = {device == DeviceKind::cuda && units > 1 ? units : 4},
          .seq_lens = {301},
          .patterns = {random, peaked, needle, uniform},
          .with_one_rank = true};
}

Defaults self_test_defaults(DeviceKind device, int units) {
  // Small heads and few rows: a fault that shows in these shows in more.
  return {.ranks = {8},
          .seq_lens = {1024},
          .patterns = validate_defaults(device, units).patterns,
          .reference_seconds = 0.05,
          .head_dim = 16,
          .self_test = true};
}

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
  return run_cases(
      {.name = "validate", .defaults = validate_defaults, .summary = validation_summary},
      invocation);
}

}  // namespace

const Command kValidateCommand = {
    .name = "validate",
    .id = kValidate,
    .summary = "Run algorithms beside the naive reference, and give a verdict per case",
    .examples =
        "validate\n"
        "validate --causal --striped-ring-attn --world-size 8 --seq-len 31\n"
        "validate --algorithm tree --seq-len 8192\n"
        "validate --self-test --seq-len 256k\n"
        "validate --inputs qkv.safetensors --algorithm striped --ranks 3 --save out.safetensors",
    .run = validate};

}  // namespace ringbench
