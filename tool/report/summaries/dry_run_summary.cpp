// This builds what --dry-run prints.
#include "tool/base/text.hpp"
#include "tool/report/numbers.hpp"
#include "tool/report/result_labels.hpp"
#include "tool/report/summaries/summaries.hpp"

namespace ringbench {
namespace {

TableRow scheduled_row(const ScheduledJob& scheduled, const CaseLabels& labels) {
  std::string time, note;
  if (scheduled.skip) {
    note = "skipped: " + *scheduled.skip;
  } else {
    time = duration_text(scheduled.seconds);
  }
  TableRow row = labels.cells(scheduled.job.c);
  row.push_back({"memory a rank", nonzero_bytes_text(scheduled.bytes_per_rank)});
  row.push_back({"estimated time", time});
  row.push_back({.value = note, .tone = Tone::faint});
  return row;
}

}  // namespace

Document dry_run_summary(const std::vector<ScheduledJob>& schedule) {
  std::vector<const Case*> cases;
  cases.reserve(schedule.size());
  for (const ScheduledJob& scheduled : schedule) cases.push_back(&scheduled.job.c);
  const CaseLabels labels(cases);
  Table table;
  double seconds = 0;
  int64_t count = 0;
  for (const ScheduledJob& scheduled : schedule) {
    table.rows.push_back(scheduled_row(scheduled, labels));
    if (scheduled.skip) continue;
    seconds += scheduled.seconds;
    ++count;
  }
  Document summary;
  summary.add(Paragraph{.words = labels.shared()});
  summary.add(BlankLine{});
  summary.add(std::move(table));
  summary.add(BlankLine{});
  summary.add(Paragraph{.words = text("{} would run, in roughly {}.", counted(count, "case"),
                                      duration_text(seconds))});
  return summary;
}

}  // namespace ringbench
