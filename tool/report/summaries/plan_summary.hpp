// What `ringbench plan` prints.
#pragma once

#include "tool/plan/outline.hpp"
#include "tool/report/document/document.hpp"

namespace ringbench {

// One case in detail, on one screen whatever its rank count; several as a line each.
Document plan_summary(const std::vector<Outline>& outlines);

}  // namespace ringbench
