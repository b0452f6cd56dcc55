// The Markdown of each block is either empty or ends with a blank line.
#include "tool/report/document/markdown.hpp"

#include "tool/base/text.hpp"
#include "tool/report/document/escape.hpp"

namespace ringbench {
namespace {

std::string markdown_bold(std::string_view words) {
  const std::string escaped = markdown_text(words);
  if (escaped.empty()) return "";
  return "**" + escaped + "**";
}

std::string markdown_paragraph(std::string_view markdown) {
  markdown = trim(markdown);
  if (markdown.empty()) return "";
  return text("{}\n\n", markdown);
}

std::string markdown_of(const Paragraph& paragraph) {
  std::string markdown = markdown_bold(paragraph.lead);
  if (paragraph.words.starts_with(' ')) markdown += ' ';  // markdown_text trims it.
  return markdown_paragraph(markdown + markdown_text(paragraph.words));
}

std::string markdown_of(const ItemList& list) {
  if (list.items.empty()) return "";
  std::string lines;
  for (const ListItem& item : list.items) {
    lines += "- ";
    if (!item.mark.empty()) lines += markdown_bold(item.mark) + " ";
    lines += markdown_text(item.words) + "\n";
  }
  return lines + "\n";
}

std::string markdown_of(const Preformatted& block) {
  if (block.lines.empty()) return "";
  std::vector<std::string> lines = block.lines;
  if (block.is_one_command) lines = {join(block.lines, " ")};
  std::string code;
  for (const std::string& line : lines) code += printable(line) + "\n";
  // A fence is closed only by one as long as itself, so it must be longer than any in the text.
  std::string fence = "```";
  while (code.find(fence) != std::string::npos) fence += fence;
  return text("{0}text\n{1}{0}\n\n", fence, code);
}

std::string markdown_of(const BlankLine& /*blank*/) { return ""; }

std::string markdown_of(const Callout& callout) {
  std::string lines = markdown_of(Paragraph{.lead = callout.title, .words = " " + callout.words});
  lines += markdown_of(callout.details);
  lines += markdown_of(callout.code);
  for (const Listing& listing : callout.listings)
    lines += markdown_paragraph(markdown_text(listing.caption)) + markdown_of(listing.code);
  return lines;
}

std::string markdown_of(const Cell& cell) {
  if (cell.tone == Tone::bad || cell.tone == Tone::strong) return markdown_bold(cell.value);
  return markdown_text(cell.value);
}

std::string markdown_of(const Table& table) {
  const std::vector<size_t> columns = table.shown_columns();
  if (columns.empty()) return "";
  std::string headings = "|";
  std::string alignments = "|";
  for (const size_t column : columns) {
    headings += text(" {} |", markdown_text(table.heading(column)));
    alignments += table.is_numeric(column) ? "--:|" : "---|";
  }
  std::string lines = markdown_paragraph(markdown_text(table.caption));
  lines += headings + "\n";
  lines += alignments + "\n";
  for (const TableRow& row : table.rows) {
    lines += "|";
    for (const size_t column : columns) lines += text(" {} |", markdown_of(row[column]));
    lines += "\n";
  }
  return lines + "\n";
}

std::string markdown_of(const Chart& /*chart*/) { return ""; }
std::string markdown_of(const StackedChart& /*chart*/) { return ""; }
std::string markdown_of(const CardGrid& /*grid*/) { return ""; }

std::string markdown_of_blocks(const DocumentBlocks& blocks) {
  std::string lines;
  for (const DocumentBlock& block : blocks)
    lines += std::visit([](const auto& kind) { return markdown_of(kind); }, block);
  return lines;
}

// A section that holds only charts is left out with them.
std::string markdown_of(const Section& section) {
  const std::string body =
      markdown_of_blocks(section.blocks) + markdown_of_blocks(section.collapsed);
  if (body.empty()) return "";
  std::string lines = text("## {}\n\n", markdown_text(section.title));
  lines += markdown_paragraph(markdown_text(section.introduction));
  return lines + body;
}

std::string markdown_of_tiles(const std::vector<Tile>& tiles) {
  if (tiles.empty()) return "";
  std::string lines;
  for (const Tile& tile : tiles) {
    lines += text("- {}: {}", markdown_text(tile.label), markdown_bold(tile.value));
    if (!tile.detail.empty()) lines += text(" ({})", markdown_text(tile.detail));
    lines += "\n";
  }
  return lines + "\n";
}

}  // namespace

std::string markdown_of(const Document& document) {
  std::string lines;
  if (!document.title.empty()) lines += text("# {}\n\n", markdown_text(document.title));
  lines += markdown_paragraph(markdown_text(document.subtitle));
  for (const Callout& warning : document.warnings) lines += markdown_of(warning);
  lines += markdown_of_tiles(document.tiles);
  lines += markdown_of_blocks(document.blocks);
  for (const Section& section : document.sections) lines += markdown_of(section);
  if (!lines.empty()) lines.pop_back();  // No blank line follows the last block.
  return lines;
}

}  // namespace ringbench
