#include "tool/launch/quota.hpp"

#include <algorithm>
#include <cmath>
#include <filesystem>
#include <fstream>

#include "tool/base/text.hpp"

namespace ringbench {
namespace {

namespace fs = std::filesystem;

// Returns `otherwise` for a missing file, "max" or -1.
double number_in(const std::string& word, double otherwise = INFINITY) {
  char* end = nullptr;
  const double value = std::strtod(word.c_str(), &end);
  return end == word.c_str() || value < 0 ? otherwise : value;
}

// The process's group and those above it, for a controller of version 1, or for "" in version 2. A
// container may see its own group as the top one, and the rest of the path then leads nowhere.
std::vector<fs::path> groups_of(const fs::path& root, const std::string& controller) {
  std::vector<fs::path> groups = {root / "sys/fs/cgroup" / controller};
  std::ifstream lines(root / "proc/self/cgroup");
  for (std::string id, controllers, path; std::getline(lines, id, ':') &&
                                          std::getline(lines, controllers, ':') &&
                                          std::getline(lines, path);) {
    if (std::ranges::count(split(controllers, ','), controller) == 0) continue;
    for (const fs::path& part : fs::path(path).relative_path()) {
      groups.push_back(groups.back() / part);
    }
  }
  return groups;
}

double cores_allowed(const fs::path& root) {
  double cores = INFINITY;
  for (const fs::path& group : groups_of(root, "cpu")) {
    cores = std::min(cores, number_in(system_field(group / "cpu.cfs_quota_us")) /
                                number_in(system_field(group / "cpu.cfs_period_us"), 1));
  }
  for (const fs::path& group : groups_of(root, "")) {
    const std::vector<std::string> quota = split(system_field(group / "cpu.max"), ' ');
    cores = std::min(cores, number_in(quota.front()) / number_in(quota.back(), 1));
  }
  return cores;
}

// Cached files count against a group too, but the kernel drops them when it must, so they are free.
double memory_left(const fs::path& root) {
  double bytes = 1024 * number_in(system_field(root / "proc/meminfo", "MemAvailable:"));
  const auto limit = [&](const fs::path& group, const char* file, const char* own,
                         const char* shared) {
    const auto used = [&](const char* key) {
      return number_in(system_field(group / "memory.stat", key), 0);
    };
    bytes = std::min(bytes, number_in(system_field(group / file)) - used(own) - used(shared));
  };
  for (const fs::path& group : groups_of(root, "memory")) {
    limit(group, "memory.limit_in_bytes", "total_rss ", "total_shmem ");
  }
  for (const fs::path& group : groups_of(root, "")) limit(group, "memory.max", "anon ", "shmem ");
  return std::max(bytes, 0.0);
}

}  // namespace

Quota read_quota(const std::string& root) { return {cores_allowed(root), memory_left(root)}; }

std::string system_field(const std::string& file, std::string_view key) {
  std::ifstream lines(file);
  for (std::string line; std::getline(lines, line);) {
    if (line.starts_with(key)) return line.substr(key.size());
  }
  return "";
}

}  // namespace ringbench
