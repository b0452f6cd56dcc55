#include "tool/cases/impl/impl_placement.hpp"

#include "tool/base/text.hpp"
#include "tool/cases/machine/memory_fit.hpp"
#include "tool/cases/machine/placement.hpp"
#include "tool/impl/support.hpp"
#include "tool/launch/local/process.hpp"

namespace ringbench {
namespace {

// What an interpreter that has imported PyTorch takes.
constexpr double kInterpreterBytes = 400 << 20;

std::optional<std::string> lack_of_memory_for_function(const Case& c, const Platform& platform) {
  // The outputs are about as large as the inputs, or without a backward pass a third of that.
  const double inputs = input_bytes(c) * c.groups * c.micro_batches;
  const double outputs = c.backward ? inputs : inputs / 3;
  // A rank has its inputs in shared memory and as tensors, and its outputs also as a message.
  std::vector<double> bytes(c.world_size(),
                            kInterpreterBytes + (2 * inputs + 4 * outputs) / c.world_size());
  bytes.front() += 2 * outputs;  // The coordinator judges the whole of them.
  return lack_of_host_memory(platform.hosts.ranks, bytes);
}

// A host's own name need not resolve on the others, but the address that a launcher gives does.
std::string address_of_rank_0(const RankMap& map, const Placement& placement) {
  if (placement.hosts == 1) return "127.0.0.1";
  const char* given = std::getenv("MASTER_ADDR");
  if (given == nullptr || *given == '\0' || std::string_view(given) == "localhost")
    return map[0].host_name;
  return given;
}

}  // namespace

void place_function(ScheduledJob& s, const Platform& platform, int most_ranks) {
  const Case& c = s.job.c;
  s.skip = why_no_function_runs(s.job);
  s.placement = place_ranks(platform, c.world_size(), most_ranks);
  s.placement.transport = platform.on_gpus() ? TransportKind::nccl : TransportKind::gloo;
  s.placement.kernel = "pytorch";
  if (c.backward) s.placement.backward_kernel = s.placement.kernel;
  if (!s.skip) s.skip = lack_of_processes(platform, c.world_size());
  if (!s.skip && platform.on_gpus() && s.placement.oversubscribed && s.placement.hosts > 1)
    s.skip = "across hosts, NCCL needs a GPU for each rank";
  if (!s.skip) s.skip = lack_of_memory_for_function(c, platform);
}

std::vector<RankPlace> places_of(const Platform& platform, int world_size,
                                 const Placement& placement, int port) {
  const RankMap& map = platform.hosts.ranks;
  std::map<int, int> ranks_by_host;
  std::vector<RankPlace> places(world_size);
  for (int rank = 0; rank < world_size; ++rank) {
    RankPlace& place = places[rank];
    place.cpus = pinned_cpus(platform, rank, placement);
    int local_rank = ranks_by_host[map.host_of(rank)]++;
    if (platform.on_gpus()) {
      // Programs take LOCAL_RANK to be the number of their GPU.
      local_rank = place.gpu = map.gpu(rank).index;
      if (placement.oversubscribed) place.variables = variables_to_share_gpus(rank);
    }
    place.variables.insert({{"RANK", std::to_string(rank)},
                            {"WORLD_SIZE", std::to_string(world_size)},
                            {"LOCAL_RANK", std::to_string(local_rank)},
                            {"MASTER_ADDR", address_of_rank_0(map, placement)},
                            {"MASTER_PORT", std::to_string(port)}});
  }
  for (int rank = 0; rank < world_size; ++rank)
    places[rank].variables["LOCAL_WORLD_SIZE"] = std::to_string(ranks_by_host[map.host_of(rank)]);
  return places;
}

}  // namespace ringbench
