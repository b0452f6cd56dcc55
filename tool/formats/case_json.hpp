// A case as every JSON output records it.
#pragma once

#include "tool/formats/json.hpp"
#include "tool/problem/case.hpp"

namespace ringbench {

Json case_json(const Case& c);

}  // namespace ringbench
