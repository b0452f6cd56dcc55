#include "tool/formats/results/trace_json.hpp"

#include <cmath>

#include "tool/base/text.hpp"
#include "tool/formats/json_builder.hpp"

namespace ringbench {
namespace {

// Perfetto wants thread numbers that are unique across processes.
int thread_of(int process, bool transfer) { return process + (transfer ? 2 : 1); }

Json name_event(const char* kind, int process, int thread, const std::string& name) {
  return object({{"ph", "M"},
                 {"name", kind},
                 {"pid", process},
                 {"tid", thread},
                 {"args", object({{"name", name}})}});
}

// In whole nanoseconds, so that rounding cannot make neighbours overlap.
double microseconds(double milliseconds) { return std::round(milliseconds * 1e6) / 1e3; }

}  // namespace

std::string trace_json(const std::vector<Result>& results, const std::vector<std::string>& names) {
  Json events = Json::array();
  int process = 0;
  double start_ms = 0;
  for (size_t i = 0; i < results.size(); ++i) {
    if (!results[i].timing) continue;
    double length_ms = 0;
    int rank = 0;
    for (const std::vector<Activity>& activities : results[i].timing->timeline) {
      process += 3;
      events.push_back(
          name_event("process_name", process, 0, text("{}: rank {}", names[i], rank++)));
      events.push_back(name_event("thread_name", process, thread_of(process, false), "compute"));
      events.push_back(name_event("thread_name", process, thread_of(process, true), "transfer"));
      for (const Activity& a : activities) {
        const double begin = microseconds(start_ms + a.begin_ms);
        events.push_back(object({{"ph", "X"},
                                 {"name", text("step {}", a.step)},
                                 {"cat", a.transfer ? "transfer" : "compute"},
                                 {"pid", process},
                                 {"tid", thread_of(process, a.transfer)},
                                 {"ts", begin},
                                 {"dur", microseconds(start_ms + a.end_ms) - begin}}));
        length_ms = std::max(length_ms, a.end_ms);
      }
    }
    start_ms += 1.1 * length_ms;
  }
  return dump_json(object({{"displayTimeUnit", "ms"}, {"traceEvents", events}})) + "\n";
}

}  // namespace ringbench
