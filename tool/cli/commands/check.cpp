// `ringbench check` judges the tensors in a user's files, and explains a failure.
#include "tool/cases/machine/platform.hpp"
#include "tool/cli/checker.hpp"
#include "tool/cli/commands/commands.hpp"
#include "tool/cli/output.hpp"
#include "tool/launch/interrupt.hpp"
#include "tool/report/summaries/check_summary.hpp"

namespace ringbench {
namespace {

ExitCode check(const Invocation& invocation) {
  if (invocation.positionals.empty())
    refuse("check needs the files to judge: ringbench check FILE...");
  const Output output(invocation.options, OutputKind::results, invocation.positionals);
  catch_interrupts();
  const Platform platform = make_platform({.device = DeviceKind::cpu});
  const Checker checker(invocation.positionals, invocation.options,
                        platform.hosts.coordinator.cores);
  const auto [result, used] = checker.check();
  output.finish({.command = "check",
                 .complete = true,
                 .context = run_context(platform, invocation.argv),
                 .results = {result}},
                check_summary(checker.tensors(), used, result));
  return result.status == Status::pass ? ExitCode::success : ExitCode::failed;
}

}  // namespace

const Command kCheckCommand = {
    .name = "check",
    .id = kCheckFiles,
    .summary = "Judge tensors that another implementation produced, and name the likely bug",
    .arguments = "FILE...",
    .takes_files = true,
    .examples =
        "check tensors.safetensors\n"
        "check dump/layer3\n"
        "check inputs.safetensors results.npz --layout bhsd --mask none\n"
        "check rank*.safetensors --shards zigzag",
    .common_flags = "layout mask window scale shards ranks ignore json",
    .run = check};

}  // namespace ringbench
