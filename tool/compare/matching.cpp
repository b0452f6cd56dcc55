#include "tool/compare/matching.hpp"

#include <filesystem>
#include <map>

#include "tool/base/text.hpp"
#include "tool/formats/results/case_key.hpp"
#include "tool/impl/impl_name.hpp"
#include "tool/problem/result_metrics.hpp"

namespace ringbench {
namespace {

// mine.py, ./mine.py and mine.py:attention are one function.
std::string plainest_spelling(std::string_view impl) {
  const std::string usual_function = ":" + ImplName{}.function;
  if (impl.ends_with(usual_function)) impl.remove_suffix(usual_function.size());
  return std::filesystem::path(impl).lexically_normal().string();
}

// Results match if their keys are equal. A rehearsal leaves out the transfers, so it never matches
// a real run.
std::string matching_key(const Result& result) {
  Case c = result.job.c;
  c.seed = 0;
  if (c.has_impl()) c.algorithm = c.impl = plainest_spelling(c.impl);
  const Checking& checking = result.job.checking;
  return text("{} {} {} {} {}", case_key(c), checking.fault, checking.input_std, checking.inputs,
              result.placement.rehearsed);
}

// A run that did not finish, such as a dry run, lists the cases that it never reached as skipped.
bool was_never_tried(const SavedResult& saved) {
  return !saved.source->report.complete && saved.result->status == Status::skipped;
}

}  // namespace

std::vector<CaseRuns> runs_by_case(const std::vector<ResultFile>& before,
                                   const std::vector<ResultFile>& after) {
  std::vector<CaseRuns> cases;
  std::map<std::string, size_t> index_by_key;
  const auto runs_of = [&](const SavedResult& saved) -> CaseRuns& {
    const auto [entry, is_new] =
        index_by_key.try_emplace(matching_key(*saved.result), cases.size());
    if (is_new) cases.emplace_back();
    return cases[entry->second];
  };
  for (const SavedResult& saved : saved_results(before)) {
    // The case at which an old run broke says nothing of how it used to do.
    const bool broke = saved.result->status == Status::error && !has_verdict(*saved.result) &&
                       !saved.source->report.complete;
    if (!was_never_tried(saved) && !broke) runs_of(saved).before.push_back(saved);
  }
  for (const SavedResult& saved : saved_results(after)) {
    if (!was_never_tried(saved)) runs_of(saved).after.push_back(saved);
  }
  return cases;
}

}  // namespace ringbench
