#include "tool/launch/local/process.hpp"

#include <fcntl.h>
#include <spawn.h>
#include <sys/socket.h>
#include <sys/wait.h>
#include <unistd.h>

#include <array>
#include <csignal>
#include <cstring>
#include <fstream>
#include <system_error>

#include "tool/launch/host.hpp"
#include "tool/launch/local/child.hpp"
#include "tool/problem/fail.hpp"

namespace ringbench {
namespace {

std::vector<std::string> environment_with(const Environment& changes) {
  std::vector<std::string> entries;
  for (char** entry = environ; *entry != nullptr; ++entry) {
    const std::string name(*entry, std::strcspn(*entry, "="));
    if (!changes.contains(name)) entries.emplace_back(*entry);
  }
  for (const auto& [name, value] : changes) {
    if (value) entries.push_back(name + "=" + *value);
  }
  return entries;
}

// Pins the calling thread for as long as it lives, so that a child starts out pinned. The child
// could not pin itself in time, because OpenMP reads its affinity before main.
class Pinning {
 public:
  explicit Pinning(const std::vector<int>& cpus) {
    sched_getaffinity(0, sizeof before_, &before_);
    const cpu_set_t wanted = cpu_set_of(cpus);
    if (!cpus.empty()) sched_setaffinity(0, sizeof wanted, &wanted);
  }
  Pinning(const Pinning&) = delete;
  Pinning& operator=(const Pinning&) = delete;
  ~Pinning() { sched_setaffinity(0, sizeof before_, &before_); }

 private:
  cpu_set_t before_{};
};

// This does not fork, because some network libraries abort on a fork once MPI has started.
pid_t start_worker(int rank, int ranks, const ChildOptions& options, int socket, int region) {
  std::vector<std::string> arguments = {"ringbench", kWorkerCommand, std::to_string(rank),
                                        std::to_string(ranks)};
  std::vector<std::string> environment = environment_with(options.environment);

  posix_spawn_file_actions_t files;
  posix_spawn_file_actions_init(&files);
  posix_spawn_file_actions_adddup2(&files, socket, kWorkerSocket);
  posix_spawn_file_actions_adddup2(&files, region, kWorkerRegion);
  // NCCL logs to standard output, which may be the JSON.
  posix_spawn_file_actions_adddup2(&files, STDERR_FILENO, STDOUT_FILENO);

  // A terminal sends Ctrl-C to all the processes, and it is for the coordinator to act on it.
  sigset_t blocked;
  sigemptyset(&blocked);
  sigaddset(&blocked, SIGINT);
  posix_spawnattr_t attributes;
  posix_spawnattr_init(&attributes);
  posix_spawnattr_setsigmask(&attributes, &blocked);
  posix_spawnattr_setflags(&attributes, POSIX_SPAWN_SETSIGMASK);

  const Pinning pinning(options.cpus);
  pid_t pid = -1;
  const int error = posix_spawn(&pid, "/proc/self/exe", &files, &attributes,
                                pointers_to(arguments).data(), pointers_to(environment).data());
  posix_spawnattr_destroy(&attributes);
  posix_spawn_file_actions_destroy(&files);
  if (error != 0) {
    fail("cannot start rank {}: {}", rank, std::generic_category().message(error));
  }
  return pid;
}

}  // namespace

// NCCL takes the ranks for separate machines, and connects them by sockets.
std::map<std::string, std::string> variables_to_share_gpus(int rank) {
  return {{"NCCL_HOSTID", text("ringbench-rank-{}", rank)},
          {"NCCL_SOCKET_IFNAME", "lo"},
          {"NCCL_IB_DISABLE", "1"}};
}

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
  changes["NCCL_COMM_BLOCKING"] = std::nullopt;  // the communicators must stay blocking
  if (nccl_shares_gpus) {
    for (const auto& [name, value] : variables_to_share_gpus(rank)) changes[name] = value;
  }
  return changes;
}

std::vector<char*> pointers_to(std::vector<std::string>& strings) {
  std::vector<char*> pointers(strings.size() + 1);
  for (size_t i = 0; i < strings.size(); ++i) pointers[i] = strings[i].data();
  return pointers;
}

Process::Process(int rank, const SharedRegion& region, const ChildOptions& options) {
  std::array<int, 2> ends{};
  if (socketpair(AF_UNIX, SOCK_STREAM | SOCK_CLOEXEC, 0, ends.data()) != 0) {
    fail("cannot start rank {}: {}", rank, last_system_error());
  }
  socket_ = MessageSocket(Descriptor(ends[0]));
  // Both are moved above the numbers that the child gives them, since either may now have the
  // other's number.
  const Descriptor theirs(fcntl(Descriptor(ends[1]).get(), F_DUPFD_CLOEXEC, kWorkerRegion + 1));
  const Descriptor memory(fcntl(region.descriptor(), F_DUPFD_CLOEXEC, kWorkerRegion + 1));
  if (!theirs || !memory) fail("cannot start rank {}: {}", rank, last_system_error());
  pid_ = start_worker(rank, region.ranks(), options, theirs.get(), memory.get());
}

Process::~Process() {
  if (ending_) return;
  kill();
  while (waitpid(pid_, nullptr, 0) < 0 && errno == EINTR) {
  }
}

// It sends SIGKILL, because a stopped process acts on nothing else.
void Process::kill() const {
  if (!ending_) ::kill(pid_, SIGKILL);
}

const std::optional<std::string>& Process::ending() {
  int status = 0;
  if (ending_ || waitpid(pid_, &status, WNOHANG) != pid_) return ending_;
  if (WIFSIGNALED(status)) {
    ending_ = text("was killed by signal {} ({})", WTERMSIG(status), strsignal(WTERMSIG(status)));
  } else {
    ending_ = text("exited with status {}", WEXITSTATUS(status));
  }
  return ending_;
}

bool Process::is_stopped() const {
  std::string status;
  std::getline(std::ifstream(text("/proc/{}/stat", pid_)), status);
  return status.find(") T ") != std::string::npos || status.find(") t ") != std::string::npos;
}

}  // namespace ringbench
