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

// The ranks meet before the command line is checked, so that a mistake in it is reported only once.
// A bad value is therefore passed over here, and rank 0 refuses it after the ranks have met.
Rendezvous rendezvous_of(const Launcher& launcher, const CommandLine& line) {
  const auto given = [&](std::string_view flag, std::string_view name) {
    return canonical(line.value_of(flag).value_or("")) == name;
  };
  // srun can start MPI as well, if it is given --mpi.
  const bool wants_mpi = given("transport", "mpi") || given("device", "cpu");
  const bool has_mpi = launcher.brings_mpi || (launcher.can_bring_mpi && wants_mpi);
  Rendezvous rendezvous{.folder = line.value_of("rendezvous")};
  if (!rendezvous.folder && !has_mpi) rendezvous.folder = ".";
  if (rendezvous.folder && rendezvous.folder->empty()) rendezvous.folder = ".";
  const double seconds = std::strtod(line.value_of("timeout").value_or("").c_str(), nullptr);
  if (seconds >= 0.1) rendezvous.timeout_seconds = seconds;
  return rendezvous;
}

// OpenMP reads its variables before main, so the process starts again if they have to change.
void adopt_environment(const Environment& changes, const std::vector<std::string>& argv) {
  describe_host();  // This undoes OpenMP's binding, which the new process would inherit.
  bool changed = false;
  for (const auto& [name, value] : changes) {
    const char* now = std::getenv(name.c_str());
    if (value) {
      changed |= now == nullptr || *value != now;
      setenv(name.c_str(), value->c_str(), 1);
    } else {
      changed |= now != nullptr;
      unsetenv(name.c_str());
    }
  }
  if (!changed) return;
  std::vector<std::string> words = argv;
  execv(std::filesystem::read_symlink("/proc/self/exe").c_str(), pointers_to(words).data());
  fail("cannot start again with OpenMP's variables set: {}", last_system_error());
}

// A limit may be met anywhere, in any rank or library, and shows only as the system's words for it.
std::string with_remedy(std::string message) {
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
         text("{}{}", prefix, with_remedy(error.what())));
    return error.code();
  } catch (const std::bad_alloc&) {
    tell("error", text("{}out of memory", prefix));
  } catch (const std::exception& error) {
    tell("error", text("{}{}", prefix, with_remedy(error.what())));
  }
  return ExitCode::broken;
}

void run_launched(const Launcher& launcher, const CommandLine& line,
                  const std::function<ExitCode()>& command) {
  // Under mpirun, standard output is a terminal even when the job's goes to a file.
  if (launcher.brings_mpi) setenv("NO_COLOR", "1", 1);

  adopt_environment(worker_environment(launcher.process, line.is_on("nccl-share-gpus")), line.argv);
  // NCCL logs to C's stream, and results go straight to the descriptor. NCCL_DEBUG_FILE=/dev/stderr
  // would part them too, but NCCL opens that file anew and so empties a log.
  stdout = stderr;
  if (launcher.process > 0) dup2(STDERR_FILENO, STDOUT_FILENO);
  catch_interrupts();

  Cluster& cluster =
      Cluster::join(launcher, rendezvous_of(launcher, line), line.argv, serve_requests);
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
