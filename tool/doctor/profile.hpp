// Measures this machine's attention rates and links. Each measurement grows until it is long enough
// to mean something, so that it takes about as long on a laptop's CPU as on a large GPU.
#pragma once

#include "tool/cases/machine/platform.hpp"

namespace ringbench {

Profile measure_profile(const Platform& platform, int ranks);

}  // namespace ringbench
