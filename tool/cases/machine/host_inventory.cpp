#include "tool/cases/machine/host_inventory.hpp"

#include "tool/cases/workers.hpp"
#include "tool/launch/cluster/cluster.hpp"
#include "tool/launch/local/local_group.hpp"
#include "tool/transport/shared_region.hpp"

namespace ringbench {
namespace {

std::vector<GpuInventory> ask_for_gpus(std::unique_ptr<WorkerGroup> group,
                                       const PlatformOptions& options) {
  Workers workers(std::move(group), options.timeout_seconds);
  return workers.ask_for<GpuInventory>(request::ListGpus{options.nccl_path});
}

std::vector<RankSlot> launched_slots(Cluster& cluster, const PlatformOptions& options) {
  std::vector<RankSlot> slots;
  for (const control::Arrival& arrival : cluster.arrivals()) {
    slots.push_back({.process = static_cast<int>(slots.size()),
                     .host_name = arrival.host_name,
                     .host = arrival.host});
  }
  if (options.device == DeviceKind::cpu) return slots;

  const RankMap map(slots);
  std::vector<GroupMember> members(map.size());
  for (int rank = 0; rank < map.size(); ++rank) {
    members[rank] = {.process = map[rank].process, .name = map.name(rank)};
  }
  const std::vector<GpuInventory> found =
      ask_for_gpus(cluster.start_group(members, options.timeout_seconds), options);
  for (int rank = 0; rank < map.size(); ++rank) slots[map[rank].process].gpus = found[rank];
  return slots;
}

GpuInventory local_gpus(const PlatformOptions& options, const GpuInventory* known) {
  if (options.device == DeviceKind::cpu) return {};
  if (!built_with_cuda()) {
    GpuInventory none = list_gpus();
    none.nccl_problem = "this ringbench was built without CUDA";
    return none;
  }
  if (known != nullptr) return *known;
  return ask_for_gpus(start_local_group({ChildOptions{}}, options.timeout_seconds), options)
      .front();
}

std::vector<RankSlot> local_slots(const Host& host, const GpuInventory& gpus) {
  std::vector<RankSlot> slots(kMaxLocalRanks);
  for (int rank = 0; rank < kMaxLocalRanks; ++rank)
    slots[rank] = {.process = rank, .host = host, .gpus = gpus};
  return slots;
}

}  // namespace

HostInventory take_inventory(const PlatformOptions& options, const GpuInventory* known) {
  const Host host = describe_host();
  Cluster* cluster = Cluster::joined();
  std::vector<RankSlot> slots;
  if (cluster != nullptr) {
    slots = launched_slots(*cluster, options);
  } else {
    slots = local_slots(host, local_gpus(options, known));
  }
  RankMap ranks(std::move(slots));
  GpuInventory gpus = ranks.all_gpus();
  return {
      .coordinator = host, .cluster = cluster, .ranks = std::move(ranks), .gpus = std::move(gpus)};
}

}  // namespace ringbench
