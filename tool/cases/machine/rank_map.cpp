#include "tool/cases/machine/rank_map.hpp"

#include <algorithm>
#include <cstring>
#include <set>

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
double switch_reduction_bytes(const Gpu& gpu, const GpuSurvey& survey) {
  if (gpu.capability < 90 || gpu.capability >= 120) return 0;
  const auto version = survey.versions.find("nccl");
  const bool is_old =
      version != survey.versions.end() && strverscmp(version->second.c_str(), "2.22") < 0;
  return is_old ? 1536 << 20 : 256 << 20;
}

// No real GPU is this small. A simulated one is, for tests that count every byte.
bool has_no_overheads(const Gpu& gpu) { return gpu.memory_bytes < (1 << 30); }

}  // namespace

RankMap::RankMap(std::vector<RankSlot> seats) {
  std::map<std::string, int> hosts;
  std::map<int, int> on_host;
  std::map<std::pair<int, std::vector<int>>, int> on_cpus;
  for (RankSlot& seat : seats) {
    const int host = hosts.try_emplace(seat.host_name, std::ssize(hosts)).first->second;
    const int earlier = on_cpus[{host, seat.host.cpus}]++;
    places_.push_back({std::move(seat), host, on_host[host]++, earlier});
  }
  std::ranges::sort(places_, {}, [](const Place& p) { return std::pair(p.host, p.on_host); });
}

std::span<const RankMap::Place> RankMap::first(int ranks) const {
  return std::span(places_).first(std::min(ranks, size()));
}

std::string RankMap::where(int rank) const {
  const std::string& host_name = (*this)[rank].host_name;
  return host_name.empty() ? "" : " on " + host_name;
}

std::string RankMap::name(int rank) const {
  const int process = (*this)[rank].process;
  return text("rank {}{}{}", rank, process == rank ? "" : text(" (the launcher's {})", process),
              where(rank));
}

int RankMap::hosts(int ranks) const { return first(ranks).back().host + 1; }

const Gpu& RankMap::gpu(int rank) const {
  const std::vector<Gpu>& usable = (*this)[rank].survey.gpus.usable;
  return usable[places_[rank].on_host % usable.size()];
}

// Not by index: where the launcher shows each rank only its own GPU, all are GPU 0.
std::pair<int, std::string> RankMap::gpu_key(int rank) const {
  return {places_[rank].host, gpu(rank).uuid};
}

Survey RankMap::survey() const {
  Survey all = (*this)[0].survey;
  all.gpus.usable.clear();
  std::set<std::pair<int, std::string>> taken;
  for (int rank = 0; rank < size(); ++rank) {
    const Survey& own = (*this)[rank].survey;
    const std::string whose = where(rank).empty() ? "" : text("for {}, ", name(rank));
    if (all.nccl_problem.empty() && !own.nccl_problem.empty()) {
      all.nccl_problem = whose + own.nccl_problem;
      all.gpus.versions.erase("nccl");
    }
    if (own.gpus.usable.empty()) {
      all.gpus.usable.clear();
      all.gpus.problem = (hosts(size()) > 1 || rank > 0 ? whose : "") + own.gpus.problem;
      break;
    }
    if (taken.insert(gpu_key(rank)).second) all.gpus.usable.push_back(gpu(rank));
  }
  return all;
}

bool RankMap::shares_gpus(int ranks) const {
  std::set<std::pair<int, std::string>> taken;
  for (int rank = 0; rank < std::min(ranks, size()); ++rank) taken.insert(gpu_key(rank));
  return std::ssize(taken) < ranks;
}

int RankMap::threads_for(int ranks) const {
  int threads = INT32_MAX;
  for (const Place& place : first(ranks)) {
    threads = std::min(threads, place.seat.host.cores / (place.on_cpus + 1));
  }
  return threads;
}

std::vector<int> RankMap::cpus(int rank, int threads) const {
  const std::vector<int>& allowed = (*this)[rank].host.cpus;
  if (allowed.empty()) return {};
  const auto start = allowed.begin() + places_[rank].on_cpus * threads;
  return {start, start + threads};
}

std::optional<std::string> RankMap::lack_of_host_memory(
    const std::vector<double>& bytes_by_rank) const {
  const int ranks = std::min<int>(std::ssize(bytes_by_rank), size());
  std::map<int, double> needs;
  for (int rank = 0; rank < ranks; ++rank) {
    needs[places_[rank].host] += bytes_by_rank[rank] + kProcessBytes;
  }
  for (int rank = 0; rank < ranks; ++rank) {
    const double needed = needs[places_[rank].host];
    const double free = (*this)[rank].host.free_memory_bytes;
    if (needed <= free) continue;
    return text("it needs {} of memory{}, and {} is free", bytes_text(needed), where(rank),
                bytes_text(free));
  }
  return {};
}

double RankMap::nccl_bytes(int rank, const NcclPeers& peers) const {
  const int ranks = static_cast<int>(peers.size());
  // Ranks that share GPUs are connected by sockets, whose buffers are in host memory.
  if (ranks < 2 || shares_gpus(ranks)) return 0;
  const auto on_own_host = [&](int peer) { return places_[peer].host == places_[rank].host; };
  const int64_t direct = std::max(std::ranges::count_if(peers[rank].targets, on_own_host),
                                  std::ranges::count_if(peers[rank].sources, on_own_host));
  // A communicator connects a rank to its two neighbours on every channel, for collectives. With
  // several hosts, each has a communicator of its own too, and all the peers on other hosts share
  // one set of buffers.
  constexpr int64_t kNeighbours = 2;
  const int64_t full_sets = hosts(ranks) > 1 ? 2 * kNeighbours + 1 : kNeighbours;
  const int64_t channels = direct * most_channels_to_a_peer(gpu(rank)) + full_sets * kAllChannels;
  const int communicators = hosts(ranks) > 1 ? 2 : 1;
  return static_cast<double>(channels) * kChannelBytes +
         communicators * switch_reduction_bytes(gpu(rank), (*this)[rank].survey.gpus);
}

std::optional<std::string> RankMap::lack_of_gpu_memory(const std::vector<double>& bytes_by_rank,
                                                       const NcclPeers& peers) const {
  struct Need {
    double total = 0;
    double for_nccl = 0;
  };
  const int ranks = std::min<int>(std::ssize(bytes_by_rank), size());
  std::map<std::pair<int, std::string>, Need> needs;
  for (int rank = 0; rank < ranks; ++rank) {
    Need& need = needs[gpu_key(rank)];
    need.total += bytes_by_rank[rank];
    if (has_no_overheads(gpu(rank))) continue;
    need.for_nccl = nccl_bytes(rank, peers);
    need.total += kContextBytes + need.for_nccl;
  }
  for (int rank = 0; rank < ranks; ++rank) {
    const Need& need = needs[gpu_key(rank)];
    const Gpu& own = gpu(rank);
    if (need.total <= static_cast<double>(own.free_memory_bytes)) continue;
    const std::string share =
        need.for_nccl > 0 ? text(", {} of it for NCCL's buffers", bytes_text(need.for_nccl)) : "";
    return text("it needs {} of GPU memory{}, and GPU {} ({}){} has {} free of {}",
                bytes_text(need.total), share, own.index, own.name, where(rank),
                bytes_text(own.free_memory_bytes), bytes_text(own.memory_bytes));
  }
  return {};
}

}  // namespace ringbench
