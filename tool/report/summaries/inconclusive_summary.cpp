#include "tool/report/summaries/inconclusive_summary.hpp"

#include <map>

#include "tool/base/text.hpp"
#include "tool/report/numbers.hpp"
#include "tool/report/result_labels.hpp"

namespace ringbench {
namespace {

std::string advice_for(Doubt doubt) {
  switch (doubt) {
    case Doubt::slower_within_noise:
      return "The slowdown is past the threshold, but noise could explain it. On an idle machine, "
             "run the old and the new sweep by turns, five or more times each, and compare the two "
             "folders.";
    case Doubt::fastest_run_slower:
      return "The typical run is within the threshold, but no new run is as fast as the best old "
             "ones. On an idle machine, add more runs by turns.";
    case Doubt::no_longer_timed:
      return "The old results have a time and the new ones do not. Use sweep for the new results.";
    case Doubt::failed_in_some_old_runs:
      return "It does not pass now, and passed only sometimes before. Find out why it fails.";
    case Doubt::missing_from_new:
      return "It passed before, and a new run was stopped or was a dry run. Repeat that run to its "
             "end.";
    case Doubt::missing_from_old:
      return "There is nothing to compare it with, because an old run was stopped or was a dry "
             "run. Repeat that run to its end.";
    case Doubt::nothing_passes:
      return "No case in common passes, so none could have regressed. Compare results that pass.";
    case Doubt::no_run_finished:
      return "There may be cases that neither side reached. Repeat both runs to their end.";
    case Doubt::function_not_compared:
      return "No case of some function is in both results and passes in either. Functions match by "
             "the name that --impl was given, so use the same one in both runs.";
  }
  __builtin_unreachable();
}

}  // namespace

void add_inconclusive_cases(Document& summary, const Changes& changes, const CaseLabels& labels) {
  std::map<Doubt, ItemList> cases_by_doubt;
  for (const Inconclusive& entry : changes.inconclusive) {
    ItemList& cases = cases_by_doubt[entry.doubt];
    if (!entry.saved) continue;
    std::string item = result_name(*entry.saved, labels);
    if (entry.ratio) item += text(": {} the old time", ratio_text(entry.ratio));
    cases.add(std::move(item));
  }
  for (auto& [doubt, cases] : cases_by_doubt) {
    summary.add(BlankLine{});
    summary.add(Paragraph{.lead = text("Inconclusive: {}", name_of(doubt))});
    if (!cases.items.empty()) summary.add(std::move(cases));
    summary.add(Paragraph{.words = advice_for(doubt), .wrap = Wrap::flush});
  }
}

}  // namespace ringbench
