// These values follow from a case's seed, so every rank and the reference get the same ones.
#pragma once

#include "kernels/attention.hpp"
#include "tool/problem/case.hpp"

namespace ringbench {

// The key of the random numbers that the case uses for one purpose, such as one of its inputs.
uint64_t random_key(const Case& c, std::string_view purpose);

Dropout dropout_of(const Case& c);

}  // namespace ringbench
