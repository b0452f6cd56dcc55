// What each version of NCCL makes of a configuration and the environment (its init.cc).
#pragma once

#include <algorithm>
#include <cstring>

#include "tests/gpusim/nccl/mesh.hpp"
#include "tests/gpusim/runtime/machine.hpp"

namespace gpusim::nccl {

inline int library_version() {
  return static_cast<int>(setting("RINGBENCH_SIM_NCCL_VERSION", 22809));
}

struct Settings {
  bool blocking = true;
  int cluster_size = 4;
  int channels = 24;  // what NCCL finds on a machine with NVSwitch
};

inline Settings settings_of(const ncclConfig_t* given) {
  const int version = library_version();
  ncclConfig_t config{0, kNcclConfigMagic, 0, kNcclUnset, kNcclUnset, kNcclUnset, kNcclUnset};
  if (given != nullptr) {
    if (given->magic != kNcclConfigMagic) {
      throw Error(ncclInvalidArgument, "the configuration lacks NCCL_CONFIG_INITIALIZER");
    }
    const bool has_ctas = version >= 21700 && given->version >= 21700;
    const size_t known = has_ctas ? sizeof config : offsetof(ncclConfig_t, cgaClusterSize);
    std::memcpy(&config, given, std::min(given->size, known));
  }
  const auto choose = [](const char* variable, int configured, int usual) {
    return static_cast<int>(setting(variable, configured == kNcclUnset ? usual : configured));
  };
  Settings settings;
  settings.blocking = choose("NCCL_COMM_BLOCKING", config.blocking, 1) != 0;
  if (version < 21600) settings.cluster_size = 0;
  if (version < 21700) return settings;

  settings.cluster_size = choose("NCCL_CGA_CLUSTER_SIZE", config.cgaClusterSize, 4);
  const int least = choose("NCCL_MIN_CTAS", config.minCTAs, 1);
  const int most = choose("NCCL_MAX_CTAS", config.maxCTAs, 64);
  if (least > most && version < 21800) {
    throw Error(ncclInvalidArgument, "minCTAs is larger than maxCTAs");
  }
  settings.channels = std::min(std::max(settings.channels, least), most);
  return settings;
}

}  // namespace gpusim::nccl
