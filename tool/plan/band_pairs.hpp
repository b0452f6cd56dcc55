// Counts the pairs that one band has between any two shards, without a walk through their tokens.
#pragma once

#include "tool/plan/band.hpp"

namespace ringbench {

int64_t pairs_in(const Band& band, const Shard& queries, const Shard& keys);

}  // namespace ringbench
