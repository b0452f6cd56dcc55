#include "tool/cli/run_output.hpp"

#include "tool/formats/files.hpp"
#include "tool/formats/results/result_reader.hpp"
#include "tool/formats/results/trace_json.hpp"
#include "tool/launch/cluster/cluster.hpp"
#include "tool/problem/result_metrics.hpp"
#include "tool/report/result_labels.hpp"

namespace ringbench {
namespace {

// The list of a dry run, or of a run that broke at once, is not worth keeping.
bool holds_results(const std::string& path) {
  if (!has_contents(path)) return false;
  try {
    return std::ranges::any_of(read_report(path).results, has_verdict);
  } catch (const Error&) {
    return true;  // It may be too large to read back.
  }
}

bool is_under_open_mpi() {
  const Cluster* cluster = Cluster::joined();
  return cluster != nullptr && cluster->launcher().name == "mpirun";
}

}  // namespace

RunOutput::RunOutput(std::optional<std::string> json_path, std::optional<std::string> trace_path)
    : json_path_(std::move(json_path)),
      trace_path_(std::move(trace_path)),
      has_earlier_results_(json_path_ && holds_results(*json_path_)) {}

bool RunOutput::keeps_earlier_results(const Report& report) const {
  return has_earlier_results_ && !answers_request(report.results);
}

void RunOutput::update(const Report& report) const {
  if (!keeps_earlier_results(report)) Output(json_path_).update(report);
}

void RunOutput::write_trace(const Report& report) const {
  if (!trace_path_) return;
  const auto was_traced = [](const Result& result) {
    return result.timing && !result.job.added && !result.job.c.has_impl();
  };
  if (std::ranges::none_of(report.results, was_traced)) {
    if (has_contents(*trace_path_)) tell_left_alone(*trace_path_, "no case was timed");
    return;
  }
  const CaseLabels labels = labels_of(report);
  std::vector<std::string> names(report.results.size());
  for (size_t i = 0; i < names.size(); ++i) names[i] = labels.name(report.results[i].job.c);
  const std::string json = trace_json(report.results, names);
  const std::string_view whole = json;
  replace_file(*trace_path_, {&whole, 1});
}

void RunOutput::finish(const Report& report, Document summary, bool was_interrupted) const {
  // The results are saved and shown even if the trace cannot be written.
  std::exception_ptr trace_failure;
  try {
    write_trace(report);
  } catch (...) {
    trace_failure = std::current_exception();
  }
  std::optional<std::string> path = json_path_;
  if (keeps_earlier_results(report)) {
    tell_left_alone(*path, "there is no new result");
    path.reset();
  }
  if (path && !is_stream(*path) && std::ranges::any_of(report.results, has_verdict))
    summary.add(Paragraph{.words = "Results: " + *path});
  if (was_interrupted && is_under_open_mpi()) {
    Output(path).finish_within_buffers(report, summary);
  } else {
    Output(path).finish(report, summary);
  }
  if (trace_failure) std::rethrow_exception(trace_failure);
}

}  // namespace ringbench
