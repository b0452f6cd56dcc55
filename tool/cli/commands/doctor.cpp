// The `doctor` command.
#include "tool/cli/commands/run_command.hpp"
#include "tool/cli/output.hpp"
#include "tool/doctor/expectations.hpp"
#include "tool/doctor/readiness.hpp"
#include "tool/doctor/slow_sentences.hpp"
#include "tool/formats/configs/hardware_json.hpp"
#include "tool/launch/interrupt.hpp"
#include "tool/report/document/terminal.hpp"
#include "tool/report/summaries/doctor_summary.hpp"
#include "tool/transport/shared_region.hpp"

namespace ringbench {
namespace {

bool all_ok(const std::vector<Finding>& findings) {
  return std::ranges::all_of(findings, &Finding::ok);
}

// A run on the CPU can meet only a CPU's profile. Whoever gives one is not asking about GPUs,
// unless they also give --device cuda.
bool passes(const Readiness& readiness, const Platform& platform, const Options& options) {
  if (!readiness.expect) return readiness.ready;
  const bool needs_gpus =
      platform.on_gpus() || options.name<DeviceKind>("device") == DeviceKind::cuda;
  return readiness.expect->met() && (readiness.ready || !needs_gpus);
}

ExitCode doctor(const Invocation& invocation) {
  const Options& options = invocation.options;
  const auto max_length = options.count("max-length", int64_t{1} << 40);
  const auto given_ranks = options.count("ranks", kMaxLocalRanks);
  std::optional<ExpectedHardware> expected;
  if (const auto name = options.word("expect")) expected = load_expected_hardware(*name);
  const Output output(options, OutputKind::doctor);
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
  std::optional<Measurements> measured;
  if (all_ok(readiness.trials))
    readiness.trials.push_back(try_measuring(platform, ranks, expected, measured));
  readiness.ready = platform.on_gpus() && all_ok(readiness.conditions) && all_ok(readiness.trials);
  std::optional<Profile> profile;
  if (measured) {
    profile = measured->profile;
    readiness.speeds = measured->speeds;
    readiness.outliers =
        describe_slow(readiness.speeds, peer_norms(readiness.speeds, profile->placement));
  }
  if (expected) {
    const bool ranks_were_chosen = given_ranks || launched_ranks(platform);
    readiness.expect =
        compare_with_expected(*expected, profile, readiness.speeds, ranks_were_chosen);
  }
  const Report report{.command = "doctor",
                      .complete = true,
                      .context = run_context(found, invocation.argv),
                      .doctor = readiness,
                      .profile = profile};
  for (const std::string& warning : report.context.warnings) tell("warning", warning);
  output.finish(report, doctor_summary(report));
  return passes(readiness, platform, options) ? ExitCode::success : ExitCode::failed;
}

}  // namespace

const Command kDoctorCommand = {
    .name = "doctor",
    .id = kDoctor,
    .summary = "Say whether this machine is ready for ring attention on GPUs, and measure it",
    .examples =
        "doctor\n"
        "doctor --json good.json\n"
        "doctor --expect good.json",
    .common_flags = "expect ranks device json",
    .run = doctor};

}  // namespace ringbench
