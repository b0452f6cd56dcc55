// This builds what `validate --self-test` prints: each planted fault, and which verdict catches it.
#pragma once

#include "tool/problem/report.hpp"
#include "tool/report/document/document.hpp"

namespace ringbench {

Document self_test_summary(const Report& report);

}  // namespace ringbench
