// What a container or a batch system allows this process, by either version of control groups.
#pragma once

#include <string>
#include <string_view>

namespace ringbench {

struct Quota {
  double cores;              // It is infinite if there is no limit.
  double free_memory_bytes;  // The least that the machine or any group has left.
};

// `root` holds proc/ and sys/.
Quota read_quota(const std::string& root = "/");

// What follows `key` on the first line that begins with it, in a file of /proc or /sys.
std::string system_field(const std::string& file, std::string_view key = "");

}  // namespace ringbench
