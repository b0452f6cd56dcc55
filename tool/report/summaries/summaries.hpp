// What each command prints.
#pragma once

#include "tool/cases/schedule.hpp"
#include "tool/problem/report.hpp"

namespace ringbench {

std::string validation_summary(const Report& report);
std::string sweep_summary(const Report& report);
std::string dry_run_summary(const std::vector<Scheduled>& schedule);
std::string advice_summary(const Recommendation& recommendation, bool all);
std::string doctor_summary(const Report& report);

}  // namespace ringbench
