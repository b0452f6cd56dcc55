// This sends what a command found to its two places: the JSON to its file, if the user named one,
// and the summary to standard output.
#pragma once

#include <functional>
#include <optional>

#include "tool/cli/output_paths.hpp"
#include "tool/problem/report.hpp"
#include "tool/report/document/document.hpp"

namespace ringbench {

// Says that a file was not replaced, and why.
void tell_left_alone(const std::string& path, std::string_view why);

class Output {
 public:
  // It calls require_safe_outputs with these, so it belongs before the command's work.
  Output(const Options& options, OutputKind json_kind, std::vector<std::string> other_inputs = {});

  // The path must have been checked already. Without one, only the summary is written.
  explicit Output(std::optional<std::string> json_path) : json_path_(std::move(json_path)) {}

  // Replaces the file, so that it always holds every finished case. A pipe or a device cannot be
  // replaced, so it gets nothing until `finish`.
  void update(const Report& report) const;

  // If the JSON goes to standard output, the summary goes to standard error. `json` is called only
  // if there is a path for it.
  void finish(const Report& report, const Document& summary) const;
  void finish(const std::function<std::string()>& json, const Document& summary) const;

  // This takes the place of `finish` when Open MPI is stopping the job. Its mpirun then reads no
  // output until it has killed the ranks, so only what fits in the streams' buffers gets through.
  void finish_within_buffers(const Report& report, const Document& summary) const;

 private:
  std::optional<std::string> json_path_;
};

}  // namespace ringbench
