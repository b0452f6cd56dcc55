#include "tool/report/document/html.hpp"

#include <algorithm>
#include <array>

#include "tool/base/text.hpp"
#include "tool/report/document/chart.hpp"
#include "tool/report/document/escape.hpp"
#include "tool/report/document/page_style.hpp"

namespace ringbench {
namespace {

std::string_view class_of(Tone tone) {
  constexpr std::array kClasses = {"", "good", "bad", "faint", "strong"};
  return kClasses[static_cast<size_t>(tone)];
}

// Nothing, if it would be empty.
std::string element(std::string_view tag, std::string_view classes, std::string_view html) {
  if (html.empty()) return "";
  const std::string attribute = trim(classes).empty() ? "" : text(" class=\"{}\"", trim(classes));
  return text("<{0}{1}>{2}</{0}>", tag, attribute, html);
}

std::string drawn(const Callout& note) {
  std::string details, code;
  for (const std::string& detail : note.details) details += element("li", "", html_text(detail));
  for (const std::string& line : note.code) code += html_text(line) + "\n";
  const std::string words = element("b", "", html_text(note.lead)) + " " + html_text(note.words);
  return element("div", text("note {}", class_of(note.tone)),
                 element("p", "", trim(words)) + element("ul", "", details) +
                     element("pre", "", code)) +
         "\n";
}

std::string bar_html(const Table& table, size_t row) {
  std::string spans;
  for (size_t part = 0; part < table.parts.size(); ++part) {
    const double percent = 100 * table.bars[row][part];
    if (percent < 0.05) continue;
    spans += text(R"(<i class="part{0}" style="width:{1:.1f}%" title="{2}: {1:.0f}%"></i>)", part,
                  percent, html_text(table.parts[part]));
  }
  return R"(<td class="bar"><div>)" + spans + "</div></td>";
}

std::string parts_legend(const Table& table) {
  std::string items;
  for (size_t part = 0; part < table.parts.size(); ++part)
    items += text(R"(<li><i class="part{}"></i>{}</li>)", part, html_text(table.parts[part]));
  return element("ul", "legend", items);
}

std::string grid_html(const Table& table) {
  constexpr size_t kLongestUnbroken = 28;
  const std::vector<size_t> columns = table.columns();
  const auto before_bar = std::ranges::lower_bound(columns, table.bar_column);
  std::string head;
  std::vector<std::string> rows(table.rows.size());
  bool headed = false;
  for (auto column = columns.begin(); column != columns.end(); ++column) {
    const bool bar = !table.parts.empty() && column == before_bar;
    const std::string& heading = table.rows.front()[*column].heading;
    const bool numeric = !heading.empty() && table.is_numeric(*column);
    headed |= !heading.empty();
    if (bar) head += "<th>share of the time</th>";
    head += text("<th{}>{}</th>", numeric ? R"( class="n")" : "", html_text(heading));
    for (size_t row = 0; row < rows.size(); ++row) {
      const Cell& cell = table.rows[row][*column];
      const char* kind = numeric ? "n" : cell.value.size() > kLongestUnbroken ? "long" : "";
      if (bar) rows[row] += bar_html(table, row);
      rows[row] += cell.value.empty() ? "<td></td>"
                                      : element("td", text("{} {}", kind, class_of(cell.tone)),
                                                html_text(cell.value));
    }
  }
  std::string body;
  for (const std::string& row : rows) body += "<tr>" + row + "</tr>\n";
  return text("<table>{}<tbody>{}</tbody></table>",
              headed ? "<thead><tr>" + head + "</tr></thead>\n" : "", body);
}

std::string drawn(const Table& table) {
  constexpr size_t kMostRowsShown = 18;
  const bool tall = table.rows.size() > kMostRowsShown;
  return text(R"(<div class="table{}{}">{}{}<div class="scroll" tabindex="0">{}</div>{}</div>)",
              table.parts.empty() ? "" : " whole", tall ? " tall" : "",
              element("p", "caption", html_text(table.caption)), parts_legend(table),
              grid_html(table),
              element("p", "rows",
                      tall ? grouped(std::ssize(table.rows)) + " rows; scroll for the rest" : "")) +
         "\n";
}

std::string drawn(const Figure& figure) { return figure_html(figure); }

std::string drawn(const std::vector<Content>& blocks) {
  std::string html;
  for (const Content& block : blocks)
    html += std::visit([](const auto& b) { return drawn(b); }, block);
  return element("div", "blocks", html);
}

// Whether it can share a row of the page with another.
bool is_narrow(const Section& section) {
  constexpr size_t kMostPanels = 3;
  constexpr size_t kMostCharacters = 76;
  size_t panels = 0;
  for (const Content& block : section.blocks) {
    if (const auto* figure = std::get_if<Figure>(&block)) panels += figure->panels.size();
    const auto* table = std::get_if<Table>(&block);
    if (table == nullptr) continue;
    size_t characters = table->parts.empty() ? 0 : kMostCharacters;
    for (const size_t column : table->columns()) {
      size_t widest = table->rows.front()[column].heading.size();
      for (const auto& row : table->rows) widest = std::max(widest, row[column].value.size());
      characters += widest + 2;
    }
    if (characters > kMostCharacters) return false;
  }
  return panels <= kMostPanels && section.more.empty();
}

std::string anchor_of(const Section& section) {
  return html_text(canonical(section.title.substr(0, section.title.find(' '))));
}

std::string drawn(const Section& section) {
  const std::string more =
      section.more.empty()
          ? ""
          : element("summary", "", html_text(section.more_title)) + drawn(section.more);
  return text("<section id=\"{}\"{}><h2>{}</h2>{}\n{}{}</section>\n", anchor_of(section),
              is_narrow(section) ? R"( class="narrow")" : "", html_text(section.title),
              element("p", "method", html_text(section.method)), drawn(section.blocks),
              element("details", "", more));
}

std::string drawn(const Tile& tile) {
  return element("div", text("tile {}", class_of(tile.tone)),
                 element("p", "label", html_text(tile.label)) +
                     element("p", "value", html_text(tile.value)) +
                     element("p", "detail", html_text(tile.detail))) +
         "\n";
}

}  // namespace

std::string html_of(const Document& document) {
  std::string warnings, tiles, sections;
  for (const Callout& warning : document.warnings) warnings += drawn(warning);
  for (const Tile& tile : document.tiles) tiles += drawn(tile);
  for (const Section& section : document.sections) sections += drawn(section);
  return text(R"(<!DOCTYPE html>
<html lang="en">
<head>
<meta charset="utf-8">
<meta http-equiv="Content-Security-Policy" content="default-src 'none'; style-src 'unsafe-inline'">
<meta name="viewport" content="width=device-width, initial-scale=1">
<title>{0}: {1}</title>
<style>{2}</style>
</head>
<body>
{3}<header><h1>{0}</h1><p>{1}</p></header>
<main>
{4}{5}
{6}</main>
</body>
</html>
)",
              html_text(document.title), html_text(document.subtitle), kPageStyle, chart_shapes(),
              warnings, element("div", "tiles", tiles), sections);
}

}  // namespace ringbench
