// Gathers the results of each user's function, and says how it ran and how many cases were right.
#pragma once

#include "tool/report/document/document.hpp"
#include "tool/report/result_labels.hpp"

namespace ringbench {

// The results of one function in one report, which must outlive this.
struct FunctionRun {
  std::string name;
  const Report* report = nullptr;
  Results results;  // There is at least one.
};

using FunctionRuns = std::vector<FunctionRun>;

// A dry run's cases have no outcome, and belong to no run.
bool is_in_function_run(const Result& result);

// They are in the order of their first results.
FunctionRuns function_runs(const Report& report);

// A function that is in several files has a run for each, with the file in its name.
FunctionRuns function_runs(const std::vector<ResultFile>& sources);

// Whether the function's results were compared with anything.
bool was_judged(const Result& result);

// Whether it was wrong, crashed or hung.
bool has_failed(const Result& result);

// How the function is called, such as "bhsd layout, head-tail shards, over gloo". It is empty if
// none of its cases ran.
std::string calling_text(const FunctionRun& run);

// "Python 3.11.2, torch 2.16.0"
std::string libraries_text(const Context& context);

// What qualifies the function's verdicts, with each note once.
std::vector<std::string> notes_of(const FunctionRun& run);

// Users' text may have any length. This makes it printable, and ends it with "..." if it has to be
// cut to about `most` bytes.
std::string shortened(std::string_view words, size_t most);

struct OutcomeCounts {
  std::string headline;               // "12 wrong", "68 right" or "Only 6 of 68 cases judged"
  std::string detail;                 // The other counts, and what was not judged at all.
  std::string_view separator = ", ";  // It joins the two in a sentence.
  Tone tone = Tone::plain;
};

// The counts for all the runs together. The tone is good only if most of each function was judged.
OutcomeCounts outcome_counts(const FunctionRuns& runs);

}  // namespace ringbench
