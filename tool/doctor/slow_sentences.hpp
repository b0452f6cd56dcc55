// Says which ranks and links are slow, and by how much. One fault slows many links, so they are put
// down to the host or the rank that they have in common, which is named once.
#pragma once

#include "tool/doctor/norms.hpp"

namespace ringbench {

// The sentences about ranks come first, and each begins as "rank 1 " does.
std::vector<std::string> describe_slow(const Speeds& speeds, const Norms& norms);

}  // namespace ringbench
