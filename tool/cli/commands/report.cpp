#include "tool/cli/commands/commands.hpp"
#include "tool/cli/sources.hpp"
#include "tool/formats/files.hpp"
#include "tool/report/csv.hpp"
#include "tool/report/document/escape.hpp"
#include "tool/report/document/html.hpp"
#include "tool/report/document/markdown.hpp"
#include "tool/report/sections/sections.hpp"

namespace ringbench {
namespace {

// By flag.
using Destinations = std::map<std::string_view, std::string>;

// Everything is vetted before anything is written.
Destinations destinations_of(const Options& options, const std::vector<std::string>& inputs) {
  Destinations taken;
  for (const std::string_view flag : {"html", "csv", "markdown"}) {
    const auto path = options.word(flag);
    if (!path) continue;
    require_not_an_input(flag, *path, inputs);
    // `report --html *.json` would lose the first file.
    if (canonical(*path).ends_with(".json"))
      refuse("--{} names the file to write, and {} looks like results; use another name", flag,
             quote(*path));
    for (const auto& [other, other_path] : taken) {
      if (same_file(*path, other_path) ||
          (is_standard_output(*path) && is_standard_output(other_path))) {
        refuse("--{} and --{} both name {}; use another file", other, flag, quote(*path));
      }
    }
    taken[flag] = *path;
  }
  if (taken.empty()) refuse("report needs --html, --csv or --markdown, with a file or -");
  return taken;
}

ExitCode report(const Invocation& invocation) {
  if (invocation.positionals.empty())
    refuse("report needs the results to draw: ringbench report FILE... --html OUT");
  const std::vector<std::string> inputs = result_paths(invocation.positionals);
  const Destinations destinations = destinations_of(invocation.options, inputs);
  const std::vector<ResultFile> sources = read_sources(inputs);
  for (const auto& [flag, path] : destinations) require_writable(path);
  for (const ResultFile& source : sources) {
    if (!source.report.complete)
      tell("warning", printable(quote(source.name)) + " is partial: its run did not finish");
  }
  const Document document = document_of(sources);
  for (const auto& [flag, path] : destinations) {
    const std::string content = flag == "csv"    ? csv_of(sources)
                                : flag == "html" ? html_of(document)
                                                 : markdown_of(document);
    const std::string_view whole = content;
    replace_file(path, {&whole, 1});
  }
  return ExitCode::success;
}

}  // namespace

const Command kReportCommand = {"report",
                                kReport,
                                "Draw saved results as one page, or as CSV or Markdown",
                                "report sweep.json validate.json --html report.html\n"
                                "report results/ --csv cases.csv --markdown -",
                                report,
                                true};

}  // namespace ringbench
