// Lists the rules of a mask that an implementation may have lost.
#pragma once

#include "tool/check/check_input.hpp"

namespace ringbench {

struct IgnorableRule {
  std::string name;  // It follows "attention that ignores".
  std::function<void(reference::MaskRules&)> remove;
};

// The causal edge is not among them. If there are several, the last removes them all.
std::vector<IgnorableRule> ignorable_rules(const CheckInput& input);

}  // namespace ringbench
