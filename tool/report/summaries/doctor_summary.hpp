// This builds what `doctor` prints.
#pragma once

#include "tool/problem/report.hpp"
#include "tool/report/document/document.hpp"

namespace ringbench {

Document doctor_summary(const Report& report);

}  // namespace ringbench
