#include "tool/cli/output.hpp"

#include <cstdio>

#include "tool/formats/files.hpp"
#include "tool/formats/results/result_json.hpp"
#include "tool/report/document/terminal.hpp"
#include "tool/report/document/terminal_text.hpp"

namespace ringbench {
namespace {

void write_json(const std::string& path, std::string_view json) { replace_file(path, {&json, 1}); }

}  // namespace

Output::Output(const Options& options, OutputKind json_kind, std::vector<std::string> other_inputs)
    : json_path_(options.word("json")) {
  require_safe_outputs(options, json_kind, std::move(other_inputs));
}

void Output::update(const Report& report) const {
  if (json_path_ && !is_stream(*json_path_)) write_json(*json_path_, result_json(report));
}

void Output::finish(const Report& report, const Document& summary) const {
  finish([&] { return result_json(report); }, summary);
}

void Output::finish(const std::function<std::string()>& json, const Document& summary) const {
  const std::string lines = terminal_text_of(summary, output_colour());
  try {
    if (json_path_) write_json(*json_path_, json());
  } catch (...) {
    std::fputs(lines.c_str(), stderr);  // The summary is all that is left of the results.
    throw;
  }
  if (json_path_ && is_standard_output(*json_path_)) {
    std::fputs(lines.c_str(), stderr);
  } else {
    print(lines);
  }
}

}  // namespace ringbench
