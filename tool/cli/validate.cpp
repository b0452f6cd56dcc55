#include "tool/cli/campaign.hpp"
#include "tool/report/summaries.hpp"

namespace ringbench {
namespace {

Defaults defaults(DeviceKind device, int units) {
  using enum Pattern;
  // 301 tokens divide by no usual rank count or tile size.
  return {.ranks = {device == DeviceKind::cuda && units > 1 ? units : 4},
          .seq_lens = {301},
          .patterns = {random, peaked, needle, uniform}};
}

ExitCode validate(const Invocation& invocation) {
  const auto untimed = [](const Options&) { return std::optional<Effort>(); };
  return run_campaign({"validate", defaults, untimed, nullptr, validation_summary}, invocation);
}

}  // namespace

const Command kValidateCommand = {
    "validate", kValidate, "Run algorithms beside the naive reference, and give a verdict per case",
    "validate\n"
    "validate --causal --striped-ring-attn --world-size 8 --seq-len 31\n"
    "validate --algorithm tree --seq-len 8192\n"
    "validate --inputs qkv.safetensors --algorithm striped --ranks 3 --save out.safetensors",
    validate};

}  // namespace ringbench
