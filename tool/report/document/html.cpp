#include "tool/report/document/html.hpp"

#include <algorithm>

#include "tool/base/text.hpp"
#include "tool/report/document/chart.hpp"
#include "tool/report/document/escape.hpp"
#include "tool/report/document/page_style.hpp"
#include "tool/report/document/stacked_chart.hpp"

namespace ringbench {
namespace {

std::string_view css_class(Tone tone) {
  switch (tone) {
    case Tone::plain:
      return "";
    case Tone::good:
      return "good";
    case Tone::bad:
      return "bad";
    case Tone::faint:
      return "faint";
    case Tone::strong:
      return "strong";
  }
  __builtin_unreachable();
}

std::string class_attribute(std::string_view classes) {
  if (trim(classes).empty()) return "";
  return text(" class=\"{}\"", trim(classes));
}

// An element without content is left out.
std::string html_element(std::string_view tag, std::string_view classes, std::string_view html) {
  if (html.empty()) return "";
  return text("<{0}{1}>{2}</{0}>", tag, class_attribute(classes), html);
}

std::string html_element(std::string_view tag, std::string_view html) {
  return html_element(tag, "", html);
}

// The style sheet has a variable for each coloured tone, named as its class is.
std::string html_bold(std::string_view words, Tone tone) {
  if (words.empty() || tone == Tone::plain || tone == Tone::strong)
    return html_element("b", html_text(words));
  return text(R"css(<b style="color:var(--{})">{}</b>)css", css_class(tone), html_text(words));
}

std::string html_of(const Paragraph& paragraph) {
  return html_element("p",
                      html_bold(paragraph.lead, paragraph.lead_tone) + html_text(paragraph.words));
}

std::string html_of(const ItemList& list) {
  std::string items;
  for (const ListItem& item : list.items) {
    std::string html;
    if (!item.mark.empty()) html = html_bold(item.mark, item.mark_tone) + " ";
    items += html_element("li", html + html_text(item.words));
  }
  return html_element("ul", items);
}

std::string html_of(const Preformatted& block) {
  if (block.is_one_command) {
    std::vector<std::string> parts;
    parts.reserve(block.lines.size());
    for (const std::string& part : block.lines)
      parts.push_back(html_element("span", html_text(part)));
    return html_element("pre", "command", join(parts, " "));
  }
  std::string lines;
  for (const std::string& line : block.lines) lines += html_text(line) + "\n";
  return html_element("pre", lines);
}

std::string html_of(const BlankLine& /*blank*/) { return ""; }

std::string html_of(const Callout& callout) {
  const std::string words =
      html_element("b", html_text(callout.title)) + " " + html_text(callout.words);
  std::string html = html_element("p", trim(words));
  html += html_of(callout.details);
  html += html_of(callout.code);
  for (const Listing& listing : callout.listings)
    html += html_element("p", "listing", html_text(listing.caption)) + html_of(listing.code);
  return html_element("div", text("note {}", css_class(callout.tone)), html) + "\n";
}

std::string bar_html(const TableBars& bars, size_t row) {
  constexpr double kLeastPercentDrawn = 0.05;
  std::string spans;
  for (size_t part = 0; part < bars.parts.size(); ++part) {
    const double percent = 100 * bars.shares[row][part];
    if (percent < kLeastPercentDrawn) continue;
    spans += text(R"(<i class="part{0}" style="width:{1:.1f}%" title="{2}: {1:.0f}%"></i>)", part,
                  percent, html_text(bars.parts[part]));
  }
  return R"(<td class="bar"><div>)" + spans + "</div></td>";
}

std::string bar_legend_html(const TableBars& bars) {
  std::string items;
  for (size_t part = 0; part < bars.parts.size(); ++part)
    items += text(R"(<li><i class="part{}"></i>{}</li>)", part, html_text(bars.parts[part]));
  return html_element("ul", "legend", items);
}

// The class "n" aligns a column on the right.
std::string_view column_class(const Table& table, size_t column) {
  if (!table.heading(column).empty() && table.is_numeric(column)) return "n";
  return "";
}

// The class "long" lets a cell's text wrap.
std::string cell_html(const Cell& cell, std::string_view kind) {
  constexpr size_t kLongestUnwrapped = 28;
  if (cell.value.empty()) return "<td></td>";
  if (kind.empty() && cell.value.size() > kLongestUnwrapped) kind = "long";
  return html_element("td", text("{} {}", kind, css_class(cell.tone)), html_text(cell.value));
}

std::string table_element(const Table& table) {
  std::string headings;
  bool has_headings = false;
  std::vector<std::string> rows(table.rows.size());
  bool bars_to_draw = !table.bars.parts.empty();
  for (const size_t column : table.shown_columns()) {
    if (bars_to_draw && column >= table.bars.before_column) {
      headings += "<th>share of the time</th>";
      for (size_t row = 0; row < rows.size(); ++row) rows[row] += bar_html(table.bars, row);
      bars_to_draw = false;
    }
    const std::string_view kind = column_class(table, column);
    has_headings |= !table.heading(column).empty();
    headings += text("<th{}>{}</th>", class_attribute(kind), html_text(table.heading(column)));
    for (size_t row = 0; row < rows.size(); ++row)
      rows[row] += cell_html(table.rows[row][column], kind);
  }
  std::string html = "<table>";
  if (has_headings) html += "<thead><tr>" + headings + "</tr></thead>\n";
  html += "<tbody>";
  for (const std::string& row : rows) html += "<tr>" + row + "</tr>\n";
  return html + "</tbody></table>";
}

std::string html_of(const Table& table) {
  constexpr size_t kMostRowsWithoutScrolling = 18;
  const bool tall = !table.never_scrolls && table.rows.size() > kMostRowsWithoutScrolling;
  std::string classes = "table";
  if (!table.bars.parts.empty()) classes += " whole";  // Bars take the page's whole width.
  if (tall) classes += " tall";

  std::string html = html_element("p", "caption", html_text(table.caption));
  html += bar_legend_html(table.bars);
  html += text(R"(<div class="scroll" tabindex="0">{}</div>)", table_element(table));
  if (tall) {
    html += html_element("p", "rows",
                         text("{} rows; scroll for the rest", grouped(std::ssize(table.rows))));
  }
  return html_element("div", classes, html) + "\n";
}

std::string html_of(const Chart& chart) { return chart_html(chart); }
std::string html_of(const StackedChart& chart) { return stacked_chart_html(chart); }

// A narrow page has no row of headings, and shows `data-column` in each cell.
std::string card_html(const Card& card, std::string_view column) {
  std::string html = html_bold(card.title, card.tone);
  html += html_element("em", html_text(card.mark));
  html += html_element("p", html_text(card.figure));
  html += html_element("p", "detail", html_text(card.detail));
  const std::string classes =
      text("{} {}", css_class(card.tone), card.mark.empty() ? "" : "marked");
  return text(R"(<td data-column="{}"{}>{}</td>)", html_text(column), class_attribute(classes),
              html);
}

std::string html_of(const CardGrid& grid) {
  std::string html = "<table><thead><tr><th></th>";
  for (const std::string& column : grid.columns) html += html_element("th", html_text(column));
  html += "</tr></thead>\n<tbody>";
  for (const CardRow& row : grid.rows) {
    html += text(R"(<tr><th scope="row">{}</th>)", html_text(row.heading));
    for (size_t i = 0; i < row.cards.size(); ++i) html += card_html(row.cards[i], grid.columns[i]);
    html += "</tr>\n";
  }
  return text(R"(<div class="cards scroll" tabindex="0">{}</tbody></table></div>)", html);
}

std::string html_of_blocks(const DocumentBlocks& blocks) {
  std::string html;
  for (const DocumentBlock& block : blocks)
    html += std::visit([](const auto& kind) { return html_of(kind); }, block);
  return html_element("div", "blocks", html);
}

bool fits_half_a_page(const Table& table) {
  constexpr size_t kMostCharacters = 76;
  return table.bars.parts.empty() && table.width() <= kMostCharacters;
}

// Whether the section can share a row of the page with another.
bool is_narrow(const Section& section) {
  constexpr size_t kMostPanels = 3;
  if (section.is_wide) return false;
  size_t panels = 0;
  for (const DocumentBlock& block : section.blocks) {
    if (const auto* chart = std::get_if<Chart>(&block)) panels += chart->panels.size();
    const auto* table = std::get_if<Table>(&block);
    if (table != nullptr && !fits_half_a_page(*table)) return false;
  }
  return panels <= kMostPanels && section.collapsed.empty();
}

// A link can name a section by the first word of its title.
std::string anchor_of(const Section& section) {
  return html_text(canonical(section.title.substr(0, section.title.find(' '))));
}

std::string html_of(const Section& section) {
  std::string html = text(R"(<section id="{}")", anchor_of(section));
  if (is_narrow(section)) html += class_attribute("narrow");
  html += text("><h2>{}</h2>", html_text(section.title));
  html += html_element("p", "method", html_text(section.introduction)) + "\n";
  html += html_of_blocks(section.blocks);
  if (!section.collapsed.empty()) {
    const std::string title = html_element("summary", html_text(section.collapsed_title));
    html += html_element("details", title + html_of_blocks(section.collapsed));
  }
  return html + "</section>\n";
}

// A browser would break a flag after its dashes.
std::string tile_value_html(const std::string& value) {
  std::vector<std::string> words;
  for (const std::string& word : split(value, ' ')) {
    words.push_back(html_text(word));
    if (word.starts_with("--")) words.back() = html_element("span", words.back());
  }
  return join(words, " ");
}

std::string html_of(const Tile& tile) {
  std::string html = html_element("p", "label", html_text(tile.label));
  html += html_element("p", "value", tile_value_html(tile.value));
  html += html_element("p", "detail", html_text(tile.detail));
  return html_element("div", text("tile {}", css_class(tile.tone)), html) + "\n";
}

// The policy stops the browser from running or fetching anything, should some text escape.
constexpr std::string_view kPageOpening = R"(<!DOCTYPE html>
<html lang="en">
<head>
<meta charset="utf-8">
<meta http-equiv="Content-Security-Policy" content="default-src 'none'; style-src 'unsafe-inline'">
<meta name="viewport" content="width=device-width, initial-scale=1">
)";

}  // namespace

std::string html_of(const Document& document) {
  const std::string title = html_text(document.title);
  const std::string subtitle = html_text(document.subtitle);
  std::string page(kPageOpening);
  page += text("<title>{}", title);
  if (!subtitle.empty()) page += ": " + subtitle;
  page += "</title>\n";
  page += text("<style>{}</style>\n", kPageStyle);
  page += "</head>\n<body>\n";
  page += chart_shapes();
  page += html_element("header", html_element("h1", title) + html_element("p", subtitle));
  page += "\n<main>\n";
  for (const Callout& warning : document.warnings) page += html_of(warning);
  std::string tiles;
  for (const Tile& tile : document.tiles) tiles += html_of(tile);
  page += html_element("div", "tiles", tiles) + "\n";
  page += html_element("section", html_of_blocks(document.blocks));
  for (const Section& section : document.sections) page += html_of(section);
  return page + "</main>\n</body>\n</html>\n";
}

}  // namespace ringbench
