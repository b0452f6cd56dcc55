// The `doctor` command.
#include "tool/cli/commands/run_command.hpp"
#include "tool/cli/output.hpp"
#include "tool/doctor/readiness.hpp"
#include "tool/launch/interrupt.hpp"
#include "tool/report/document/terminal.hpp"
#include "tool/report/summaries/summaries.hpp"
#include "tool/transport/shared_region.hpp"

namespace ringbench {
namespace {

bool all_ok(const std::vector<Finding>& findings) {
  return std::ranges::all_of(findings, &Finding::ok);
}

ExitCode doctor(const Invocation& invocation) {
  const Options& options = invocation.options;
  const auto max_length = options.count("max-length", int64_t{1} << 40);
  const auto given_ranks = options.count("ranks", kMaxLocalRanks);
  const Output output(options, OutputKind::results);
  catch_interrupts();

  // What is missing is a finding here, not an error, so the devices are looked for either way.
  PlatformOptions chosen = platform_options_of(options);
  const Platform found = make_platform({.nccl_path = chosen.nccl_path});
  if (!found.on_gpus() && chosen.device == DeviceKind::cuda) chosen.device.reset();
  if (!found.on_gpus() || !found.hosts.gpus.nccl_problem.empty()) chosen.transport.reset();
  const Platform platform = make_platform(chosen, &found);
  const int default_ranks =
      launched_ranks(platform).value_or(std::max(platform.hosts.gpu_count(), 2));
  const int ranks = static_cast<int>(given_ranks.value_or(default_ranks));

  Readiness readiness{.conditions = readiness_conditions(found.hosts.gpus, max_length),
                      .trials = try_links(platform, ranks)};
  const int working_ranks = all_ok(readiness.trials) ? ranks : 1;
  readiness.trials.push_back(try_attention(platform, working_ranks));
  std::optional<Profile> profile;
  if (all_ok(readiness.trials)) readiness.trials.push_back(try_measuring(platform, ranks, profile));
  readiness.ready = platform.on_gpus() && all_ok(readiness.conditions) && all_ok(readiness.trials);
  const Report report{.command = "doctor",
                      .complete = true,
                      .context = run_context(found, invocation.argv),
                      .doctor = readiness,
                      .profile = profile};
  for (const std::string& warning : report.context.warnings) tell("warning", warning);
  output.finish(report, doctor_summary(report));
  return readiness.ready ? ExitCode::success : ExitCode::failed;
}

}  // namespace

const Command kDoctorCommand = {
    .name = "doctor",
    .id = kDoctor,
    .summary = "Say whether this machine is ready for ring attention on GPUs, and measure it",
    .examples =
        "doctor\n"
        "doctor --max-length 128k --timeout 10",
    .run = doctor};

}  // namespace ringbench
