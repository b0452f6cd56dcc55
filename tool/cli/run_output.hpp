// Writes what `validate` and `sweep` found: the JSON as the run goes on, and at its end the trace
// and the summary. The files of an earlier run stay until there is a result to replace them.
#pragma once

#include "tool/cli/output.hpp"

namespace ringbench {

class RunOutput {
 public:
  // The paths must have been checked already.
  RunOutput(std::optional<std::string> json_path, std::optional<std::string> trace_path);

  void update(const Report& report) const;

  // The files are written first, so that whatever has been printed is in them.
  void finish(const Report& report, Document summary, bool was_interrupted = false) const;

 private:
  bool keeps_earlier_results(const Report& report) const;
  void write_trace(const Report& report) const;

  std::optional<std::string> json_path_;
  std::optional<std::string> trace_path_;
  bool has_earlier_results_;
};

}  // namespace ringbench
