#include "tool/run/site.hpp"

#include <array>
#include <ctime>
#include <numeric>

#include "tool/device/cpu_device.hpp"
#include "tool/problem/version.hpp"

namespace ringbench {
namespace {

constexpr std::string_view kCudaKernel = "mma";

// What a CPU rank takes beside its plan's buffers: code, staging and pipes.
constexpr double kProcessBytes = 24 << 20;

// The variables that are recorded. The rest of an environment may hold secrets.
constexpr std::array kRecordedVariables = {"CUDA_VISIBLE_DEVICES", "CUDA_DEVICE_MAX_CONNECTIONS",
                                           "CUDA_LAUNCH_BLOCKING", "NCCL_ALGO",
                                           "NCCL_PROTO",           "NCCL_P2P_DISABLE",
                                           "NCCL_P2P_LEVEL",       "NCCL_SHM_DISABLE",
                                           "NCCL_IB_DISABLE",      "NCCL_NVLS_ENABLE",
                                           "NCCL_BUFFSIZE",        "NCCL_MIN_CTAS",
                                           "NCCL_MAX_CTAS",        "NCCL_MIN_NCHANNELS",
                                           "NCCL_MAX_NCHANNELS",   "NCCL_DEBUG"};

Survey survey_in_child(const Choices& choices) {
  if (!built_with_cuda()) return {survey_gpus(), "", "this ringbench was built without CUDA"};
  // Starting CUDA on many GPUs can take a long time, and shows no progress.
  Workers child(1, std::max(choices.timeout_seconds, 60.0), [](Spawn&) {});
  return child.ask_for<Survey>(request::Survey{choices.nccl_path}).front();
}

}  // namespace

std::string utc_now() {
  const std::time_t now = std::time(nullptr);
  std::tm parts{};
  std::array<char, 32> date{};
  std::strftime(date.data(), date.size(), "%Y-%m-%dT%H:%M:%SZ", gmtime_r(&now, &parts));
  return date.data();
}

Site::Site(Choices choices, const std::optional<Survey>& known)
    : choices_(std::move(choices)), host_(survey_host()) {
  const bool wants_nccl = choices_.transport == TransportKind::nccl;
  const bool wants_cuda =
      choices_.device == DeviceKind::cuda || wants_nccl || choices_.kernel == kCudaKernel;
  const bool names_cpu_kernel = choices_.kernel != "auto" && choices_.kernel != kCudaKernel;
  if (wants_cuda && choices_.device == DeviceKind::cpu) {
    refuse("{} needs --device cuda", wants_nccl ? "--transport nccl" : "--kernel mma");
  }
  if (wants_cuda && names_cpu_kernel) {
    refuse("--kernel {} is not a CUDA kernel; use auto or {}", quote(choices_.kernel), kCudaKernel);
  }
  if (names_cpu_kernel) choices_.device = DeviceKind::cpu;
  if (choices_.device != DeviceKind::cpu) survey_ = known ? *known : survey_in_child(choices_);
  if (wants_cuda && gpu_count() == 0) fail("cannot use CUDA: {}", survey_.gpus.problem);

  device_ = gpu_count() > 0 ? DeviceKind::cuda : DeviceKind::cpu;
  kernel_ = gpu_count() > 0 ? kCudaKernel : cpu::name_of(instruction_set_named(choices_.kernel));
  if (wants_nccl && !survey_.nccl_problem.empty()) fail("{}", survey_.nccl_problem);
}

std::vector<std::string> Site::remarks(int most_ranks) const {
  if (device_ == DeviceKind::cpu) {
    if (choices_.device) return {};
    return {"using the CPU, because " + survey_.gpus.problem};
  }
  std::vector<std::string> remarks = survey_.gpus.unusable;
  if (!choices_.transport && !survey_.nccl_problem.empty() && most_ranks > 1 && gpu_count() > 1) {
    remarks.push_back(survey_.nccl_problem + "; until then, transfers go through host memory");
  }
  if (most_ranks > gpu_count()) {
    remarks.push_back(text("{} ranks share {}, so their timings say nothing about speed",
                           most_ranks, counted(gpu_count(), "GPU")));
  }
  return remarks;
}

Placement Site::place(int ranks, int most_ranks) const {
  Placement placement{.device = device_, .kernel = kernel_};
  if (device_ == DeviceKind::cpu) {
    placement.threads = choices_.threads.value_or(std::max(1, host_.cores / most_ranks));
    placement.oversubscribed = ranks * placement.threads > host_.cores;
    return placement;
  }
  placement.oversubscribed = ranks > gpu_count();
  const bool nccl_fits = survey_.nccl_problem.empty() && ranks > 1 &&
                         (!placement.oversubscribed || choices_.nccl_share_gpus);
  placement.transport =
      choices_.transport.value_or(nccl_fits ? TransportKind::nccl : TransportKind::shm);
  return placement;
}

std::optional<std::string> Site::obstacle(const Case& c, const Placement& placement) const {
  if (c.ranks > kMaxLocalRanks) {
    return text("--ranks is {}, but one machine runs at most {}", c.ranks, kMaxLocalRanks);
  }
  if (device_ == DeviceKind::cuda && c.dtype == DType::fp32) {
    return "fp32 runs only on the CPU; use --dtype bf16 or fp16, or --device cpu";
  }
  if (placement.transport == TransportKind::nccl && placement.oversubscribed &&
      !choices_.nccl_share_gpus) {
    return text(
        "NCCL needs a GPU for each of {} ranks, and this machine has {}; use --transport shm",
        c.ranks, gpu_count());
  }
  return {};
}

std::optional<std::string> Site::lack_of_memory(const std::vector<double>& bytes_by_rank) const {
  if (device_ == DeviceKind::cpu) {
    const double needed =
        std::accumulate(bytes_by_rank.begin(), bytes_by_rank.end(),
                        kProcessBytes * static_cast<double>(bytes_by_rank.size()));
    if (needed <= host_.free_memory_bytes) return {};
    return text("it needs {} of memory, and {} is free", bytes_text(needed),
                bytes_text(host_.free_memory_bytes));
  }
  for (int slot = 0; slot < gpu_count(); ++slot) {
    const Gpu& gpu = survey_.gpus.usable[slot];
    double needed = 0;
    for (size_t rank = slot; rank < bytes_by_rank.size(); rank += gpu_count())
      needed += bytes_by_rank[rank];
    if (needed <= static_cast<double>(gpu.memory_bytes)) continue;
    return text("it needs {} of GPU memory, and GPU {} ({}) has {}", bytes_text(needed), gpu.index,
                gpu.name, bytes_text(gpu.memory_bytes));
  }
  return {};
}

void Site::configure(Spawn& spawn, const Placement& placement) const {
  // OpenMP's spinning would starve the ranks that share a core, and its binding would undo ours.
  for (const char* name :
       {"OMP_PROC_BIND", "OMP_PLACES", "OMP_DYNAMIC", "OMP_THREAD_LIMIT", "GOMP_CPU_AFFINITY",
        "GOMP_SPINCOUNT", "KMP_AFFINITY", "KMP_BLOCKTIME"}) {
    spawn.environment[name] = std::nullopt;
  }
  spawn.environment["OMP_WAIT_POLICY"] = "passive";
  spawn.environment["NCCL_COMM_ID"] = std::nullopt;  // it would override the id that rank 0 makes
  if (placement.transport == TransportKind::nccl && placement.oversubscribed) {
    // NCCL takes the ranks for separate machines, and connects them by sockets.
    spawn.environment["NCCL_HOSTID"] = text("ringbench-rank-{}", spawn.rank);
    spawn.environment["NCCL_SOCKET_IFNAME"] = "lo";
    spawn.environment["NCCL_IB_DISABLE"] = "1";
  }
  if (device_ == DeviceKind::cpu && !placement.oversubscribed && !host_.cpus.empty()) {
    const auto first = host_.cpus.begin() + spawn.rank * placement.threads;
    spawn.cpus.assign(first, first + placement.threads);
  }
}

std::unique_ptr<Workers> Site::start(int ranks, const Placement& placement,
                                     std::function<void()> tick) const {
  auto workers = std::make_unique<Workers>(
      ranks, choices_.timeout_seconds, [&](Spawn& spawn) { configure(spawn, placement); },
      std::move(tick));
  request::Start start{placement, {}, survey_.nccl_path, choices_.timeout_seconds};
  for (const Gpu& gpu : survey_.gpus.usable) start.gpus.push_back(gpu.index);
  const Reply first = workers->ask(start).front();
  if (const auto* id = std::get_if<nccl::Id>(&first)) workers->ask(request::JoinNccl{*id});
  return workers;
}

Context Site::context(std::vector<std::string> argv) const {
  Context context{.version = kVersion,
                  .argv = std::move(argv),
                  .date = utc_now(),
                  .cpu = host_.cpu,
                  .cores = host_.cores,
                  .devices = survey_.gpus.usable,
                  .libraries = survey_.gpus.versions};
  context.libraries["compiler"] = __VERSION__;
  for (const char* name : kRecordedVariables) {
    if (const char* value = std::getenv(name)) context.environment[name] = value;
  }
  return context;
}

}  // namespace ringbench
