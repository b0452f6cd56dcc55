// This builds what `plan` prints: who owns, computes and sends what.
#pragma once

#include "tool/plan/outline.hpp"
#include "tool/report/document/document.hpp"

namespace ringbench {

// One case is shown in detail, on one screen whatever its rank count. Several get a line each, and
// at least one of them must be supported.
Document plan_summary(const std::vector<Outline>& outlines);

}  // namespace ringbench
