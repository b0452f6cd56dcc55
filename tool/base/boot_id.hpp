// Tells one running Linux kernel from another.
#pragma once

#include <fstream>
#include <string>

namespace ringbench {

// Linux draws this at random when it starts, and all containers of a host see the same.
inline std::string boot_id() {
  std::string id;
  std::ifstream("/proc/sys/kernel/random/boot_id") >> id;
  return id;
}

}  // namespace ringbench
