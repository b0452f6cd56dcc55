// This sends what a command found to its two places: the JSON to its file, if the user named one,
// and the summary to standard output.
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

  // Replaces the file, so that it always holds every finished case. A pipe or a device cannot be
  // replaced, so it gets nothing until `finish`.
  void update(const Report& report) const;

  // If the JSON goes to standard output, the summary goes to standard error. `json` is called only
  // if there is a path for it.
  void finish(const Report& report, const Document& summary) const;
  void finish(const std::function<std::string()>& json, const Document& summary) const;

 private:
  std::optional<std::string> json_path_;
};

}  // namespace ringbench
