// A document is what a command has to say, apart from how it is shown. Every summary and report is
// built as one, and terminal_text.hpp, markdown.hpp and html.hpp each write any document.
//
// All text in a document is plain, and any of it may have come from a user or a file. The writers
// escape it and add colour, so the code that builds a document does neither.
#pragma once

#include <cstdint>
#include <optional>
#include <variant>

#include "tool/report/document/table.hpp"

namespace ringbench {

// How long text is laid out in a terminal. A page always wraps it to the window.
enum class Wrap {
  none,     // It stays on one line.
  flush,    // Later lines begin under the first.
  hanging,  // Later lines are indented further than the first.
};

struct Paragraph {
  std::string lead;  // The opening words, which stand out.
  Tone lead_tone = Tone::strong;
  std::string words;  // They follow the lead directly, so they bring their own space or colon.
  size_t indent = 0;  // in a terminal's columns
  Wrap wrap = Wrap::none;
};

struct ListItem {
  std::string mark;  // A short status such as "ok", if the item has one.
  Tone mark_tone = Tone::plain;
  std::string words;
};

struct ItemList {
  std::vector<ListItem> items;
  Wrap wrap = Wrap::hanging;

  void add(std::string words) { items.push_back({.words = std::move(words)}); }
};

ItemList list_of(const std::vector<std::string>& items);

// Lines that are never wrapped and keep their spaces, such as a command to copy or a drawing.
struct Preformatted {
  std::vector<std::string> lines;
  // The lines are the parts of one shell command, which a writer breaks only between them.
  bool is_one_command = false;
};

// An empty line in a terminal. A page spaces all its blocks by itself.
struct BlankLine {};

// Lines of code under a caption. Either part may be empty.
struct Listing {
  std::string caption;
  Preformatted code;
};

// A remark that a page sets apart from its surroundings, such as a warning or a failure.
struct Callout {
  Tone tone = Tone::plain;
  std::string title;
  std::string words;
  ItemList details;
  Preformatted code;
  std::vector<Listing> listings;
};

struct ChartPoint {
  std::string algorithm;
  int64_t x = 1;  // It is drawn on a logarithmic axis, so it must be positive.
  double y = 0;
  std::string tooltip;
  bool oversubscribed = false;  // Ranks shared cores or GPUs.
  bool failed = false;
  std::optional<double> ceiling;   // The highest y that the plan's balance allows.
  std::optional<size_t> function;  // A user's function has its place among those of the page.
};

// An algorithm's line goes through its highest point at each x. A panel has at least one point.
struct ChartPanel {
  std::string title;
  std::vector<ChartPoint> points;
};

// Panels side by side, at least one. Only HTML draws a chart, so its figures belong in a table too.
struct Chart {
  // The panels share a linear or percent axis, but each has its own logarithmic one.
  enum class Scale { linear, percent, logarithmic };

  std::string caption;
  std::string x_title, y_title;
  Scale y_scale = Scale::linear;
  std::vector<ChartPanel> panels;
};

struct BarSegment {
  double size = 0;
  std::string figure;  // This is the size in words.
};

struct StackedBar {
  std::string label, total;
  Tone tone = Tone::plain;
  std::vector<BarSegment> segments;  // There is one for each of the chart's parts.
};

struct ChartLine {
  double at = 0;
  std::string label;
};

// Bars on one scale, and the limits that they are held against. Only HTML draws it.
struct StackedChart {
  std::string caption;
  std::vector<std::string> parts;  // The style sheet has patterns for ten.
  std::vector<StackedBar> bars;
  std::optional<ChartLine> line, dashed_line;
};

struct Card {
  std::string title;
  Tone tone = Tone::plain;
  std::string figure, detail;
  std::string mark;  // A card that has these words is outlined too.
};

struct CardRow {
  std::string heading;
  std::vector<Card> cards;  // There is one for each column.
};

// A table whose cells have a few lines each. Only HTML draws it.
struct CardGrid {
  std::vector<std::string> columns;
  std::vector<CardRow> rows;
};

using DocumentBlock = std::variant<Paragraph, ItemList, Preformatted, BlankLine, Callout, Table,
                                   Chart, StackedChart, CardGrid>;
using DocumentBlocks = std::vector<DocumentBlock>;

struct Section {
  std::string title;
  std::string introduction;  // It says what the figures are.
  DocumentBlocks blocks;
  // HTML shows these only when the reader clicks on their title.
  std::string collapsed_title;
  DocumentBlocks collapsed;
  bool is_wide = false;  // It never shares a row of the page with another section.

  bool empty() const { return blocks.empty() && collapsed.empty(); }

  // Adds the first `most_shown` to `blocks`, and the others to `collapsed`.
  void add(DocumentBlocks more, size_t most_shown);
};

// A headline figure.
struct Tile {
  std::string label, value, detail;
  Tone tone = Tone::plain;
};

// The parts are written in this order, and any may be empty. A command's summary has only `blocks`.
struct Document {
  std::string title, subtitle;
  std::vector<Callout> warnings;
  std::vector<Tile> tiles;
  DocumentBlocks blocks;
  std::vector<Section> sections;

  void add(DocumentBlock block);
  void add(Section section);  // An empty one is left out.
};

}  // namespace ringbench
