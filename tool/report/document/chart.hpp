// This draws a chart as inline SVG for the HTML page. Positions are percentages, so a panel takes
// any width while its text and marks keep their size.
#pragma once

#include "tool/report/document/document.hpp"

namespace ringbench {

// The definitions of the shapes that marks refer to. A page must hold them once.
std::string_view chart_shapes();

std::string chart_html(const Chart& chart);

}  // namespace ringbench
