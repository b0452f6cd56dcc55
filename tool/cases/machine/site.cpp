#include "tool/cases/machine/site.hpp"

#include <array>
#include <ctime>
#include <set>

#include "tool/base/clock.hpp"
#include "tool/cases/allocating.hpp"
#include "tool/cases/machine/gpu_kernel.hpp"
#include "tool/device/cpu_device.hpp"
#include "tool/launch/cluster/cluster.hpp"
#include "tool/launch/local/local_group.hpp"
#include "tool/problem/version.hpp"

namespace ringbench {
namespace {

// Where a survey, and so a run's context, keeps what came of trying the wgmma kernel.
constexpr const char* kWgmmaTrial = "wgmma_trial";
constexpr const char* kPassed = "passed";
constexpr std::string_view kFailed = "failed: ";     // followed by the cause
constexpr std::string_view kNotMade = "not made: ";  // likewise

// The last chip that the build has machine code for (cmake/compilers.cmake).
constexpr int kNewestCompiledCapability = 90;

std::string trial_verdict(const Gpu& gpu, double timeout_seconds) {
  try {
    const auto problem = try_wgmma(gpu, timeout_seconds);
    return problem ? text("{}{}", kFailed, *problem) : kPassed;
  } catch (const OutOfMemory& shortage) {
    return text("{}{}", kNotMade, shortage.what());
  }
}

std::string trial_warning(const std::string& verdict) {
  if (verdict.starts_with(kNotMade)) {
    return text(
        "there was no room to try the wgmma kernel ({}). Using the slower mma kernel, so timings "
        "understate this GPU. Free some memory, or give --kernel wgmma",
        verdict.substr(kNotMade.size()));
  }
  return text(
      "THE WGMMA KERNEL FAILED ITS TRIAL ({}). Using the slower mma kernel, so timings understate "
      "this GPU. To look into it, run validate --kernel wgmma --backward",
      verdict.substr(kFailed.size()));
}

// The variables that are recorded. The rest of an environment may hold secrets.
constexpr std::array kRecordedVariables = {"CUDA_VISIBLE_DEVICES", "CUDA_DEVICE_MAX_CONNECTIONS",
                                           "CUDA_LAUNCH_BLOCKING", "NCCL_ALGO",
                                           "NCCL_PROTO",           "NCCL_P2P_DISABLE",
                                           "NCCL_P2P_LEVEL",       "NCCL_SHM_DISABLE",
                                           "NCCL_IB_DISABLE",      "NCCL_NVLS_ENABLE",
                                           "NCCL_BUFFSIZE",        "NCCL_MIN_CTAS",
                                           "NCCL_MAX_CTAS",        "NCCL_MIN_NCHANNELS",
                                           "NCCL_MAX_NCHANNELS",   "NCCL_DEBUG",
                                           "RINGBENCH_SPARE_SMS"};

bool names_cuda_kernel(const Choices& choices) {
  return choices.kernel == kMmaKernel || choices.kernel == kWgmmaKernel;
}

bool wants_cuda(const Choices& choices) {
  return choices.device == DeviceKind::cuda || choices.transport == TransportKind::nccl ||
         names_cuda_kernel(choices);
}

// Refuses choices that contradict each other or the way that the run was started.
Choices vetted(Choices choices) {
  const bool wants_nccl = choices.transport == TransportKind::nccl;
  const bool names_cpu_kernel = choices.kernel != "auto" && !names_cuda_kernel(choices);
  if (wants_cuda(choices) && choices.device == DeviceKind::cpu) {
    refuse("{} needs --device cuda",
           wants_nccl ? "--transport nccl" : "--kernel " + choices.kernel);
  }
  if (wants_cuda(choices) && names_cpu_kernel) {
    refuse("--kernel {} is not a CUDA kernel; use auto, {} or {}", quote(choices.kernel),
           kMmaKernel, kWgmmaKernel);
  }
  const Cluster* cluster = Cluster::joined();
  if (choices.transport == TransportKind::mpi && (cluster == nullptr || !cluster->has_mpi())) {
    refuse("--transport mpi needs several ranks from mpirun or srun --mpi, and no --rendezvous");
  }
  if (choices.transport == TransportKind::shm && cluster != nullptr) {
    refuse("--transport shm is for a run that starts its own workers; leave out {}",
           cluster->launcher().name);
  }
  if (names_cpu_kernel) choices.device = DeviceKind::cpu;
  return choices;
}

}  // namespace

Site::Site(Choices choices, const std::optional<Survey>& known)
    : choices_(vetted(std::move(choices))),
      host_(survey_host()),
      cluster_(Cluster::joined()),
      roster_(find_seats(known)),
      survey_(roster_.survey()) {
  if (wants_cuda(choices_) && gpu_count() == 0) fail("cannot use CUDA: {}", survey_.gpus.problem);
  device_ = gpu_count() > 0 ? DeviceKind::cuda : DeviceKind::cpu;
  if (choices_.transport == TransportKind::nccl && !survey_.nccl_problem.empty())
    fail("{}", survey_.nccl_problem);
  if (device_ == DeviceKind::cpu) {
    kernel_ = cpu::name_of(instruction_set_named(choices_.kernel));
    return;
  }
  wgmma_ = choose_wgmma(known);
  kernel_ = wgmma_ == cuda::WgmmaUse::never ? kMmaKernel : kWgmmaKernel;
}

cuda::WgmmaUse Site::choose_wgmma(const std::optional<Survey>& known) {
  using enum cuda::WgmmaUse;
  if (choices_.kernel == kMmaKernel) return never;
  for (const Gpu& gpu : survey_.gpus.usable) {
    if (gpu.capability == 90) continue;
    if (choices_.kernel != kWgmmaKernel) return never;
    refuse("--kernel wgmma needs sm_90 (H100, H200), and GPU {} ({}) is sm_{}; use auto or mma",
           gpu.index, gpu.name, gpu.capability);
  }
  if (choices_.kernel == kWgmmaKernel) return always;

  std::string& verdict = survey_.gpus.versions[kWgmmaTrial];
  if (known && known->gpus.versions.contains(kWgmmaTrial)) {
    verdict = known->gpus.versions.at(kWgmmaTrial);
  } else {
    verdict = trial_verdict(roster_.gpu(0), choices_.timeout_seconds);
  }
  return verdict == kPassed ? when_best : never;
}

RankMap Site::find_seats(const std::optional<Survey>& known) const {
  const double seconds = choices_.timeout_seconds;
  const auto surveys = [&](std::unique_ptr<WorkerGroup> group) {
    return Workers(std::move(group), seconds).ask_for<Survey>(request::Survey{choices_.nccl_path});
  };
  const bool looks = choices_.device != DeviceKind::cpu;
  if (cluster_ != nullptr) {
    RankMap unsurveyed(cluster_->seats());
    if (!looks) return unsurveyed;
    std::vector<RankSlot> seats = cluster_->seats();
    const std::vector<std::vector<int>> unpinned(seats.size());
    const std::vector<Survey> found = surveys(cluster_->hub().form(unsurveyed, unpinned, seconds));
    for (int rank = 0; rank < unsurveyed.size(); ++rank) {
      seats[unsurveyed[rank].process].survey = found[rank];
    }
    return RankMap(std::move(seats));
  }
  Survey survey;
  if (looks && !built_with_cuda()) {
    survey = {survey_gpus(), "", "this ringbench was built without CUDA"};
  } else if (looks) {
    survey = known ? *known : surveys(start_children(1, seconds, [](Spawn&) {})).front();
  }
  std::vector<RankSlot> seats(kMaxLocalRanks);
  for (int rank = 0; rank < kMaxLocalRanks; ++rank) seats[rank] = {rank, "", host_, survey};
  return RankMap(std::move(seats));
}

std::optional<int> Site::launched_ranks() const {
  if (cluster_ == nullptr) return {};
  return roster_.size();
}

// mpirun on one machine that has no GPU is someone trying it out.
void Site::require_intended_device() const {
  if (cluster_ == nullptr || choices_.device || device_ == DeviceKind::cuda) return;
  bool trying_it_out = cluster_->launcher().brings_mpi && roster_.hosts(roster_.size()) == 1;
  for (int rank = 0; rank < roster_.size(); ++rank) {
    trying_it_out &= roster_[rank].survey.gpus.usable.empty();
  }
  if (trying_it_out) return;
  fail("cannot use CUDA: {}; under {}, the CPU is used only with --device cpu",
       survey_.gpus.problem, cluster_->launcher().name);
}

bool Site::suits_nccl(int ranks) const {
  return device_ == DeviceKind::cuda && ranks > 1 &&
         (!roster_.shares_gpus(ranks) || choices_.nccl_share_gpus);
}

void Site::require_given_nccl(int ranks) const {
  if (choices_.nccl_path.empty() || survey_.nccl_problem.empty() || choices_.transport) return;
  if (suits_nccl(ranks)) fail("{}", survey_.nccl_problem);
}

std::vector<std::string> Site::remarks(int most_ranks) const {
  if (device_ == DeviceKind::cpu) {
    if (choices_.device) return {};
    return {"using the CPU, because " + survey_.gpus.problem};
  }
  std::vector<std::string> remarks = survey_.gpus.unusable;
  if (choices_.threads)
    remarks.emplace_back("--threads is for CPU ranks, and does nothing on GPUs");
  most_ranks = std::min(most_ranks, roster_.size());
  if (!choices_.transport && !survey_.nccl_problem.empty() && most_ranks > 1 && gpu_count() > 1) {
    remarks.push_back(survey_.nccl_problem + "; until then, transfers go through host memory");
  }
  if (most_ranks > gpu_count()) {
    remarks.push_back(text("{} ranks share {}, so their timings say nothing about speed",
                           most_ranks, counted(gpu_count(), "GPU")));
  }
  return remarks;
}

std::vector<std::string> Site::warnings() const {
  std::set<std::string> warnings;
  for (const Gpu& gpu : survey_.gpus.usable) {
    if (gpu.capability <= kNewestCompiledCapability) continue;
    warnings.insert(
        text("timings understate the {} (sm_{}): ringbench has no kernels for it, and runs those "
             "written for sm_80",
             gpu.name, gpu.capability));
  }
  const auto trial = survey_.gpus.versions.find(kWgmmaTrial);
  if (trial != survey_.gpus.versions.end() && trial->second != kPassed) {
    warnings.insert(trial_warning(trial->second));
  }
  return {warnings.begin(), warnings.end()};
}

TransportKind Site::host_transport() const {
  return cluster_ != nullptr && cluster_->has_mpi() ? TransportKind::mpi : TransportKind::shm;
}

Placement Site::place(int ranks, int most_ranks) const {
  Placement placement{.device = device_,
                      .transport = host_transport(),
                      .kernel = kernel_,
                      .hosts = roster_.hosts(ranks)};
  if (device_ == DeviceKind::cpu) {
    placement.threads = choices_.threads.value_or(std::max(1, roster_.threads_for(most_ranks)));
    placement.oversubscribed = placement.threads > roster_.threads_for(ranks);
    return placement;
  }
  placement.oversubscribed = roster_.shares_gpus(ranks);
  const bool nccl_fits = survey_.nccl_problem.empty() && suits_nccl(ranks);
  placement.transport =
      choices_.transport.value_or(nccl_fits ? TransportKind::nccl : host_transport());
  return placement;
}

std::optional<std::string> Site::why_unsupported(int ranks, const Placement& placement) const {
  const bool launched = cluster_ != nullptr;
  if (ranks > roster_.size()) {
    return text("--ranks is {}, but {} {}", ranks,
                launched ? cluster_->launcher().name + " started" : "one machine runs at most",
                roster_.size());
  }
  const bool needs_nccl =
      placement.transport == TransportKind::nccl || (launched && !cluster_->has_mpi() && ranks > 1);
  if (!needs_nccl) return {};
  if (device_ == DeviceKind::cpu) {
    return "CPU ranks reach each other through MPI; start them with mpirun or srun --mpi=pmix, "
           "without --rendezvous";
  }
  if (placement.oversubscribed && !choices_.nccl_share_gpus) {
    return text("NCCL needs a GPU for each of {} ranks, and {} {}; {}", ranks,
                launched ? "the job has" : "this machine has", gpu_count(),
                launched ? "start one rank for each GPU" : "use --transport shm");
  }
  if (!survey_.nccl_problem.empty()) return survey_.nccl_problem;
  return {};
}

std::optional<std::string> Site::why_unsupported(const Case& c, const Placement& placement) const {
  if (device_ == DeviceKind::cuda && c.dtype == DType::fp32) {
    return "fp32 runs only on the CPU; use --dtype bf16 or fp16, or --device cpu";
  }
  return why_unsupported(c.ranks, placement);
}

std::string Site::kernel_for(const Case& c) const {
  return device_ == DeviceKind::cpu || reaches_wgmma(c, wgmma_, roster_.gpu(0)) ? kernel_
                                                                                : kMmaKernel;
}

std::string Site::backward_kernel_for(const Case& c) const {
  if (!c.backward) return "";
  return device_ == DeviceKind::cpu || reaches_wgmma_backward(c, wgmma_) ? kernel_ : kMmaKernel;
}

std::optional<std::string> Site::lack_of_memory(const std::vector<double>& bytes_by_rank,
                                                const NcclPeers& peers) const {
  if (device_ == DeviceKind::cpu) return roster_.lack_of_host_memory(bytes_by_rank);
  return roster_.lack_of_gpu_memory(bytes_by_rank, peers);
}

std::unique_ptr<WorkerGroup> Site::form_group(int ranks, const Placement& placement) const {
  std::vector<std::vector<int>> cpus(ranks);
  if (device_ == DeviceKind::cpu && !placement.oversubscribed) {
    for (int rank = 0; rank < ranks; ++rank) cpus[rank] = roster_.cpus(rank, placement.threads);
  }
  if (cluster_ != nullptr) return cluster_->hub().form(roster_, cpus, choices_.timeout_seconds);
  const bool shared = placement.transport == TransportKind::nccl && placement.oversubscribed;
  return start_children(ranks, choices_.timeout_seconds, [&](Spawn& spawn) {
    spawn.cpus = cpus[spawn.rank];
    spawn.environment = worker_environment(spawn.rank, shared);
  });
}

std::unique_ptr<Workers> Site::start(int ranks, const Placement& placement,
                                     std::function<void()> tick) const {
  if (const auto reason = why_unsupported(ranks, placement)) refuse("{}", *reason);
  auto workers = std::make_unique<Workers>(form_group(ranks, placement), choices_.timeout_seconds,
                                           std::move(tick));
  request::Start start{placement, {}, choices_.nccl_path, choices_.timeout_seconds, wgmma_};
  for (int rank = 0; device_ == DeviceKind::cuda && rank < ranks; ++rank) {
    start.gpus.push_back(roster_.gpu(rank).index);
    start.hosts.push_back(roster_.hosts(rank + 1) - 1);  // ranks are in order of host
  }
  const Reply first = ask_with_room(*workers, start).front();
  if (const auto* ids = std::get_if<nccl::Ids>(&first)) workers->ask(request::JoinNccl{*ids});
  return workers;
}

Context Site::context(std::vector<std::string> argv) const {
  Context context{.version = kVersion,
                  .argv = std::move(argv),
                  .date = utc_now(),
                  .cpu = host_.cpu,
                  .cores = host_.cores,
                  .devices = survey_.gpus.usable,
                  .libraries = survey_.gpus.versions,
                  .warnings = warnings()};
  context.libraries["compiler"] = __VERSION__;
  for (const char* name : kRecordedVariables) {
    if (const char* value = std::getenv(name)) context.environment[name] = value;
  }
  return context;
}

}  // namespace ringbench
