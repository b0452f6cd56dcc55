#include "tool/run/roster.hpp"

#include <algorithm>
#include <set>

namespace ringbench {
namespace {

// What a CPU rank takes beside its plan's buffers: code, staging and pipes.
constexpr double kProcessBytes = 24 << 20;

// What a GPU rank's CUDA context and NCCL's buffers take. No real GPU is as small as the limit.
double context_bytes(const Gpu& gpu) { return gpu.memory_bytes < (1 << 30) ? 0 : 600 << 20; }

}  // namespace

Roster::Roster(std::vector<Seat> seats) {
  std::map<std::string, int> hosts;
  std::map<int, int> on_host;
  std::map<std::pair<int, std::vector<int>>, int> on_cpus;
  for (Seat& seat : seats) {
    const int host = hosts.try_emplace(seat.host_name, std::ssize(hosts)).first->second;
    const int earlier = on_cpus[{host, seat.host.cpus}]++;
    places_.push_back({std::move(seat), host, on_host[host]++, earlier});
  }
  std::ranges::sort(places_, {}, [](const Place& p) { return std::pair(p.host, p.on_host); });
}

std::span<const Roster::Place> Roster::first(int ranks) const {
  return std::span(places_).first(std::min(ranks, size()));
}

std::string Roster::where(int rank) const {
  const std::string& host_name = (*this)[rank].host_name;
  return host_name.empty() ? "" : " on " + host_name;
}

std::string Roster::name(int rank) const {
  const int process = (*this)[rank].process;
  return text("rank {}{}{}", rank, process == rank ? "" : text(" (the launcher's {})", process),
              where(rank));
}

int Roster::hosts(int ranks) const { return first(ranks).back().host + 1; }

const Gpu& Roster::gpu(int rank) const {
  const std::vector<Gpu>& usable = (*this)[rank].survey.gpus.usable;
  return usable[places_[rank].on_host % usable.size()];
}

// Not by index: where the launcher shows each rank only its own GPU, all are GPU 0.
std::pair<int, std::string> Roster::gpu_key(int rank) const {
  return {places_[rank].host, gpu(rank).uuid};
}

Survey Roster::survey() const {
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

bool Roster::shares_gpus(int ranks) const {
  std::set<std::pair<int, std::string>> taken;
  for (int rank = 0; rank < std::min(ranks, size()); ++rank) taken.insert(gpu_key(rank));
  return std::ssize(taken) < ranks;
}

int Roster::threads_for(int ranks) const {
  int threads = INT32_MAX;
  for (const Place& place : first(ranks)) {
    threads = std::min(threads, place.seat.host.cores / (place.on_cpus + 1));
  }
  return threads;
}

std::vector<int> Roster::cpus(int rank, int threads) const {
  const std::vector<int>& allowed = (*this)[rank].host.cpus;
  if (allowed.empty()) return {};
  const auto start = allowed.begin() + places_[rank].on_cpus * threads;
  return {start, start + threads};
}

std::optional<std::string> Roster::lack_of_memory(DeviceKind device,
                                                  const std::vector<double>& bytes_by_rank) const {
  const bool on_cpu = device == DeviceKind::cpu;
  const int ranks = std::min<int>(std::ssize(bytes_by_rank), size());
  const auto pool = [&](int rank) {
    return on_cpu ? std::pair(places_[rank].host, std::string()) : gpu_key(rank);
  };
  std::map<std::pair<int, std::string>, double> needs;
  for (int rank = 0; rank < ranks; ++rank) {
    needs[pool(rank)] += bytes_by_rank[rank] + (on_cpu ? kProcessBytes : context_bytes(gpu(rank)));
  }
  for (int rank = 0; rank < ranks; ++rank) {
    const double needed = needs[pool(rank)];
    const double free = (*this)[rank].host.free_memory_bytes;
    if (on_cpu && needed > free) {
      return text("it needs {} of memory{}, and {} is free", bytes_text(needed), where(rank),
                  bytes_text(free));
    }
    if (!on_cpu && needed > static_cast<double>(gpu(rank).memory_bytes)) {
      return text("it needs {} of GPU memory, and GPU {} ({}){} has {}", bytes_text(needed),
                  gpu(rank).index, gpu(rank).name, where(rank), bytes_text(gpu(rank).memory_bytes));
    }
  }
  return {};
}

}  // namespace ringbench
