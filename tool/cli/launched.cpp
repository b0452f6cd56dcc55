#include "tool/cli/launched.hpp"

#include <unistd.h>

#include <cstdio>
#include <filesystem>

#include "tool/cases/worker/worker.hpp"
#include "tool/launch/cluster/cluster.hpp"
#include "tool/launch/interrupt.hpp"
#include "tool/launch/local/process.hpp"
#include "tool/report/document/terminal.hpp"

namespace ringbench {
namespace {

// The ranks meet before the command line is parsed, so that a mistake in it is told only once. The
// few flags that the meeting needs are therefore picked out here, and nothing is refused.
std::optional<std::string> value_of(std::string_view flag, const std::vector<std::string>& argv) {
  for (size_t i = 2; i < argv.size(); ++i) {
    const size_t equals = argv[i].find('=');
    if (canonical(argv[i].substr(0, equals)) != flag) continue;
    if (equals != std::string::npos) return argv[i].substr(equals + 1);
    return i + 1 < argv.size() ? argv[i + 1] : "";
  }
  return {};
}

Rendezvous meeting_of(const Launcher& launcher, const std::vector<std::string>& argv) {
  const auto given = [&](std::string_view flag, std::string_view name) {
    return canonical(value_of(flag, argv).value_or("")) == name;
  };
  // srun can start MPI as well, if it is given --mpi.
  const bool wants_mpi = given("--transport", "mpi") || given("--device", "cpu");
  const bool has_mpi = launcher.brings_mpi || (launcher.can_bring_mpi && wants_mpi);
  Rendezvous meeting{value_of("--rendezvous", argv)};
  if (meeting.folder ? meeting.folder->empty() : !has_mpi) meeting.folder = ".";
  const double seconds = std::strtod(value_of("--timeout", argv).value_or("").c_str(), nullptr);
  if (seconds >= 0.1) meeting.timeout_seconds = seconds;
  return meeting;
}

// OpenMP reads its variables before main, so the process starts again if they have to change.
void adopt_environment(const Environment& changes, const std::vector<std::string>& argv) {
  describe_host();  // undoes OpenMP's binding, which the new process would inherit
  bool changed = false;
  for (const auto& [name, value] : changes) {
    const char* now = std::getenv(name.c_str());
    changed |= now != nullptr ? value != now : value.has_value();
    value ? setenv(name.c_str(), value->c_str(), 1) : unsetenv(name.c_str());
  }
  if (!changed) return;
  std::vector<std::string> words = argv;
  execv(std::filesystem::read_symlink("/proc/self/exe").c_str(), pointers_to(words).data());
  fail("cannot start again with OpenMP's variables set: {}", last_system_error());
}

// A limit may be met anywhere, in any rank or library, and shows only as the system's words for it.
std::string with_cure(std::string message) {
  const auto tells_of = [&](int error) {
    return message.ends_with(std::generic_category().message(error));
  };
  if (tells_of(EMFILE)) message += "; raise `ulimit -n`, or use fewer ranks";
  if (tells_of(EAGAIN)) {
    message += "; threads or their memory ran out, so raise `ulimit -u` or `ulimit -v`";
  }
  return message;
}

}  // namespace

ExitCode exit_code_of(const std::function<ExitCode()>& action, std::string_view prefix) {
  try {
    return action();
  } catch (const Error& error) {
    tell(error.code() == ExitCode::interrupted ? "stopped" : "error",
         text("{}{}", prefix, with_cure(error.what())));
    return error.code();
  } catch (const std::bad_alloc&) {
    tell("error", text("{}out of memory", prefix));
  } catch (const std::exception& error) {
    tell("error", text("{}{}", prefix, with_cure(error.what())));
  }
  return ExitCode::broken;
}

ExitCode run_launched(const Launcher& launcher, const std::vector<std::string>& argv,
                      bool starts_ranks, const std::function<ExitCode()>& command) {
  // Under mpirun, standard output is a terminal even when the job's goes to a file.
  if (launcher.brings_mpi) setenv("NO_COLOR", "1", 1);
  if (!starts_ranks) return launcher.process == 0 ? command() : ExitCode::success;

  const bool share_gpus = value_of("--nccl-share-gpus", argv).has_value();
  adopt_environment(worker_environment(launcher.process, share_gpus), argv);
  // NCCL logs to C's stream, and results go straight to the descriptor. NCCL_DEBUG_FILE=/dev/stderr
  // would part them too, but NCCL opens that file anew and so empties a log.
  stdout = stderr;
  if (launcher.process > 0) dup2(STDERR_FILENO, STDOUT_FILENO);
  if (launcher.process == 0) catch_interrupts();

  Cluster& cluster = Cluster::join(launcher, meeting_of(launcher, argv), argv, serve_requests);
  if (launcher.process > 0) {
    const std::string name = text("rank {} on {}: ", launcher.process, launcher.host_name);
    cluster.leave(exit_code_of([&] { return cluster.serve(); }, name));
  }
  cluster.leave(exit_code_of([&] {
    cluster.await_arrivals();
    return command();
  }));
}

}  // namespace ringbench
