// This says why `compare` could not judge some cases, and what to do about each.
#pragma once

#include "tool/problem/changes.hpp"
#include "tool/report/case_labels.hpp"
#include "tool/report/document/document.hpp"

namespace ringbench {

// For each reason, it adds a heading, the cases and the advice.
void add_inconclusive_cases(Document& summary, const Changes& changes, const CaseLabels& labels);

}  // namespace ringbench
