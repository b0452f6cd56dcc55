// Lets code outside formats/ group cases without including the JSON library.
#pragma once

#include "tool/problem/case.hpp"

namespace ringbench {

// Text that is equal for two cases exactly when their JSON is, for use as a map's key.
std::string case_key(const Case& c);

}  // namespace ringbench
