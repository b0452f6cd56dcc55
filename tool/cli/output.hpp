// Where a command's report goes: the JSON to its file, and the summary to standard output.
#pragma once

#include <functional>
#include <optional>

#include "tool/problem/report.hpp"
#include "tool/report/document/document.hpp"

namespace ringbench {

class Output {
 public:
  // Fails now if the JSON could not be written later.
  explicit Output(std::optional<std::string> json_path);

  // Replaces the file, so that it always holds every finished case.
  void update(const Report& report) const;

  // With the JSON on standard output, the summary goes to standard error.
  void finish(const Report& report, const Document& summary) const;
  void finish(const std::function<std::string()>& json, const Document& summary) const;

 private:
  std::optional<std::string> path_;
};

}  // namespace ringbench
