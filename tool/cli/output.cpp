#include "tool/cli/output.hpp"

#include <cstdio>

#include "tool/formats/files.hpp"
#include "tool/formats/results/result_json.hpp"
#include "tool/report/document/terminal.hpp"

namespace ringbench {
namespace {

void write_json(const std::string& path, std::string_view json) { replace_file(path, {&json, 1}); }

}  // namespace

Output::Output(std::optional<std::string> json_path) : path_(std::move(json_path)) {
  if (path_) require_writable(*path_);
}

void Output::update(const Report& report) const {
  if (path_ && !is_stream(*path_)) write_json(*path_, result_json(report));
}

void Output::finish(const Report& report, const Document& summary) const {
  finish([&] { return result_json(report); }, summary);
}

void Output::finish(const std::function<std::string()>& json, const Document& summary) const {
  std::string lines;
  for (const Paragraph& block : summary.blocks) lines += block.words + "\n";
  try {
    if (path_) write_json(*path_, json());
  } catch (...) {
    std::fputs(lines.c_str(), stderr);  // all that is left of the results
    throw;
  }
  path_&& is_standard_output(*path_) ? void(std::fputs(lines.c_str(), stderr)) : print(lines);
}

}  // namespace ringbench
