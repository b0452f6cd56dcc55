// A table is one kind of block in a document. Each cell carries its column's heading, so that the
// code that builds a row says in one place what a column is called and what goes in it.
#pragma once

#include <string>
#include <vector>

namespace ringbench {

// What a piece of text means to the reader. Each writer chooses how to show it.
enum class Tone { plain, good, bad, faint, strong };

struct Cell {
  std::string heading;
  std::string value;
  Tone tone = Tone::plain;
};

using TableRow = std::vector<Cell>;

void append_cells(TableRow& row, const TableRow& more);

// Keeps the headings, so that the row still has the same columns as the others.
void clear_values(TableRow& row);

// A stacked bar for each row of a table. Only HTML draws them.
struct TableBars {
  std::vector<std::string> parts;           // It is empty if the table has no bars.
  std::vector<std::vector<double>> shares;  // [rows, parts], each from 0 to 1
  size_t before_column = 0;
};

// Every row has the same headings in the same order.
struct Table {
  std::string caption;
  std::vector<TableRow> rows;
  TableBars bars;
  bool never_scrolls = false;  // A page shows all its rows, however many there are.

  // A column in which every cell is empty is not shown, so a row may offer figures that only some
  // cases have.
  std::vector<size_t> shown_columns() const;

  const std::string& heading(size_t column) const { return rows.front()[column].heading; }

  // Whether every value in the column is a short figure, which a page aligns on the right.
  bool is_numeric(size_t column) const;

  // The characters that the shown columns take, with a gap of two before each.
  size_t width() const;
};

}  // namespace ringbench
