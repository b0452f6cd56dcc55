#include "tool/formats/results/changes_json.hpp"

#include "tool/formats/json_builder.hpp"
#include "tool/formats/results/case_json.hpp"
#include "tool/formats/results/result_json.hpp"

namespace ringbench {
namespace {

Json job_json(const SavedResult& saved) {
  Json json = case_json(saved.c());
  json["inject"] = unless_off(saved.result->job.checking.fault);
  json["rehearsed"] = saved.result->placement.rehearsed;
  return json;
}

Json side_json(const Change::Side& side) {
  const Result& result = *side.saved.result;
  return object({{"file", side.saved.source->name},
                 {"status", name_of(result.status)},
                 {"reason", unless_off(result.reason)},
                 {"median_ms", side.median_ms},
                 {"runs", side.runs}});
}

Json change_json(const Change& change) {
  return object({{"case", job_json(change.after.saved)},
                 {"verdict", verdict_of(change)},
                 {"regression", change.regression},
                 {"ratio", change.ratio},
                 {"margin", change.margin},
                 {"old", side_json(change.before)},
                 {"new", side_json(change.after)}});
}

Json inconclusive_json(const Inconclusive& entry) {
  return object({{"case", entry.saved ? job_json(*entry.saved) : Json()},
                 {"reason", name_of(entry.doubt)},
                 {"ratio", entry.ratio}});
}

}  // namespace

std::string changes_json(const Changes& changes) {
  const Json json = object({{"schema", kResultSchema},
                            {"command", "compare"},
                            {"complete", changes.complete},
                            {"threshold", changes.threshold},
                            {"regressions", changes.regressions()},
                            {"inconclusive", list(changes.inconclusive, inconclusive_json)},
                            {"warnings", changes.warnings},
                            {"comparisons", list(changes.matched, change_json)},
                            {"only_old", list(changes.only_old, job_json)},
                            {"only_new", list(changes.only_new, job_json)}});
  return dump_json_file(json);
}

}  // namespace ringbench
