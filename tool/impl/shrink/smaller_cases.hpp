// Each of these lists the cases that are one step plainer or smaller than a given one, the boldest
// first. A list may repeat a case, and may hold one that is invalid or that has a new trait.
#pragma once

#include "tool/problem/job.hpp"

namespace ringbench {

// Each lacks one feature of the case. None changes the number of processes.
std::vector<Case> without_a_feature(const Case& c);

std::vector<Case> with_smaller_batches(const Case& c);  // It cuts the micro-batches too.
std::vector<Case> with_fewer_heads(const Case& c);
std::vector<Case> with_smaller_dims(const Case& c);
std::vector<Case> with_fewer_tokens(const Case& c);

// Each has a narrower window, shorter runs, fewer or shorter documents, fewer queries in one, or
// fewer real tokens in a batch row.
std::vector<Case> with_smaller_masks(const Case& c);

std::vector<Case> with_fewer_groups(const Case& c);

// The case on so many ranks, at several lengths near its own, since many functions take only some.
std::vector<Case> on_ranks(const Case& c, int ranks);

// Each has one pattern of inputs, or the usual size of inputs.
std::vector<Checking> with_plainer_inputs(const Checking& checking);

}  // namespace ringbench
