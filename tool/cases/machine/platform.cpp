#include "tool/cases/machine/platform.hpp"

#include <array>
#include <set>

#include "tool/base/clock.hpp"
#include "tool/launch/cluster/cluster.hpp"
#include "tool/problem/fail.hpp"
#include "tool/problem/version.hpp"

namespace ringbench {
namespace {

// The last chip that the build has machine code for (cmake/compilers.cmake).
constexpr int kNewestCompiledCapability = 90;

// Only these variables are recorded, because the rest of an environment may hold secrets.
constexpr std::array kRecordedVariables = {"CUDA_VISIBLE_DEVICES", "CUDA_DEVICE_MAX_CONNECTIONS",
                                           "CUDA_LAUNCH_BLOCKING", "NCCL_ALGO",
                                           "NCCL_PROTO",           "NCCL_P2P_DISABLE",
                                           "NCCL_P2P_LEVEL",       "NCCL_SHM_DISABLE",
                                           "NCCL_IB_DISABLE",      "NCCL_NVLS_ENABLE",
                                           "NCCL_BUFFSIZE",        "NCCL_MIN_CTAS",
                                           "NCCL_MAX_CTAS",        "NCCL_MIN_NCHANNELS",
                                           "NCCL_MAX_NCHANNELS",   "NCCL_DEBUG",
                                           "RINGBENCH_SPARE_SMS"};

bool names_cpu_kernel(const PlatformOptions& options) {
  return options.kernel != "auto" && !find_gpu_kernel(options.kernel);
}

bool requires_cuda(const PlatformOptions& options) {
  return options.device == DeviceKind::cuda || options.transport == TransportKind::nccl ||
         find_gpu_kernel(options.kernel);
}

void require_consistent_device(const PlatformOptions& options) {
  if (!requires_cuda(options)) return;
  if (options.device == DeviceKind::cpu) {
    if (options.transport == TransportKind::nccl) refuse("--transport nccl needs --device cuda");
    refuse("--kernel {} needs --device cuda", options.kernel);
  }
  if (names_cpu_kernel(options)) {
    std::vector<std::string_view> names;
    for (const GpuKernel& kernel : kGpuKernels) names.insert(names.begin(), kernel.name);
    refuse("--kernel {} is not a CUDA kernel; use auto, {}", quote(options.kernel),
           join(names, ", ", " or "));
  }
}

void require_transport_to_suit_launcher(const PlatformOptions& options) {
  const Cluster* cluster = Cluster::joined();
  if (options.transport == TransportKind::mpi && (cluster == nullptr || !cluster->has_mpi())) {
    refuse("--transport mpi needs several ranks from mpirun or srun --mpi, and no --rendezvous");
  }
  if (options.transport == TransportKind::shm && cluster != nullptr) {
    refuse("--transport shm is for a run that starts its own workers; leave out {}",
           cluster->launcher().name);
  }
}

// The reasons why every timing of the run may mislead.
std::vector<std::string> timing_warnings(const Platform& platform) {
  std::set<std::string> warnings;
  for (const Gpu& gpu : platform.hosts.gpus.usable) {
    if (gpu.capability <= kNewestCompiledCapability) continue;
    warnings.insert(
        text("timings understate the {} (sm_{}): ringbench has no kernels for it, and runs those "
             "written for sm_80",
             gpu.name, gpu.capability));
  }
  const std::optional<KernelTrial>& trial = platform.kernel.trial;
  if (trial && trial->outcome != KernelTrial::Outcome::passed)
    warnings.insert(trial_warning(*trial));
  return {warnings.begin(), warnings.end()};
}

}  // namespace

Platform make_platform(PlatformOptions options, const Platform* earlier) {
  require_consistent_device(options);
  require_transport_to_suit_launcher(options);
  if (names_cpu_kernel(options)) options.device = DeviceKind::cpu;

  const GpuInventory* known_gpus = nullptr;
  std::optional<KernelTrial> known_trial;
  if (earlier != nullptr) {
    known_gpus = &earlier->hosts.gpus;
    known_trial = earlier->kernel.trial;
  }
  Platform platform{.options = options, .hosts = take_inventory(options, known_gpus)};
  const GpuInventory& gpus = platform.hosts.gpus;
  if (gpus.usable.empty()) {
    if (requires_cuda(options)) fail("cannot use CUDA: {}", gpus.problem);
    platform.kernel = choose_cpu_kernel(options);
    return platform;
  }
  if (options.transport == TransportKind::nccl && !gpus.nccl_problem.empty())
    fail("{}", gpus.nccl_problem);
  platform.device = DeviceKind::cuda;
  platform.kernel = choose_gpu_kernel(options, platform.hosts, known_trial);
  return platform;
}

std::optional<int> launched_ranks(const Platform& platform) {
  if (platform.hosts.cluster == nullptr) return {};
  return platform.hosts.ranks.size();
}

void require_intended_device(const Platform& platform) {
  const HostInventory& hosts = platform.hosts;
  if (hosts.cluster == nullptr || platform.options.device || platform.on_gpus()) return;
  // Someone who uses mpirun on one machine that has no GPU is trying ringbench out.
  const Launcher& launcher = hosts.cluster->launcher();
  bool trying_it_out = launcher.brings_mpi && hosts.ranks.host_count(hosts.ranks.size()) == 1;
  for (int rank = 0; rank < hosts.ranks.size(); ++rank)
    trying_it_out &= hosts.ranks[rank].gpus.usable.empty();
  if (trying_it_out) return;
  fail("cannot use CUDA: {}; under {}, the CPU is used only with --device cpu", hosts.gpus.problem,
       launcher.name);
}

std::vector<std::string> platform_notes(const Platform& platform, int most_ranks) {
  const PlatformOptions& options = platform.options;
  const GpuInventory& gpus = platform.hosts.gpus;
  if (!platform.on_gpus()) {
    if (options.device) return {};
    return {"using the CPU, because " + gpus.problem};
  }
  std::vector<std::string> notes = gpus.unusable;
  if (options.threads) notes.emplace_back("--threads is for CPU ranks, and does nothing on GPUs");
  const int gpu_count = platform.hosts.gpu_count();
  most_ranks = std::min(most_ranks, platform.hosts.ranks.size());
  if (!options.transport && !gpus.nccl_problem.empty() && most_ranks > 1 && gpu_count > 1) {
    notes.push_back(gpus.nccl_problem + "; until then, transfers go through host memory");
  }
  if (most_ranks > gpu_count) {
    notes.push_back(text("{} ranks share {}, so their timings say nothing about speed", most_ranks,
                         counted(gpu_count, "GPU")));
  }
  return notes;
}

Context run_context(const Platform& platform, std::vector<std::string> argv) {
  const HostInventory& hosts = platform.hosts;
  Context context{.version = kVersion,
                  .argv = std::move(argv),
                  .date = utc_now(),
                  .cpu = hosts.coordinator.cpu,
                  .cores = hosts.coordinator.cores,
                  .devices = hosts.gpus.usable,
                  .libraries = hosts.gpus.versions,
                  .warnings = timing_warnings(platform)};
  context.libraries["compiler"] = __VERSION__;
  if (const std::optional<KernelTrial>& trial = platform.kernel.trial) {
    context.libraries[text("{}_trial", trial->kernel)] = outcome_text(*trial);
  }
  for (const char* name : kRecordedVariables) {
    if (const char* value = std::getenv(name)) context.environment[name] = value;
  }
  return context;
}

}  // namespace ringbench
