// What `ringbench plan` prints.
#pragma once

#include "tool/plan/outline.hpp"

namespace ringbench {

// One case in detail, on one screen whatever its rank count; several as a line each.
std::string plan_summary(const std::vector<Outline>& outlines);

}  // namespace ringbench
