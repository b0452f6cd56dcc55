#include "tool/cases/machine/placement.hpp"

#include "tool/launch/cluster/cluster.hpp"
#include "tool/launch/local/local_group.hpp"
#include "tool/problem/dtypes.hpp"
#include "tool/problem/fail.hpp"

namespace ringbench {
namespace {

bool suits_nccl(const Platform& platform, int ranks) {
  return platform.on_gpus() && ranks > 1 &&
         (!platform.hosts.ranks.shares_gpus(ranks) || platform.options.nccl_share_gpus);
}

TransportKind automatic_transport(const Platform& platform, int ranks) {
  const HostInventory& hosts = platform.hosts;
  if (hosts.gpus.nccl_problem.empty() && suits_nccl(platform, ranks)) return TransportKind::nccl;
  if (hosts.cluster != nullptr && hosts.cluster->has_mpi()) return TransportKind::mpi;
  return TransportKind::shm;
}

std::optional<std::string> why_ranks_cannot_start(const Platform& platform, int ranks,
                                                  const Placement& placement) {
  const HostInventory& hosts = platform.hosts;
  const bool launched = hosts.cluster != nullptr;
  if (auto reason = lack_of_processes(platform, ranks)) return reason;
  const bool needs_nccl = placement.transport == TransportKind::nccl ||
                          (launched && !hosts.cluster->has_mpi() && ranks > 1);
  if (!needs_nccl) return {};
  if (!platform.on_gpus()) {
    return "CPU ranks reach each other through MPI; start them with mpirun or srun --mpi=pmix, "
           "without --rendezvous";
  }
  if (placement.oversubscribed && !platform.options.nccl_share_gpus) {
    const std::string need = text("NCCL needs a GPU for each of {} ranks", ranks);
    if (launched)
      return text("{}, and the job has {}; start one rank for each GPU", need, hosts.gpu_count());
    return text("{}, and this machine has {}; use --transport shm", need, hosts.gpu_count());
  }
  if (!hosts.gpus.nccl_problem.empty()) return hosts.gpus.nccl_problem;
  return {};
}

std::unique_ptr<WorkerGroup> start_group(const Platform& platform, int ranks,
                                         const Placement& placement) {
  const RankMap& map = platform.hosts.ranks;
  if (Cluster* cluster = platform.hosts.cluster) {
    std::vector<GroupMember> members(ranks);
    for (int rank = 0; rank < ranks; ++rank) {
      members[rank] = {.process = map[rank].process,
                       .name = map.name(rank),
                       .cpus = pinned_cpus(platform, rank, placement)};
    }
    return cluster->start_group(members, platform.options.timeout_seconds);
  }
  const bool nccl_shares_gpus =
      placement.transport == TransportKind::nccl && placement.oversubscribed;
  std::vector<ChildOptions> children(ranks);
  for (int rank = 0; rank < ranks; ++rank) {
    children[rank] = {.cpus = pinned_cpus(platform, rank, placement),
                      .environment = worker_environment(rank, nccl_shares_gpus)};
  }
  return start_local_group(children, platform.options.timeout_seconds);
}

}  // namespace

std::vector<int> pinned_cpus(const Platform& platform, int rank, const Placement& placement) {
  if (platform.on_gpus() || placement.oversubscribed) return {};
  return platform.hosts.ranks.cpus(rank, placement.threads);
}

std::optional<std::string> lack_of_processes(const Platform& platform, int ranks) {
  const HostInventory& hosts = platform.hosts;
  const int most = hosts.ranks.size();
  if (ranks <= most) return {};
  if (hosts.cluster == nullptr)
    return text("--ranks is {}, but one machine runs at most {}", ranks, most);
  return text("--ranks is {}, but {} started {}", ranks, hosts.cluster->launcher().name, most);
}

Placement place_ranks(const Platform& platform, int ranks, int most_ranks) {
  const RankMap& map = platform.hosts.ranks;
  Placement placement{
      .device = platform.device,
      .transport = platform.options.transport.value_or(automatic_transport(platform, ranks)),
      .kernel = platform.kernel.name,
      .hosts = map.host_count(ranks)};
  if (platform.on_gpus()) {
    placement.oversubscribed = map.shares_gpus(ranks);
  } else {
    placement.threads = platform.options.threads.value_or(std::max(1, map.threads_for(most_ranks)));
    placement.oversubscribed = placement.threads > map.threads_for(ranks);
  }
  return placement;
}

std::optional<std::string> why_unsupported(const Platform& platform, const Case& c,
                                           const Placement& placement) {
  if (platform.on_gpus() && !traits_of(c.dtype).runs_on_gpus) {
    std::vector<std::string_view> names;
    for (const DTypeTraits& row : kDTypes) {
      if (row.runs_on_gpus && !row.is_only_for_kv) names.push_back(row.name);
    }
    return text("{} runs only on the CPU; use --dtype {}, or --device cpu", traits_of(c.dtype).name,
                join(names, ", ", " or "));
  }
  if (platform.on_gpus()) {
    if (auto reason = why_no_gpu_kernel_takes(c, platform.kernel.gpu)) return reason;
  }
  return why_ranks_cannot_start(platform, c.ranks, placement);
}

void require_given_nccl(const Platform& platform, int ranks) {
  const std::string& problem = platform.hosts.gpus.nccl_problem;
  if (platform.options.nccl_path.empty() || problem.empty() || platform.options.transport) return;
  if (suits_nccl(platform, ranks)) fail("{}", problem);
}

std::unique_ptr<Workers> start_workers(const Platform& platform, int ranks,
                                       const Placement& placement, std::function<void()> tick) {
  if (const auto reason = why_ranks_cannot_start(platform, ranks, placement)) refuse("{}", *reason);
  const PlatformOptions& options = platform.options;
  auto workers = std::make_unique<Workers>(start_group(platform, ranks, placement),
                                           options.timeout_seconds, std::move(tick));
  request::Start start{.placement = placement,
                       .nccl_path = options.nccl_path,
                       .timeout_seconds = options.timeout_seconds,
                       .gpu_kernel = platform.kernel.gpu};
  for (int rank = 0; platform.on_gpus() && rank < ranks; ++rank) {
    start.gpus.push_back(platform.hosts.ranks.gpu(rank).index);
    start.hosts.push_back(platform.hosts.ranks.host_of(rank));
  }
  const Reply first = workers->ask(start).front();
  if (const auto* ids = std::get_if<nccl::Ids>(&first)) workers->ask(request::JoinNccl{*ids});
  return workers;
}

std::unique_ptr<Workers> start_bare_workers(const Platform& platform, int ranks,
                                            std::function<void()> tick) {
  const Placement unpinned{.oversubscribed = true};
  return std::make_unique<Workers>(start_group(platform, ranks, unpinned),
                                   platform.options.timeout_seconds, std::move(tick));
}

}  // namespace ringbench
