// This is the `report` command, which writes saved results as HTML, Markdown or CSV.
#include "tool/cli/commands/commands.hpp"
#include "tool/cli/output_paths.hpp"
#include "tool/cli/sources.hpp"
#include "tool/formats/files.hpp"
#include "tool/report/csv.hpp"
#include "tool/report/document/html.hpp"
#include "tool/report/document/markdown.hpp"
#include "tool/report/document/terminal.hpp"
#include "tool/report/sections/sections.hpp"

namespace ringbench {
namespace {

ExitCode report(const Invocation& invocation) {
  if (invocation.positionals.empty())
    refuse("report needs the results to draw: ringbench report FILE... --html OUT");
  const Options& options = invocation.options;
  const std::vector<std::string> inputs = result_paths(invocation.positionals);
  if (!options.has("html") && !options.has("csv") && !options.has("markdown"))
    refuse("report needs --html, --csv or --markdown, with a file or -");
  require_safe_outputs(options, OutputKind::results, inputs);
  const std::vector<ResultFile> sources = read_sources(inputs);
  for (const ResultFile& source : sources) {
    if (!source.report.complete)
      tell("warning", quote(source.name) + " is partial: its run did not finish");
  }
  const auto write = [&](std::string_view flag, std::string_view content) {
    replace_file(*options.word(flag), {&content, 1});
  };
  const Document document = document_of(sources);
  if (options.has("csv")) write("csv", csv_of(sources));
  if (options.has("html")) write("html", html_of(document));
  if (options.has("markdown")) write("markdown", markdown_of(document));
  return ExitCode::success;
}

}  // namespace

const Command kReportCommand = {.name = "report",
                                .id = kReport,
                                .summary = "Draw saved results as one page, or as CSV or Markdown",
                                .arguments = "FILE...",
                                .takes_files = true,
                                .examples =
                                    "report sweep.json validate.json --html report.html\n"
                                    "report results/ --csv cases.csv --markdown -",
                                .common_flags = "html csv markdown",
                                .run = report};

}  // namespace ringbench
