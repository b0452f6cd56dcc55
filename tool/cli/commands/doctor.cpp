#include "tool/cli/commands/run_command.hpp"
#include "tool/cli/output.hpp"
#include "tool/doctor/readiness.hpp"
#include "tool/launch/interrupt.hpp"
#include "tool/report/document/terminal.hpp"
#include "tool/report/summaries/summaries.hpp"

namespace ringbench {
namespace {

bool all_ok(const std::vector<Finding>& findings) {
  return std::ranges::all_of(findings, &Finding::ok);
}

ExitCode doctor(const Invocation& invocation) {
  const Options& options = invocation.options;
  const auto max_length = options.count("max-length", int64_t{1} << 40);
  const auto given_ranks = options.count("ranks", kMaxLocalRanks);
  const Output output(options.word("json"));
  catch_interrupts();

  // What is missing is a finding here, not an error, so the devices are looked for either way.
  Choices choices = choices_of(options);
  const Site found({.nccl_path = choices.nccl_path});
  if (found.gpu_count() == 0 && choices.device == DeviceKind::cuda) choices.device.reset();
  if (found.gpu_count() == 0 || !found.survey().nccl_problem.empty()) choices.transport.reset();
  const Site site(choices, found.survey());
  const int ranks = static_cast<int>(
      given_ranks.value_or(site.launched_ranks().value_or(std::max(site.gpu_count(), 2))));

  Readiness diagnosis{false, readiness_conditions(found.survey(), max_length),
                      try_links(site, ranks)};
  diagnosis.trials.push_back(try_attention(site, all_ok(diagnosis.trials) ? ranks : 1));
  std::optional<Profile> profile;
  if (all_ok(diagnosis.trials)) diagnosis.trials.push_back(try_measuring(site, ranks, profile));
  diagnosis.ready =
      site.device() == DeviceKind::cuda && all_ok(diagnosis.conditions) && all_ok(diagnosis.trials);
  const Report report{"doctor", true, found.context(invocation.argv), {}, {}, diagnosis, profile};
  for (const std::string& warning : report.context.warnings) tell("warning", warning);
  output.finish(report, doctor_summary(report));
  return diagnosis.ready ? ExitCode::success : ExitCode::failed;
}

}  // namespace

const Command kDoctorCommand = {
    "doctor", kDoctor,
    "Say whether this machine is ready for ring attention on GPUs, and measure it",
    "doctor\n"
    "doctor --max-length 128k --timeout 10",
    doctor};

}  // namespace ringbench
