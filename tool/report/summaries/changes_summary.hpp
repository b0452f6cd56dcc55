// What `compare` prints.
#pragma once

#include "tool/problem/changes.hpp"
#include "tool/report/document/document.hpp"

namespace ringbench {

Document changes_summary(const Changes& changes);

}  // namespace ringbench
