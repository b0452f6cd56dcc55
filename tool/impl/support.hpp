// Says which cases a user's function is not given. A function's own supports() may decline more.
#pragma once

#include "tool/impl/messages.hpp"

namespace ringbench {

// Why no function can run the case, if none can.
std::optional<std::string> why_no_function_runs(const Job& job);

// Why a function of this description cannot be told what the case is, if it cannot.
std::optional<std::string> why_function_is_not_told(const ImplDescription& function, const Case& c);

// What is wrong with the tokens that a group's token_index() gave, if anything is.
std::optional<std::string> why_tokens_are_invalid(const Case& c,
                                                  const std::vector<RankTokens>& by_rank);

}  // namespace ringbench
