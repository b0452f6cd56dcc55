// What `validate --self-test` prints: each planted fault, and which verdict catches it.
#pragma once

#include "tool/problem/report.hpp"

namespace ringbench {

std::string self_test_summary(const Report& report);

}  // namespace ringbench
