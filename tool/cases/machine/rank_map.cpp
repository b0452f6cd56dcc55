#include "tool/cases/machine/rank_map.hpp"

#include <algorithm>
#include <set>

#include "tool/base/text.hpp"

namespace ringbench {

RankMap::RankMap(std::vector<RankSlot> slots) {
  std::map<std::string, int> host_numbers;
  std::map<int, int> ranks_by_host;
  std::map<std::pair<int, std::vector<int>>, int> ranks_by_cpus;
  for (RankSlot& slot : slots) {
    const int host =
        host_numbers.try_emplace(slot.host_name, std::ssize(host_numbers)).first->second;
    const int earlier_on_cpus = ranks_by_cpus[{host, slot.host.cpus}]++;
    entries_.push_back({.slot = std::move(slot),
                        .host = host,
                        .earlier_on_host = ranks_by_host[host]++,
                        .earlier_on_cpus = earlier_on_cpus});
  }
  std::ranges::sort(entries_, {}, [](const Entry& entry) {
    return std::pair(entry.host, entry.earlier_on_host);
  });
}

std::span<const RankMap::Entry> RankMap::first(int ranks) const {
  return std::span(entries_).first(std::min(ranks, size()));
}

std::string RankMap::on_host(int rank) const {
  const std::string& host_name = (*this)[rank].host_name;
  return host_name.empty() ? "" : " on " + host_name;
}

std::string RankMap::name(int rank) const {
  const int process = (*this)[rank].process;
  if (process == rank) return text("rank {}{}", rank, on_host(rank));
  return text("rank {} (the launcher's {}){}", rank, process, on_host(rank));
}

int RankMap::host_count(int ranks) const { return first(ranks).back().host + 1; }

const Gpu& RankMap::gpu(int rank) const {
  const std::vector<Gpu>& usable = (*this)[rank].gpus.usable;
  return usable[entries_[rank].earlier_on_host % usable.size()];
}

GpuInventory RankMap::all_gpus() const {
  GpuInventory all = (*this)[0].gpus;
  all.usable.clear();
  std::set<GpuKey> taken;
  for (int rank = 0; rank < size(); ++rank) {
    const GpuInventory& own = (*this)[rank].gpus;
    const std::string whose = on_host(rank).empty() ? "" : text("for {}, ", name(rank));
    if (all.nccl_problem.empty() && !own.nccl_problem.empty()) {
      all.nccl_problem = whose + own.nccl_problem;
      all.versions.erase("nccl");
    }
    if (own.usable.empty()) {
      all.usable.clear();
      all.problem = own.problem;
      if (host_count(size()) > 1 || rank > 0) all.problem.insert(0, whose);
      break;
    }
    if (taken.insert(gpu_key(rank)).second) all.usable.push_back(gpu(rank));
  }
  return all;
}

bool RankMap::shares_gpus(int ranks) const {
  std::set<GpuKey> taken;
  for (int rank = 0; rank < std::min(ranks, size()); ++rank) taken.insert(gpu_key(rank));
  return std::ssize(taken) < ranks;
}

int RankMap::threads_for(int ranks) const {
  int threads = INT32_MAX;
  for (const Entry& entry : first(ranks)) {
    threads = std::min(threads, entry.slot.host.cores / (entry.earlier_on_cpus + 1));
  }
  return threads;
}

std::vector<int> RankMap::cpus(int rank, int threads) const {
  const std::vector<int>& allowed = (*this)[rank].host.cpus;
  if (allowed.empty()) return {};
  const auto start = allowed.begin() + entries_[rank].earlier_on_cpus * threads;
  return {start, start + threads};
}

}  // namespace ringbench
