// These are the blocks that the summaries of several commands share.
#pragma once

#include "tool/problem/report.hpp"
#include "tool/report/document/document.hpp"

namespace ringbench {

// Adds a blank line and then a wrapped paragraph.
void add_remark(Document& summary, std::string words);

// Adds a blank line, a heading and a list, or nothing if there are no items.
void add_headed_list(Document& summary, std::string heading, const std::vector<std::string>& items);

// Adds "CPU: AMD EPYC (avx2, 1 thread a rank)" or "CUDA: 4 x NVIDIA H100 (mma)". If users'
// functions ran, the libraries and each function's layout, shards and notes follow. The report must
// have a result.
void add_machine_line(Document& summary, const Report& report);

// Adds why each case failed or was skipped, and then how many cases ended in each way. A function's
// failures are told once for each kind.
void add_outcome(Document& summary, const Report& report);

// As add_outcome, but the table of features takes the place of the functions' skipped cases. The
// report must have a function's result.
void add_outcome_with_features(Document& summary, const Report& report);

}  // namespace ringbench
