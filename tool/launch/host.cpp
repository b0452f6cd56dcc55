#include "tool/launch/host.hpp"

#include <sys/utsname.h>

#include <algorithm>
#include <set>

#include "tool/base/text.hpp"
#include "tool/launch/quota.hpp"

namespace ringbench {
namespace {

cpu_set_t allowed_cpus;

// Runs before any library's constructor, OpenMP's among them.
void note_allowed_cpus(int /*argc*/, char** /*argv*/, char** /*envp*/) {
  sched_getaffinity(0, sizeof allowed_cpus, &allowed_cpus);
}
__attribute__((section(".preinit_array"), used)) auto* const kBeforeLibraries = note_allowed_cpus;

std::string cpu_name() {
  const std::string line = system_field("/proc/cpuinfo", "model name");
  if (!line.empty()) return std::string(trim(line.substr(line.find(':') + 1)));
  utsname system{};
  uname(&system);
  return system.machine;
}

}  // namespace

Host describe_host() {
  sched_setaffinity(0, sizeof allowed_cpus, &allowed_cpus);
  const Quota quota = read_quota();
  Host host{.cpu = cpu_name(), .free_memory_bytes = quota.free_memory_bytes};
  std::set<std::string> cores;
  std::vector<int> siblings;
  for (int cpu = 0; cpu < CPU_SETSIZE; ++cpu) {
    if (!CPU_ISSET(cpu, &allowed_cpus)) continue;
    const std::string core =
        system_field(text("/sys/devices/system/cpu/cpu{}/topology/thread_siblings_list", cpu));
    if (core.empty() || cores.insert(core).second) {
      host.cpus.push_back(cpu);
    } else {
      siblings.push_back(cpu);
    }
  }
  host.cores = static_cast<int>(std::max(1.0, std::min<double>(host.cpus.size(), quota.cores)));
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
