#include "tool/report/document/terminal_text.hpp"

#include <algorithm>
#include <cctype>

#include "tool/base/text.hpp"
#include "tool/report/document/escape.hpp"

namespace ringbench {
namespace {

// Tables, lists and preformatted lines are indented by this much, and so is a hanging line.
constexpr size_t kIndentStep = 2;

// The parameters of the ANSI "select graphic rendition" code.
std::string_view ansi_style(Tone tone) {
  switch (tone) {
    case Tone::plain:
      return "0";
    case Tone::good:
      return "32";
    case Tone::bad:
      return "1;31";
    case Tone::faint:
      return "2";
    case Tone::strong:
      return "1";
  }
  __builtin_unreachable();
}

// Lays out text that begins at `column`.
std::string laid_out(const std::string& words, size_t column, Wrap wrap) {
  switch (wrap) {
    case Wrap::none:
      return words;
    case Wrap::flush:
      return wrapped(words, column, column);
    case Wrap::hanging:
      return wrapped(words, column, column + kIndentStep);
  }
  __builtin_unreachable();
}

// Escapes the parts of a command, and fills lines with them. All but the last end in a backslash.
std::vector<std::string> continued_lines(const std::vector<std::string>& parts) {
  constexpr std::string_view kContinuation = " \\";
  constexpr size_t kRoom = kTerminalColumns - kIndentStep - kContinuation.size();
  std::vector<std::string> lines;
  for (const std::string& part : parts) {
    const std::string shown = printable(part);
    if (lines.empty()) {
      lines.push_back(shown);
    } else if (lines.back().size() + 1 + shown.size() <= kRoom) {
      lines.back() += " " + shown;
    } else {
      lines.back() += kContinuation;
      lines.push_back(std::string(kIndentStep, ' ') + shown);
    }
  }
  return lines;
}

struct ColumnLayout {
  size_t width = 0;
  bool right_aligned = false;
};

// One figure is enough to align a column on the right, so that a word such as "skipped" among
// times does not break their alignment.
ColumnLayout column_layout(const Table& table, size_t column) {
  ColumnLayout layout{.width = printable(table.heading(column)).size()};
  for (const TableRow& row : table.rows) {
    const std::string value = printable(row[column].value);
    layout.width = std::max(layout.width, value.size());
    if (!value.empty() && std::isdigit(static_cast<unsigned char>(value.front())) != 0)
      layout.right_aligned = true;
  }
  return layout;
}

class TerminalWriter {
 public:
  explicit TerminalWriter(Colour colour) : colour_(colour) {}

  const std::string& written() const { return written_; }

  void write(const Document& document) {
    if (!document.title.empty()) write(Paragraph{.lead = document.title});
    write_if_any(document.subtitle);
    for (const Callout& warning : document.warnings) write(warning);
    for (const Tile& tile : document.tiles) write(tile);
    write_blocks(document.blocks);
    for (const Section& section : document.sections) write(section);
  }

 private:
  void write(const Section& section) {
    if (!written_.empty()) write(BlankLine{});
    write(Paragraph{.lead = section.title});
    write_if_any(section.introduction);
    write_blocks(section.blocks);
    write_blocks(section.collapsed);
  }

  void write(const Tile& tile) {
    std::string line = text("{}: {}", printable(tile.label), styled(tile.value, tile.tone));
    if (!tile.detail.empty()) line += text(" ({})", printable(tile.detail));
    write_line(kIndentStep, line);
  }

  void write_blocks(const DocumentBlocks& blocks) {
    for (const DocumentBlock& block : blocks)
      std::visit([this](const auto& kind) { this->write(kind); }, block);
  }

  void write(const Paragraph& paragraph) {
    std::string words;
    if (!paragraph.lead.empty()) words = styled(paragraph.lead, paragraph.lead_tone);
    words += printable(paragraph.words);
    write_line(paragraph.indent, laid_out(words, paragraph.indent, paragraph.wrap));
  }

  void write(const ItemList& list) {
    constexpr size_t kMarkWidth = 6;
    for (const ListItem& item : list.items) {
      std::string line;
      size_t column = kIndentStep;
      if (!item.mark.empty()) {
        line = styled(text("{:<{}}", item.mark, kMarkWidth), item.mark_tone) + " ";
        column += kMarkWidth + 1;
      }
      write_line(kIndentStep, line + laid_out(printable(item.words), column, list.wrap));
    }
  }

  void write(const Preformatted& block) {
    if (block.is_one_command) {
      for (const std::string& line : continued_lines(block.lines)) write_line(kIndentStep, line);
      return;
    }
    for (const std::string& line : block.lines) write_line(kIndentStep, printable(line));
  }

  void write(const BlankLine& /*blank*/) { written_ += '\n'; }

  void write(const Callout& callout) {
    Paragraph opening{.lead = callout.title, .wrap = Wrap::hanging};
    if (callout.tone != Tone::plain) opening.lead_tone = callout.tone;
    if (!callout.words.empty()) opening.words = " " + callout.words;
    write(opening);
    write(callout.details);
    write(callout.code);
    for (const Listing& listing : callout.listings) write(listing);
  }

  // A command stays on one line here, so that a copy of that line is the whole of it.
  void write(const Listing& listing) {
    if (!listing.caption.empty())
      write(Paragraph{.words = listing.caption, .indent = kIndentStep, .wrap = Wrap::hanging});
    for (const std::string& line : listing.code.lines) write_line(2 * kIndentStep, printable(line));
  }

  void write(const Table& table) {
    const std::vector<size_t> columns = table.shown_columns();
    if (columns.empty()) return;
    std::string headings;
    bool has_headings = false;
    std::vector<std::string> rows(table.rows.size());
    for (const size_t column : columns) {
      const ColumnLayout layout = column_layout(table, column);
      has_headings |= !table.heading(column).empty();
      headings += aligned(table.heading(column), Tone::strong, layout);
      for (size_t row = 0; row < rows.size(); ++row) {
        const Cell& cell = table.rows[row][column];
        rows[row] += aligned(cell.value, cell.tone, layout);
      }
    }
    write_if_any(table.caption);
    if (has_headings) write_table_line(headings);
    for (const std::string& row : rows) write_table_line(row);
  }

  void write(const Chart& /*chart*/) {}
  void write(const StackedChart& /*chart*/) {}
  void write(const CardGrid& /*grid*/) {}

  void write_if_any(const std::string& words) {
    if (!words.empty()) write(Paragraph{.words = words, .wrap = Wrap::flush});
  }

  void write_table_line(const std::string& line) {
    write_line(0, line.substr(0, line.find_last_not_of(' ') + 1));
  }

  // The line must be escaped already.
  void write_line(size_t indent, const std::string& line) {
    if (!line.empty()) written_.append(indent, ' ');
    written_ += line;
    written_ += '\n';
  }

  // Escapes the words, and colours them if colour is on.
  std::string styled(std::string_view words, Tone tone) const {
    if (colour_ == Colour::off || tone == Tone::plain) return printable(words);
    return text("\033[{}m{}\033[0m", ansi_style(tone), printable(words));
  }

  // A cell, with the gap that goes before it.
  std::string aligned(std::string_view value, Tone tone, const ColumnLayout& layout) const {
    const std::string gap(kIndentStep, ' ');
    const std::string padding(layout.width - printable(value).size(), ' ');
    if (layout.right_aligned) return gap + padding + styled(value, tone);
    return gap + styled(value, tone) + padding;
  }

  Colour colour_;
  std::string written_;
};

}  // namespace

std::string terminal_text_of(const Document& document, Colour colour) {
  TerminalWriter writer(colour);
  writer.write(document);
  return writer.written();
}

}  // namespace ringbench
