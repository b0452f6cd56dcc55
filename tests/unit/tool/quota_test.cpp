// Limits as containers and Slurm set them, in a folder that stands for the root.
#include "tool/launch/quota.hpp"

#include <gtest/gtest.h>

#include <cmath>
#include <filesystem>
#include <fstream>

#include "tool/formats/files.hpp"

namespace ringbench {
namespace {

namespace fs = std::filesystem;

constexpr double kMachineBytes = 1024 * 1000;

Quota quota_with(const std::string& membership,
                 const std::vector<std::pair<std::string, std::string>>& group_files) {
  const fs::path root = fs::temp_directory_path() / ("ringbench-" + unique_word());
  const auto write = [&](const fs::path& file, const std::string& content) {
    create_directories((root / file).parent_path());
    std::ofstream(root / file) << content << '\n';
  };
  write("proc/meminfo", "MemTotal: 2000 kB\nMemAvailable:    1000 kB");
  write("proc/self/cgroup", membership);
  for (const auto& [file, content] : group_files) write("sys/fs/cgroup/" + file, content);
  const Quota quota = read_quota(root);
  remove_all(root);
  return quota;
}

TEST(Quota, IsTheMachineWithoutLimits) {
  const Quota quota = quota_with("3:cpu:/\n0::/", {{"cpu.max", "max 100000"},
                                                   {"memory.max", "max"},
                                                   {"cpu/cpu.cfs_quota_us", "-1"},
                                                   {"cpu/cpu.cfs_period_us", "100000"}});
  EXPECT_EQ(quota.cores, INFINITY);
  EXPECT_EQ(quota.free_memory_bytes, kMachineBytes);
}

TEST(Quota, IsTheTightestOfNestedGroups) {
  const Quota quota = quota_with("0::/pod/box", {{"pod/cpu.max", "250000 100000"},
                                                 {"pod/box/cpu.max", "400000 100000"},
                                                 {"pod/memory.max", "9000"},
                                                 {"pod/box/memory.max", "5000"},
                                                 {"pod/box/memory.stat", "anon 700\nshmem 300"}});
  EXPECT_EQ(quota.cores, 2.5);
  EXPECT_EQ(quota.free_memory_bytes, 4000);
}

TEST(Quota, FindsASlurmJobInVersionOne) {
  const Quota quota =
      quota_with("5:cpuset:/other\n4:memory:/slurm/job_7/step_0\n3:cpuacct,cpu:/slurm/job_7\n0::/",
                 {{"cpu/slurm/job_7/cpu.cfs_quota_us", "300000"},
                  {"cpu/slurm/job_7/cpu.cfs_period_us", "100000"},
                  {"memory/memory.limit_in_bytes", "9223372036854771712"},
                  {"memory/slurm/job_7/memory.limit_in_bytes", "8000"},
                  {"memory/slurm/job_7/memory.stat", "rss 1\ntotal_rss 500\ntotal_rss_huge 9"}});
  EXPECT_EQ(quota.cores, 3);
  EXPECT_EQ(quota.free_memory_bytes, 7500);
}

TEST(Quota, FindsAContainerThatSeesOnlyItsOwnGroup) {
  const Quota quota = quota_with("4:memory:/docker/1f\n3:cpu,cpuacct:/docker/1f",
                                 {{"cpu/cpu.cfs_quota_us", "50000"},
                                  {"cpu/cpu.cfs_period_us", "100000"},
                                  {"memory/memory.limit_in_bytes", "8000"}});
  EXPECT_EQ(quota.cores, 0.5);
  EXPECT_EQ(quota.free_memory_bytes, 8000);
}

}  // namespace
}  // namespace ringbench
