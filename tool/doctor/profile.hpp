// Measures this machine's attention rates and links. Each measurement grows until it is long enough
// to mean something, so that it takes about as long on a laptop's CPU as on a large GPU.
#pragma once

#include "tool/cases/machine/platform.hpp"
#include "tool/cases/workers.hpp"

namespace ringbench {

// Measures what takes only some of the ranks: attention on rank 0, and on several hosts the links
// within the first. It starts the workers for that itself.
Profile begin_profile(const Platform& platform, int ranks);

// Measures the rest. The caller's workers are used, because NCCL takes seconds to connect new ones.
void finish_profile(Profile& profile, const Platform& platform, Workers& all_ranks);

// The case on which the profile's forward rate was measured.
Case forward_case(const Profile& profile);

}  // namespace ringbench
