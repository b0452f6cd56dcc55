// Writes the JSON of `ringbench plan` (schema/results.schema.json).
#pragma once

#include "tool/plan/outline.hpp"

namespace ringbench {

std::string plan_json(const std::vector<Outline>& outlines);

}  // namespace ringbench
