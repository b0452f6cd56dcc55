#include "tool/formats/results/trace_json.hpp"

#include <cmath>

#include "tool/base/text.hpp"
#include "tool/formats/json_builder.hpp"

namespace ringbench {
namespace {

// The numbers under which one rank is shown. Perfetto wants all of them to differ across processes.
struct TraceIds {
  int process;
  int compute_thread;
  int transfer_thread;
};

// `ordinal` counts the ranks of all results, from 1.
TraceIds trace_ids(int ordinal) {
  return {.process = 3 * ordinal,
          .compute_thread = 3 * ordinal + 1,
          .transfer_thread = 3 * ordinal + 2};
}

Json name_event(const char* kind, int process, int thread, const std::string& name) {
  return object({{"ph", "M"},
                 {"name", kind},
                 {"pid", process},
                 {"tid", thread},
                 {"args", object({{"name", name}})}});
}

// Times are rounded to whole nanoseconds, so that later rounding cannot make neighbours overlap.
double microseconds(double milliseconds) { return std::round(milliseconds * 1e6) / 1e3; }

// `start_ms` is where the activity's result begins in the trace.
Json activity_event(const Activity& activity, const TraceIds& ids, double start_ms) {
  const double begin = microseconds(start_ms + activity.begin_ms);
  const double end = microseconds(start_ms + activity.end_ms);
  const char* category = activity.transfer ? "transfer" : "compute";
  const int thread = activity.transfer ? ids.transfer_thread : ids.compute_thread;
  return object({{"ph", "X"},
                 {"name", text("step {}", activity.step)},
                 {"cat", category},
                 {"pid", ids.process},
                 {"tid", thread},
                 {"ts", begin},
                 {"dur", end - begin}});
}

}  // namespace

std::string trace_json(const std::vector<Result>& results, const std::vector<std::string>& names) {
  Json events = Json::array();
  int ranks_shown = 0;
  double start_ms = 0;
  for (size_t i = 0; i < results.size(); ++i) {
    if (!results[i].timing) continue;
    double length_ms = 0;
    int rank = 0;
    for (const std::vector<Activity>& activities : results[i].timing->timeline) {
      const TraceIds ids = trace_ids(++ranks_shown);
      const std::string name = text("{}: rank {}", names[i], rank++);
      events.push_back(name_event("process_name", ids.process, /*thread=*/0, name));
      events.push_back(name_event("thread_name", ids.process, ids.compute_thread, "compute"));
      events.push_back(name_event("thread_name", ids.process, ids.transfer_thread, "transfer"));
      for (const Activity& activity : activities) {
        events.push_back(activity_event(activity, ids, start_ms));
        length_ms = std::max(length_ms, activity.end_ms);
      }
    }
    start_ms += 1.1 * length_ms;  // The extra tenth leaves a visible gap before the next result.
  }
  return dump_json(object({{"displayTimeUnit", "ms"}, {"traceEvents", events}})) + "\n";
}

}  // namespace ringbench
