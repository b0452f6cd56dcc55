// This is the `plan` command, which describes the plans of cases without running them.
#include "tool/cli/commands/commands.hpp"
#include "tool/cli/jobs.hpp"
#include "tool/cli/output.hpp"
#include "tool/formats/results/plan_json.hpp"
#include "tool/report/document/terminal.hpp"
#include "tool/report/summaries/plan_summary.hpp"

namespace ringbench {
namespace {

ExitCode plan(const Invocation& invocation) {
  const Defaults defaults{.ranks = {4}, .seq_lens = {16 << 10}};
  const JobSet set(invocation.options);
  const std::vector<Job> jobs = set.jobs(defaults);
  const Output output(invocation.options, OutputKind::plans);
  std::vector<Outline> outlines;
  outlines.reserve(jobs.size());
  for (const Job& job : jobs) outlines.push_back(outline_of(job.c));
  const auto is_supported = [](const Outline& outline) { return !outline.why_unsupported; };
  if (std::ranges::none_of(outlines, is_supported)) refuse("{}", *outlines.front().why_unsupported);
  for (const std::string& note : set.model_notes(defaults)) tell("note", note);
  output.finish([&] { return plan_json(outlines); }, plan_summary(outlines));
  return ExitCode::success;
}

}  // namespace

const Command kPlanCommand = {
    .name = "plan",
    .id = kPlan,
    .summary = "Show what each rank holds, computes and sends, without running anything",
    .examples =
        "plan --algorithm zigzag --ranks 4 --seq-len 16k\n"
        "plan --algorithm all --ranks 8 --seq-len 1m --heads 32 --kv-heads 8\n"
        "plan --algorithm hybrid --ranks 1024 --seq-len 16m --backward --json plan.json",
    .common_flags = "algorithm ranks seq-len model backward json",
    .run = plan};

}  // namespace ringbench
