#include "tool/report/document/markdown.hpp"

#include "tool/base/text.hpp"
#include "tool/report/document/escape.hpp"

namespace ringbench {
namespace {

std::string bold(std::string_view words) {
  const std::string plain = markdown_text(words);
  return plain.empty() ? "" : "**" + plain + "**";
}

std::string paragraph(const std::string& markdown) {
  return markdown.empty() ? "" : markdown + "\n\n";
}

std::string markdown_of(const Callout& note) {
  std::string lines =
      paragraph(std::string(trim(bold(note.lead) + " " + markdown_text(note.words))));
  for (const std::string& detail : note.details) lines += "- " + markdown_text(detail) + "\n";
  if (!note.details.empty()) lines += "\n";
  if (note.code.empty()) return lines;
  // A fence is closed only by one as long as itself.
  std::string fence = "```";
  std::string code;
  for (const std::string& line : note.code) code += printable(line) + "\n";
  while (code.find(fence) != std::string::npos) fence += fence;
  return text("{0}{1}text\n{2}{1}\n\n", lines, fence, code);
}

std::string markdown_of(const Table& table) {
  const std::vector<size_t> columns = table.columns();
  if (columns.empty()) return "";
  std::string head = "|";
  std::string rule = "|";
  for (const size_t column : columns) {
    head += text(" {} |", markdown_text(table.rows.front()[column].heading));
    rule += table.is_numeric(column) ? "--:|" : "---|";
  }
  std::string lines = text("{}{}\n{}\n", paragraph(markdown_text(table.caption)), head, rule);
  for (const std::vector<Cell>& row : table.rows) {
    lines += "|";
    for (const size_t column : columns) {
      const Cell& cell = row[column];
      const bool stands_out = cell.tone == Tone::bad || cell.tone == Tone::strong;
      lines += text(" {} |", stands_out ? bold(cell.value) : markdown_text(cell.value));
    }
    lines += "\n";
  }
  return lines + "\n";
}

std::string markdown_of(const Figure& /*figure*/) { return ""; }

std::string markdown_of(const Section& section) {
  std::string body;
  for (const auto* blocks : {&section.blocks, &section.more}) {
    for (const Content& block : *blocks)
      body += std::visit([](const auto& b) { return markdown_of(b); }, block);
  }
  if (body.empty()) return "";
  return text("## {}\n\n{}{}", markdown_text(section.title),
              paragraph(markdown_text(section.method)), body);
}

}  // namespace

std::string markdown_of(const Document& document) {
  std::string lines = text("# {}\n\n{}", markdown_text(document.title),
                           paragraph(markdown_text(document.subtitle)));
  for (const Callout& warning : document.warnings) lines += markdown_of(warning);
  for (const Tile& tile : document.tiles) {
    lines += text("- {}: {}{}\n", markdown_text(tile.label), bold(tile.value),
                  tile.detail.empty() ? "" : " (" + markdown_text(tile.detail) + ")");
  }
  if (!document.tiles.empty()) lines += "\n";
  for (const Section& section : document.sections) lines += markdown_of(section);
  lines.pop_back();  // the blank line after the last block
  return lines;
}

}  // namespace ringbench
