// What `doctor` finds out: whether ring attention on GPUs can run here, and what does work.
#pragma once

#include "tool/cases/machine/site.hpp"

namespace ringbench {

// The four conditions. Without a length, that one is taken as met.
std::vector<Finding> readiness_conditions(const Survey& survey, std::optional<int64_t> max_length);

// A short real transfer each way between every pair of neighbours, up to the first that fails.
std::vector<Finding> try_links(const Site& site, int ranks);

// A small checked case on the site's device.
Finding try_attention(const Site& site, int ranks);

// Sets `profile` unless a measurement breaks.
Finding try_measuring(const Site& site, int ranks, std::optional<Profile>& profile);

}  // namespace ringbench
