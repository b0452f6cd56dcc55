// This is the `report` command, which writes saved results as HTML, Markdown or CSV.
#include "tool/cli/commands/commands.hpp"
#include "tool/cli/sources.hpp"
#include "tool/formats/files.hpp"
#include "tool/report/csv.hpp"
#include "tool/report/document/escape.hpp"
#include "tool/report/document/html.hpp"
#include "tool/report/document/markdown.hpp"
#include "tool/report/document/terminal.hpp"
#include "tool/report/sections/sections.hpp"

namespace ringbench {
namespace {

// The path that each of --html, --csv and --markdown names, by flag.
using ReportPaths = std::map<std::string_view, std::string>;

// Refuses paths that would lose a file, before anything is written.
ReportPaths report_paths_of(const Options& options, const std::vector<std::string>& inputs) {
  ReportPaths paths;
  for (const std::string_view flag : {"html", "csv", "markdown"}) {
    const auto path = options.word(flag);
    if (!path) continue;
    require_not_an_input(flag, *path, inputs);
    // `report --html *.json` would replace the first of the results.
    if (canonical(*path).ends_with(".json")) {
      refuse("--{} names the file to write, and {} looks like results; use another name", flag,
             quote(*path));
    }
    for (const auto& [other, other_path] : paths) {
      if (same_file(*path, other_path) ||
          (is_standard_output(*path) && is_standard_output(other_path))) {
        refuse("--{} and --{} both name {}; use another file", other, flag, quote(*path));
      }
    }
    paths[flag] = *path;
  }
  if (paths.empty()) refuse("report needs --html, --csv or --markdown, with a file or -");
  return paths;
}

ExitCode report(const Invocation& invocation) {
  if (invocation.positionals.empty())
    refuse("report needs the results to draw: ringbench report FILE... --html OUT");
  const std::vector<std::string> inputs = result_paths(invocation.positionals);
  const ReportPaths paths = report_paths_of(invocation.options, inputs);
  const std::vector<ResultFile> sources = read_sources(inputs);
  for (const auto& [flag, path] : paths) require_writable(path);
  for (const ResultFile& source : sources) {
    if (!source.report.complete)
      tell("warning", printable(quote(source.name)) + " is partial: its run did not finish");
  }
  const auto write = [&](std::string_view flag, std::string_view content) {
    replace_file(paths.at(flag), {&content, 1});
  };
  const Document document = document_of(sources);
  if (paths.contains("csv")) write("csv", csv_of(sources));
  if (paths.contains("html")) write("html", html_of(document));
  if (paths.contains("markdown")) write("markdown", markdown_of(document));
  return ExitCode::success;
}

}  // namespace

const Command kReportCommand = {.name = "report",
                                .id = kReport,
                                .summary = "Draw saved results as one page, or as CSV or Markdown",
                                .examples =
                                    "report sweep.json validate.json --html report.html\n"
                                    "report results/ --csv cases.csv --markdown -",
                                .run = report,
                                .takes_positionals = true};

}  // namespace ringbench
