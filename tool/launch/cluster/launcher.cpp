#include "tool/launch/cluster/launcher.hpp"

#include <sys/socket.h>
#include <sys/utsname.h>
#include <unistd.h>

#include <array>
#include <charconv>
#include <filesystem>
#include <fstream>

#include "tool/problem/fail.hpp"

namespace ringbench {
namespace {

std::string variable(const std::string& name) {
  const char* value = std::getenv(name.c_str());
  return value != nullptr ? value : "";
}

int64_t number(const char* name) {
  const std::string word = variable(name);
  const char* end = word.data() + word.size();
  uint32_t value = 0;
  const auto [stop, error] = std::from_chars(word.data(), end, value);
  if (error != std::errc() || stop != end) {
    refuse("the launcher's variable {} is {}, which is not a count", name, quote(word));
  }
  return value;
}

// Each of these returns what its launcher gives to no other running job, or nothing.

// An agent has a log folder with a random name, but each node has its own agent.
std::string torchrun_nonce() {
  if (variable("LOCAL_WORLD_SIZE") != variable("WORLD_SIZE")) return "";
  return std::filesystem::path(variable("TORCHELASTIC_ERROR_FILE")).parent_path().parent_path();
}

// Open MPI makes this random key for every job. Its version 4 has only 16 bits in PMIX_NAMESPACE.
std::string open_mpi_nonce() { return variable("OMPI_MCA_orte_precondition_transports"); }

// No variable of Hydra, MPICH's launcher, names the job. But each host has a proxy at the other end
// of PMI_FD, and every proxy was given the host and port at which mpiexec listens. Asking through
// PMI_FD itself would use up the socket, which a later MPI program in the same script needs.
std::string hydra_nonce() {
  ucred proxy{};
  socklen_t size = sizeof proxy;
  if (variable("PMI_FD").empty()) return "";
  const int socket = static_cast<int>(number("PMI_FD"));
  if (getsockopt(socket, SOL_SOCKET, SO_PEERCRED, &proxy, &size) != 0) return "";
  std::ifstream words(text("/proc/{}/cmdline", proxy.pid));
  for (std::string word; std::getline(words, word, '\0');) {
    if (word == "--control-port" && std::getline(words, word, '\0')) return word;
  }
  return "";
}

std::string slurm_nonce() { return variable("SLURM_JOB_ID"); }
std::string pmi_nonce() { return variable("PMI_JOBID"); }
std::string no_nonce() { return ""; }

// The variables by which a launcher is known, and in which it describes the job.
struct LauncherKind {
  const char* name;
  bool brings_mpi;
  const char* marker;     // No plain shell and no later launcher in the table sets it.
  const char* process;    // It holds this process's number.
  const char* processes;  // It holds their count.
  const char* job;        // These, with spaces between them, name the job, as does its nonce.
  std::string (*nonce)();
};

// The innermost launcher comes first: srun may start those before it, whose processes inherit its
// variables. The last is any other that speaks MPI's start-up protocol.
//
// torchrun's MASTER_ADDR and its count of restarts can differ between the nodes of one job.
constexpr auto kLauncherKinds = std::to_array<LauncherKind>({
    {.name = "torchrun",
     .brings_mpi = false,
     .marker = "TORCHELASTIC_RUN_ID",
     .process = "RANK",
     .processes = "WORLD_SIZE",
     .job = "TORCHELASTIC_RUN_ID MASTER_PORT",
     .nonce = torchrun_nonce},
    {.name = "mpirun",
     .brings_mpi = true,
     .marker = "OMPI_COMM_WORLD_RANK",
     .process = "OMPI_COMM_WORLD_RANK",
     .processes = "OMPI_COMM_WORLD_SIZE",
     .job = "PMIX_NAMESPACE",
     .nonce = open_mpi_nonce},
    {.name = "mpiexec",
     .brings_mpi = true,
     .marker = "MPI_LOCALRANKID",
     .process = "PMI_RANK",
     .processes = "PMI_SIZE",
     .job = "SLURM_JOB_ID",
     .nonce = hydra_nonce},
    {.name = "torchrun",
     .brings_mpi = false,
     .marker = "LOCAL_RANK",
     .process = "RANK",
     .processes = "WORLD_SIZE",
     .job = "MASTER_ADDR MASTER_PORT",
     .nonce = no_nonce},
    {.name = "srun",
     .brings_mpi = false,
     .marker = "SLURM_STEP_ID",
     .process = "SLURM_PROCID",
     .processes = "SLURM_STEP_NUM_TASKS",
     .job = "SLURM_CLUSTER_NAME SLURM_RESTART_COUNT SLURM_STEP_ID",
     .nonce = slurm_nonce},
    {.name = "PMI",
     .brings_mpi = true,
     .marker = "PMI_RANK",
     .process = "PMI_RANK",
     .processes = "PMI_SIZE",
     .job = "SLURM_JOB_ID",
     .nonce = pmi_nonce},
});
constexpr const LauncherKind& kTorchrun = kLauncherKinds[0];
constexpr const LauncherKind& kLikeTorchrun =
    kLauncherKinds[3];  // any script that sets PyTorch's variables
constexpr const LauncherKind& kSlurm = kLauncherKinds[4];

// The shell of salloc has a task's variables, with one of the reserved step numbers.
bool in_salloc_shell() {
  constexpr int64_t kFirstReservedStep = 0xfffffff0;
  return number("SLURM_STEP_ID") >= kFirstReservedStep;
}

// The shell of `srun --pty` has a task's variables too, and a terminal's port. A step started from
// it inherits the port, but its tasks write to a pipe.
bool in_slurm_shell() {
  if (in_salloc_shell()) return true;
  const std::string task = variable("SLURM_TASK_PID");
  std::error_code ignored;
  return !variable("SLURM_PTY_PORT").empty() && number("SLURM_PROCID") == 0 &&
         task != std::to_string(getpid()) &&
         !std::filesystem::is_fifo(text("/proc/{}/fd/1", task), ignored);
}

// A container under Slurm may be given PyTorch's variables as mere copies of Slurm's.
bool copies_slurm() {
  if (variable("SLURM_STEP_ID").empty() || in_salloc_shell()) return false;
  return variable("WORLD_SIZE") == variable("SLURM_NTASKS");
}

// Slurm's name for the node is right only in its own tasks, since mpirun may copy it to others.
std::string host_name(const LauncherKind& kind) {
  std::string node = variable("SLURMD_NODENAME");
  if (&kind == &kSlurm && !node.empty()) return node;
  utsname system{};
  uname(&system);
  return system.nodename;
}

// Without --rdzv-id, torchrun's jobs on several nodes differ only in their master's address. The
// master's own node may have been given one that means just "this host".
std::string master_address() {
  const std::string address = variable("MASTER_ADDR");
  const bool is_this_host = address == "localhost" || address.starts_with("127.") ||
                            address == "0.0.0.0" || address == "::1" || address == "::";
  return variable("TORCHELASTIC_RUN_ID") == "none" && !is_this_host ? address : "";
}

JobName job_of(const LauncherKind& kind) {
  const std::string nonce = kind.nonce();
  std::vector<std::string> values = {nonce, variable(kind.processes)};
  for (const std::string& name : split(kind.job, ' ')) values.push_back(variable(name));
  // One-host torchrun jobs may all have one run id and port, even on hosts that share a folder.
  if (variable("LOCAL_WORLD_SIZE") == variable(kind.processes)) values.push_back(host_name(kind));

  JobName job{.name = text("{}-{:016x}", kind.name, std::hash<std::string>()(join(values))),
              .unique = !nonce.empty(),
              .clash_advice = "give each job a folder of its own with --rendezvous"};
  if (&kind == &kTorchrun) {
    job.master_address = master_address();
    job.clash_advice = "give each job an id of its own with torchrun's --rdzv-id";
  }
  return job;
}

}  // namespace

std::optional<Launcher> find_launcher() {
  for (const LauncherKind& kind : kLauncherKinds) {
    if (variable(kind.marker).empty() || variable(kind.process).empty() ||
        variable(kind.processes).empty()) {
      continue;
    }
    if (&kind == &kLikeTorchrun && copies_slurm()) continue;
    if (&kind == &kSlurm && in_slurm_shell()) return {};
    const int64_t process = number(kind.process);
    const int64_t processes = number(kind.processes);
    if (process >= processes || processes > INT32_MAX) {
      refuse("the launcher's variables disagree: {} is {} and {} is {}", kind.process, process,
             kind.processes, processes);
    }
    if (processes == 1) return {};
    const bool has_pmi = !variable("PMIX_RANK").empty() || !variable("PMI_RANK").empty();
    return Launcher{.name = kind.name,
                    .brings_mpi = kind.brings_mpi,
                    .can_bring_mpi = &kind == &kSlurm && has_pmi,
                    .process = static_cast<int>(process),
                    .processes = static_cast<int>(processes),
                    .job = job_of(kind),
                    .host_name = host_name(kind)};
  }
  return {};
}

}  // namespace ringbench
