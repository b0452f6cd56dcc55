#include "tool/cli/output.hpp"

#include <cstdio>

#include "tool/formats/files.hpp"
#include "tool/formats/results/result_json.hpp"
#include "tool/report/document/terminal.hpp"
#include "tool/report/document/terminal_text.hpp"

namespace ringbench {
namespace {

void write_json(const std::string& path, std::string_view json) { replace_file(path, {&json, 1}); }

// A summary ends with its failures and its counts, so it is the middle that is left out.
std::string shortened_to(size_t most_bytes, const std::string& lines) {
  if (lines.size() <= most_bytes) return lines;
  const std::string_view all = lines;
  const std::string_view first = all.substr(0, all.rfind('\n', most_bytes / 2) + 1);
  const std::string_view last = all.substr(all.find('\n', all.size() - most_bytes / 2) + 1);
  return text("{}  (Lines are left out here, because mpirun would lose them.)\n{}", first, last);
}

}  // namespace

void tell_left_alone(const std::string& path, std::string_view why) {
  tell("note", text("{} was left as it was, because {}", quote(path), why));
}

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

void Output::finish_within_buffers(const Report& report, const Document& summary) const {
  // Standard output is a terminal of 12 KiB, and standard error a pipe of 64 KiB.
  constexpr size_t kRoomInOutput = 8 << 10;
  constexpr size_t kRoomInErrors = 48 << 10;
  const std::string lines = terminal_text_of(summary, Colour::off);
  update(report);
  if (lines.size() <= kRoomInOutput && !(json_path_ && is_standard_output(*json_path_))) {
    print(lines);
  } else {
    std::fputs(shortened_to(kRoomInErrors, lines).c_str(), stderr);
  }
  if (json_path_ && is_stream(*json_path_)) write_json(*json_path_, result_json(report));
}

}  // namespace ringbench
