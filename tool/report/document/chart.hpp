// Draws a figure as inline SVG. Places are percentages, so a panel takes any width while its text
// and marks keep their size.
#pragma once

#include "tool/report/document/document.hpp"

namespace ringbench {

// The shapes that marks refer to. A page holds them once.
std::string_view chart_shapes();

std::string figure_html(const Figure& figure);

}  // namespace ringbench
