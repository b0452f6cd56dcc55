#include "tool/cli/impl_options.hpp"

#include "tool/cli/job_command.hpp"

namespace ringbench {
namespace {

void require_no_flags_of_impl(const SuiteOptions& options) {
  const Options& run = options.run;
  if (run.has("python")) refuse("--python is the interpreter of your function; add --impl");
  if (run.on("no-shrink")) refuse("--no-shrink is for the failures of your function; add --impl");
  if (options.has("allow")) {
    refuse("--allow never loosens ringbench's own algorithms; add --impl, or use ringbench check");
  }
}

std::string interpreter_of(const Options& run) {
  if (const auto given = run.word("python")) return *given;
  const char* variable = std::getenv("RINGBENCH_PYTHON");
  if (variable != nullptr && *variable != '\0') return variable;
  return ImplSettings{}.python;
}

// The flags of the whole run on which a function's outcome may depend.
std::string run_flags_for_impl(const Options& run, const PlatformOptions& platform) {
  std::string flags;
  if (run.has("python")) flags += typed_flag("python", run.view("python"));
  if (platform.device) flags += typed_flag("device", name_of(*platform.device));
  if (run.has("timeout")) flags += typed_flag("timeout", text("{}", platform.timeout_seconds));
  return flags;
}

}  // namespace

void require_flags_to_suit_impl(const SuiteOptions& options) {
  if (!options.has("impl")) {
    require_no_flags_of_impl(options);
    return;
  }
  for (const Options& one : options.cases) {
    if (one.has("impl") && one.has("inject")) {
      refuse(
          "--inject plants a fault in ringbench's own algorithms, so it does not go with --impl; "
          "leave one of them out");
    }
  }
}

std::vector<std::string> notes_on_algorithms_flags(const SuiteOptions& options,
                                                   bool has_algorithms) {
  if (!options.has("impl")) return {};
  std::vector<std::string> notes;
  const auto note = [&](std::string_view flag, std::string_view why) {
    notes.push_back(text("--{} applies only to ringbench's own algorithms; {}", flag, why));
  };
  const auto note_or_refuse = [&](std::string_view flag, std::string_view why) {
    if (!has_algorithms) {
      refuse(
          "--{} applies only to ringbench's own algorithms, and none runs beside --impl; leave it "
          "out, or name some with --algorithm",
          flag);
    }
    note(flag, why);
  };

  const Options& run = options.run;
  constexpr std::string_view kTimedWhole = "a function is timed as a whole";
  if (run.on("breakdown")) note_or_refuse("breakdown", kTimedWhole);
  if (run.has("trace")) note_or_refuse("trace", kTimedWhole);
  if (canonical(run.word("kernel").value_or("auto")) != "auto")
    note_or_refuse("kernel", "a function chooses its own");
  if (run.has("nccl")) note_or_refuse("nccl", "a function uses PyTorch's NCCL");
  const auto transport = run.name<TransportKind>("transport");
  if (transport == TransportKind::shm || transport == TransportKind::mpi)
    note_or_refuse("transport", "a function uses gloo on the CPU and NCCL on GPUs");

  // With --inputs, --layout also says how the file is read.
  if (options.has("layout") && !options.has("inputs"))
    note("layout", "a function's file chooses its own, as in layout = \"bhsd\"");
  if (options.has("ulysses-size")) note("ulysses-size", "a function chooses its own groups");
  return notes;
}

ImplSettings impl_settings_of(const Options& run, const PlatformOptions& platform) {
  return {.python = interpreter_of(run),
          .shrinks = !run.on("no-shrink"),
          .has_given_timeout = run.has("timeout"),
          .command_for = [run_flags = run_flags_for_impl(run, platform)](const Job& job) {
            return validate_command(job) + run_flags;
          }};
}

}  // namespace ringbench
