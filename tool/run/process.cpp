#include "tool/run/process.hpp"

#include <fcntl.h>
#include <sys/prctl.h>
#include <sys/socket.h>
#include <sys/wait.h>
#include <unistd.h>

#include <array>
#include <csignal>
#include <cstring>
#include <fstream>

#include "tool/problem/errors.hpp"
#include "tool/run/host.hpp"
#include "tool/run/worker.hpp"

namespace ringbench {
namespace {

std::vector<std::string> environment_of(const Spawn& spawn) {
  std::vector<std::string> entries;
  for (char** entry = environ; *entry != nullptr; ++entry) {
    const std::string name(*entry, std::strcspn(*entry, "="));
    if (!spawn.environment.contains(name)) entries.emplace_back(*entry);
  }
  for (const auto& [name, value] : spawn.environment) {
    if (value) entries.push_back(name + "=" + *value);
  }
  return entries;
}

// Between fork and exec. Affinity is set here because OpenMP reads it before main.
[[noreturn]] void become_worker(pid_t parent, int socket, int region, const cpu_set_t& cpus,
                                char** argv, char** envp) {
  prctl(PR_SET_PDEATHSIG, SIGKILL);
  if (getppid() != parent) _exit(1);  // it died before the line above
  std::signal(SIGINT, SIG_IGN);       // a terminal sends it to all; the coordinator decides
  if (CPU_COUNT(&cpus) > 0) sched_setaffinity(0, sizeof cpus, &cpus);
  if (dup2(socket, kWorkerSocket) >= 0 && dup2(region, kWorkerRegion) >= 0) {
    dup2(STDERR_FILENO, STDOUT_FILENO);  // NCCL logs to standard output, which may be the JSON
    execve("/proc/self/exe", argv, envp);
  }
  _exit(127);
}

}  // namespace

Environment worker_environment(int rank, bool nccl_shares_gpus) {
  Environment changes;
  // OpenMP's spinning would starve the ranks that share a core, and its binding would undo ours.
  for (const char* name :
       {"OMP_PROC_BIND", "OMP_PLACES", "OMP_DYNAMIC", "OMP_THREAD_LIMIT", "GOMP_CPU_AFFINITY",
        "GOMP_SPINCOUNT", "KMP_AFFINITY", "KMP_BLOCKTIME"}) {
    changes[name] = std::nullopt;
  }
  changes["OMP_WAIT_POLICY"] = "passive";
  changes["NCCL_COMM_ID"] = std::nullopt;        // it would override the id that rank 0 makes
  changes["NCCL_COMM_BLOCKING"] = std::nullopt;  // a blocking call could not time out
  if (nccl_shares_gpus) {
    // NCCL takes the ranks for separate machines, and connects them by sockets.
    changes["NCCL_HOSTID"] = text("ringbench-rank-{}", rank);
    changes["NCCL_SOCKET_IFNAME"] = "lo";
    changes["NCCL_IB_DISABLE"] = "1";
  }
  return changes;
}

std::vector<char*> pointers_to(std::vector<std::string>& strings) {
  std::vector<char*> pointers(strings.size() + 1);
  for (size_t i = 0; i < strings.size(); ++i) pointers[i] = strings[i].data();
  return pointers;
}

Process::Process(const Spawn& spawn) {
  std::array<int, 2> ends{};
  if (socketpair(AF_UNIX, SOCK_STREAM | SOCK_CLOEXEC, 0, ends.data()) != 0) {
    fail("cannot start rank {}: {}", spawn.rank, last_system_error());
  }
  link_ = Link(Descriptor(ends[0]));
  // Above the numbers that the worker gives them, since either may now have the other's.
  const Descriptor theirs(fcntl(Descriptor(ends[1]).get(), F_DUPFD_CLOEXEC, kWorkerRegion + 1));
  const Descriptor region(fcntl(spawn.region, F_DUPFD_CLOEXEC, kWorkerRegion + 1));
  if (!theirs || !region) fail("cannot start rank {}: {}", spawn.rank, last_system_error());

  std::vector<std::string> arguments = {"ringbench", kWorkerCommand, std::to_string(spawn.rank),
                                        std::to_string(spawn.ranks)};
  std::vector<std::string> environment = environment_of(spawn);
  std::vector<char*> argv = pointers_to(arguments);
  std::vector<char*> envp = pointers_to(environment);
  const cpu_set_t cpus = cpu_set_of(spawn.cpus);

  const pid_t parent = getpid();
  pid_ = fork();
  if (pid_ == 0) become_worker(parent, theirs.get(), region.get(), cpus, argv.data(), envp.data());
  if (pid_ < 0) fail("cannot start rank {}: {}", spawn.rank, last_system_error());
}

Process::~Process() {
  if (ending_) return;
  kill();
  while (waitpid(pid_, nullptr, 0) < 0 && errno == EINTR) {
  }
}

// SIGKILL, because a stopped process acts on nothing else.
void Process::kill() const {
  if (!ending_) ::kill(pid_, SIGKILL);
}

const std::optional<std::string>& Process::ending() {
  int status = 0;
  if (ending_ || waitpid(pid_, &status, WNOHANG) != pid_) return ending_;
  ending_ = WIFSIGNALED(status) ? text("was killed by signal {} ({})", WTERMSIG(status),
                                       strsignal(WTERMSIG(status)))
                                : text("exited with status {}", WEXITSTATUS(status));
  return ending_;
}

bool Process::is_stopped() const {
  std::string status;
  std::getline(std::ifstream(text("/proc/{}/stat", pid_)), status);
  return status.find(") T ") != std::string::npos || status.find(") t ") != std::string::npos;
}

}  // namespace ringbench
