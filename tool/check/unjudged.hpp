// These refuse to give a verdict that would say nothing about the implementation.
#pragma once

#include "tool/check/check_result.hpp"

namespace ringbench {

// These need only the survey.
bool has_query_with_keys(const CheckResult& surveyed);
[[noreturn]] void refuse_empty_mask();
void require_something_to_judge(const CheckResult& surveyed);

// Refuses a pass that a wrong implementation would have got as well.
void require_meaningful_pass(const CheckResult& passed);

// Refuses a failure that overflow in fp16, or queries without keys, can cause in a correct
// implementation.
void require_meaningful_failure(const CheckResult& failed);

// Names the ranks whose queries all have a dout of zeros, as in "ranks 2 and 5". It is empty if
// there are none, or if the sharding is not known.
std::string ranks_without_dout(const CheckResult& result);
std::string batch_rows_without_dout(const CheckResult& result);

}  // namespace ringbench
