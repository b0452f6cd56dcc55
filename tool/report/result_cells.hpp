// These are the figures and table cells that a command's summary and a report have in common.
#pragma once

#include "tool/problem/result.hpp"
#include "tool/report/case_labels.hpp"

namespace ringbench {

enum class Quantity { output, gradients, lse };

// The largest error over the patterns, if that quantity was checked. It is relative to the row for
// the output and the gradients, and absolute for the LSE.
std::optional<double> largest_error(const Result& result, Quantity quantity);
std::optional<double> largest_share_of_bound(const Result& result);

// The names that --allow was given.
std::vector<std::string_view> allowed_names(const Result& result);

Cell verdict_cell(const Result& result);

// "64/1,024", under the heading "rows checked".
Cell rows_checked_cell(const Check& check);

// The median time, and the spread of the samples around it.
TableRow time_cells(const Timing& timing);

// A word or two for each reason why the figures of a timed result may mislead.
std::vector<std::string_view> timing_caveats(const Result& result);

// A figure such as the efficiency says nothing about a case of one rank, so there it is unset.
std::optional<double> unless_one_rank(const Case& c, std::optional<double> figure);

// The figures of a rehearsal. Their values are empty if the case was not timed.
TableRow rehearsal_cells(const Result& result);

// What those figures leave out, and what the columns mean.
std::string rehearsal_explanation();

// The start of a table of a sweep's recommendations, to which the caller adds its own columns.
struct RecommendationRows {
  std::vector<TableRow> rows;  // One for each recommendation: its length, and what else differs.
  std::string shared;          // What the fastest cases all have in common.
};

RecommendationRows recommendation_rows(const std::vector<const Recommendation*>& recommendations);

}  // namespace ringbench
