// These put sets of tokens, heads and ranks into words.
#pragma once

#include <set>

#include "tool/check/sharding.hpp"

namespace ringbench {

// Gives "head 2", "heads 0-3 and 6" or, for a longer list, "tokens from 5 to 290".
std::string numbers_text(std::string_view noun, const std::set<int64_t>& numbers);

// Gives the tokens of one rank in that way.
std::string tokens_text(const TokenOwners& owners, int rank);

}  // namespace ringbench
