#include "tool/cli/run_exit_code.hpp"

#include <set>

#include "tool/problem/fail.hpp"
#include "tool/problem/result_metrics.hpp"
#include "tool/report/document/terminal.hpp"

namespace ringbench {
namespace {

std::optional<std::string> why_impl_is_unjudged(const std::vector<Result>& results) {
  std::set<std::string_view> judged;
  for (const Result& result : results) {
    if (has_verdict(result)) judged.insert(result.job.c.impl);
  }
  for (const Result& result : results) {
    const Case& c = result.job.c;
    if (c.has_impl() && !judged.contains(c.impl))
      return text("no case of {} can run: {}", quote(c.impl), result.reason);
  }
  return {};
}

}  // namespace

std::optional<std::string> why_unanswered(const std::vector<Result>& results) {
  if (auto reason = why_impl_is_unjudged(results)) return reason;
  if (answers_request(results)) return {};
  const auto was_asked_for = [](const Result& result) { return !result.job.added; };
  const bool only_one = std::ranges::count_if(results, was_asked_for) == 1;
  return text("{} skipped: {}", only_one ? "the case is" : "every case is",
              std::ranges::find_if(results, was_asked_for)->reason);
}

ExitCode exit_code_for_skips(int64_t skipped, bool no_skip) {
  if (skipped == 0 || !no_skip) return ExitCode::success;
  tell("error", text("--no-skip is given, and the run skipped {}", counted(skipped, "case")));
  return ExitCode::failed;
}

ExitCode exit_code_of_run(const std::vector<Result>& results, bool failed, bool no_skip) {
  const auto count = [&](Status status) {
    return std::ranges::count(results, status, &Result::status);
  };
  const bool broke = count(Status::error) > 0;
  if (const auto reason = why_unanswered(results)) {
    const bool is_outweighed = answers_request(results) && (failed || broke);
    if (!is_outweighed) refuse("{}", *reason);
    tell("error", *reason);
  }
  const ExitCode for_skips = exit_code_for_skips(count(Status::skipped), no_skip);
  if (failed || for_skips != ExitCode::success) return ExitCode::failed;
  return broke ? ExitCode::broken : ExitCode::success;
}

}  // namespace ringbench
