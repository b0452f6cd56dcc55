// This builds what `compare` prints: each case's old and new time, and whether any regressed.
#pragma once

#include "tool/problem/changes.hpp"
#include "tool/report/document/document.hpp"

namespace ringbench {

Document changes_summary(const Changes& changes);

}  // namespace ringbench
