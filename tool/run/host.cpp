#include "tool/run/host.hpp"

#include <sys/utsname.h>

#include <algorithm>
#include <cmath>
#include <filesystem>
#include <fstream>
#include <set>

#include "tool/problem/text.hpp"

namespace ringbench {
namespace {

namespace fs = std::filesystem;

cpu_set_t allowed_cpus;

// Runs before any library's constructor, OpenMP's among them.
void note_allowed_cpus(int /*argc*/, char** /*argv*/, char** /*envp*/) {
  sched_getaffinity(0, sizeof allowed_cpus, &allowed_cpus);
}
__attribute__((section(".preinit_array"), used)) auto* const kBeforeLibraries = note_allowed_cpus;

// What follows `key` on the first line that begins with it.
std::string field(const fs::path& file, std::string_view key = "") {
  std::ifstream lines(file);
  for (std::string line; std::getline(lines, line);) {
    if (line.starts_with(key)) return line.substr(key.size());
  }
  return "";
}

// `otherwise` for a missing file, "max" or -1.
double number(const std::string& word, double otherwise = INFINITY) {
  char* end = nullptr;
  const double value = std::strtod(word.c_str(), &end);
  return end == word.c_str() || value < 0 ? otherwise : value;
}

// The process's control group and those above it, in version 2 of the hierarchy.
std::vector<fs::path> control_groups() {
  std::vector<fs::path> groups = {"/sys/fs/cgroup"};
  for (const fs::path& part : fs::path(field("/proc/self/cgroup", "0::")).relative_path()) {
    groups.push_back(groups.back() / part);
  }
  return groups;
}

double cpu_quota() {
  double cores = number(field("/sys/fs/cgroup/cpu/cpu.cfs_quota_us")) /
                 number(field("/sys/fs/cgroup/cpu/cpu.cfs_period_us"), 1);
  for (const fs::path& group : control_groups()) {
    const std::vector<std::string> quota = split(field(group / "cpu.max"), ' ');
    cores = std::min(cores, number(quota.front()) / number(quota.back(), 1));
  }
  return cores;
}

double free_memory() {
  double bytes = std::min(1024 * number(field("/proc/meminfo", "MemAvailable:")),
                          number(field("/sys/fs/cgroup/memory/memory.limit_in_bytes")));
  for (const fs::path& group : control_groups()) {
    bytes = std::min(bytes, number(field(group / "memory.max")) -
                                number(field(group / "memory.stat", "anon "), 0));
  }
  return bytes;
}

std::string cpu_name() {
  const std::string line = field("/proc/cpuinfo", "model name");
  if (!line.empty()) return std::string(trim(line.substr(line.find(':') + 1)));
  utsname system{};
  uname(&system);
  return system.machine;
}

}  // namespace

Host survey_host() {
  sched_setaffinity(0, sizeof allowed_cpus, &allowed_cpus);
  Host host{.cpu = cpu_name(), .free_memory_bytes = free_memory()};
  std::set<std::string> cores;
  std::vector<int> siblings;
  for (int cpu = 0; cpu < CPU_SETSIZE; ++cpu) {
    if (!CPU_ISSET(cpu, &allowed_cpus)) continue;
    const std::string core =
        field(text("/sys/devices/system/cpu/cpu{}/topology/thread_siblings_list", cpu));
    (core.empty() || cores.insert(core).second ? host.cpus : siblings).push_back(cpu);
  }
  host.cores = static_cast<int>(std::max(1.0, std::min<double>(host.cpus.size(), cpu_quota())));
  host.cpus.insert(host.cpus.end(), siblings.begin(), siblings.end());
  return host;
}

cpu_set_t cpu_set_of(const std::vector<int>& cpus) {
  cpu_set_t set;
  CPU_ZERO(&set);
  for (const int cpu : cpus) CPU_SET(cpu, &set);
  return set;
}

}  // namespace ringbench
