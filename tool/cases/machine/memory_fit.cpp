#include "tool/cases/machine/memory_fit.hpp"

#include <algorithm>
#include <cstring>

#include "tool/base/text.hpp"

namespace ringbench {
namespace {

// What a CPU rank takes beside its plan's buffers: code, staging and pipes.
constexpr double kProcessBytes = 24 << 20;

// What a GPU rank's CUDA context takes, with the code of the kernels and of NCCL.
constexpr double kContextBytes = 600 << 20;

// What NCCL takes on one channel, for a peer that it sends to and one that it receives from.
constexpr double kChannelBytes = 12 << 20;
constexpr int64_t kAllChannels = 32;

// A peer gets every channel through an NVSwitch, at most 8 over a bridge, and 2 over PCIe.
int64_t most_channels_to_a_peer(const Gpu& gpu) {
  const bool may_have_switch =
      gpu.capability == 80 || (gpu.capability >= 90 && gpu.capability < 120);
  return may_have_switch ? kAllChannels : 8;
}

// What a communicator takes for reductions inside an NVSwitch (NVLS), which began with sm_90.
double switch_reduction_bytes(const Gpu& gpu, const GpuInventory& inventory) {
  if (gpu.capability < 90 || gpu.capability >= 120) return 0;
  const auto version = inventory.versions.find("nccl");
  const bool is_old =
      version != inventory.versions.end() && strverscmp(version->second.c_str(), "2.22") < 0;
  return is_old ? 1536 << 20 : 256 << 20;
}

// No real GPU is this small. A simulated one is, for tests that count every byte.
bool has_no_overheads(const Gpu& gpu) { return gpu.memory_bytes < (1 << 30); }

double nccl_bytes(const RankMap& map, int rank, const NcclPeers& peers) {
  const int ranks = static_cast<int>(peers.size());
  // Ranks that share GPUs are connected by sockets, whose buffers are in host memory.
  if (ranks < 2 || map.shares_gpus(ranks)) return 0;
  const auto on_own_host = [&](int peer) { return map.host_of(peer) == map.host_of(rank); };
  const int64_t direct = std::max(std::ranges::count_if(peers[rank].targets, on_own_host),
                                  std::ranges::count_if(peers[rank].sources, on_own_host));
  // A communicator connects a rank to its two neighbours on every channel, for collectives. With
  // several hosts, each has a communicator of its own too, and all the peers on other hosts share
  // one set of buffers.
  constexpr int64_t kNeighbours = 2;
  int64_t full_sets = kNeighbours;
  int communicators = 1;
  if (map.host_count(ranks) > 1) {
    full_sets = 2 * kNeighbours + 1;
    communicators = 2;
  }
  const int64_t channels =
      direct * most_channels_to_a_peer(map.gpu(rank)) + full_sets * kAllChannels;
  return static_cast<double>(channels) * kChannelBytes +
         communicators * switch_reduction_bytes(map.gpu(rank), map[rank].gpus);
}

}  // namespace

NcclPeers peers_after(const Plan& plan, NcclPeers earlier) {
  NcclPeers peers = std::move(earlier);
  peers.resize(plan.ranks);
  for (int rank = 0; rank < plan.ranks; ++rank) {
    for (int64_t index = 0; index < plan.steps; ++index) {
      for (const Transfer& transfer : plan.step(rank, index).transfers) {
        if (transfer.peer == rank) continue;
        if (transfer.kind == TransferKind::send) peers[rank].targets.insert(transfer.peer);
        if (transfer.kind == TransferKind::receive) peers[rank].sources.insert(transfer.peer);
      }
    }
  }
  return peers;
}

std::optional<std::string> lack_of_host_memory(const RankMap& map,
                                               const std::vector<double>& bytes_by_rank) {
  const int ranks = std::min<int>(std::ssize(bytes_by_rank), map.size());
  std::map<int, double> needs;
  for (int rank = 0; rank < ranks; ++rank) {
    needs[map.host_of(rank)] += bytes_by_rank[rank] + kProcessBytes;
  }
  for (int rank = 0; rank < ranks; ++rank) {
    const double needed = needs[map.host_of(rank)];
    const double free = map[rank].host.free_memory_bytes;
    if (needed <= free) continue;
    return text("it needs {} of memory{}, and {} is free", bytes_text(needed), map.on_host(rank),
                bytes_text(free));
  }
  return {};
}

std::optional<std::string> lack_of_gpu_memory(const RankMap& map,
                                              const std::vector<double>& bytes_by_rank,
                                              const NcclPeers& peers) {
  struct Need {
    double total = 0;
    double for_nccl = 0;
  };
  const int ranks = std::min<int>(std::ssize(bytes_by_rank), map.size());
  std::map<RankMap::GpuKey, Need> needs;
  for (int rank = 0; rank < ranks; ++rank) {
    Need& need = needs[map.gpu_key(rank)];
    need.total += bytes_by_rank[rank];
    if (has_no_overheads(map.gpu(rank))) continue;
    need.for_nccl = nccl_bytes(map, rank, peers);
    need.total += kContextBytes + need.for_nccl;
  }
  for (int rank = 0; rank < ranks; ++rank) {
    const Need& need = needs[map.gpu_key(rank)];
    const Gpu& own = map.gpu(rank);
    if (need.total <= static_cast<double>(own.free_memory_bytes)) continue;
    const std::string share =
        need.for_nccl > 0 ? text(", {} of it for NCCL's buffers", bytes_text(need.for_nccl)) : "";
    return text("it needs {} of GPU memory{}, and GPU {} ({}){} has {} free of {}",
                bytes_text(need.total), share, own.index, own.name, map.on_host(rank),
                bytes_text(own.free_memory_bytes), bytes_text(own.memory_bytes));
  }
  return {};
}

}  // namespace ringbench
