// What a report says, apart from how it is drawn. All text is plain; whoever draws it escapes it.
#pragma once

#include <optional>
#include <variant>

#include "tool/report/document/table.hpp"

namespace ringbench {

struct Paragraph {
  std::string words;
};

struct Callout {
  Tone tone = Tone::plain;
  std::string lead;  // its first words, in bold
  std::string words;
  std::vector<std::string> details = {};
  std::vector<std::string> code = {};  // lines to copy
};

// A column in which every cell is empty is left out.
struct Table {
  std::string caption;
  std::vector<std::vector<Cell>> rows;
  // If there are parts, each row has a bar of their shares, which goes before column `bar_column`.
  std::vector<std::string> parts = {};
  std::vector<std::vector<double>> bars = {};
  size_t bar_column = 0;

  std::vector<size_t> columns() const;
  bool is_numeric(size_t column) const;
};

struct Point {
  std::string algorithm;
  int64_t x = 1;  // drawn on a logarithmic axis
  double y = 0;
  std::string tip;
  bool shared = false;  // ranks shared cores or GPUs
  bool failed = false;
  std::optional<double> ceiling = {};
};

// An algorithm's line goes through its highest point at each x.
struct Panel {
  std::string title;
  std::vector<Point> points;
};

struct Figure {
  enum Scale { kLinear, kPercent, kLogarithmic };  // panels share the first two

  std::string caption;
  std::string x_title, y_title;
  Scale scale = kLinear;
  std::vector<Panel> panels;
};

using Content = std::variant<Callout, Table, Figure>;

struct Section {
  std::string title;
  std::string method;  // what the figures are
  std::vector<Content> blocks;
  // What is shown only on request.
  std::string more_title = {};
  std::vector<Content> more = {};

  bool empty() const { return blocks.empty() && more.empty(); }

  // Adds the first `shown` to the blocks, and the others to `more`.
  void add(std::vector<Content> all, size_t shown);
};

// A headline figure.
struct Tile {
  std::string label, value, detail;
  Tone tone = Tone::plain;
};

struct Document {
  std::string title, subtitle;
  std::vector<Callout> warnings;
  std::vector<Tile> tiles;
  std::vector<Section> sections;
  std::vector<Paragraph> blocks = {};

  void add(Paragraph block) { blocks.push_back(std::move(block)); }
};

inline Document document_of_text(std::string lines) {
  Document document;
  if (lines.empty()) return document;
  lines.pop_back();
  document.add(Paragraph{.words = std::move(lines)});
  return document;
}

}  // namespace ringbench
