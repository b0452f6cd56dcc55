#include "tool/report/document/chart.hpp"

#include <algorithm>
#include <array>
#include <cmath>
#include <map>
#include <set>

#include "tool/base/text.hpp"
#include "tool/plan/algorithms.hpp"
#include "tool/report/document/escape.hpp"

namespace ringbench {
namespace {

// The mark of each algorithm's style, as its number in chart_shapes. The style sheet gives each
// style a colour, and has some more for users' functions, whose styles follow these.
constexpr std::array kShapeOfStyle = {0, 1, 2, 3, 4, 0, 3, 1, 4, 2, 0};
constexpr size_t kShapeCount = 5;
constexpr size_t kFunctionColours = 6;

// An algorithm's style is its place in the table of algorithms, so it looks the same on every chart
// of every page. Those that this version does not know share the style after the table's last.
size_t style_of(const ChartPoint& point) {
  if (point.function) return kShapeOfStyle.size() + *point.function;
  const size_t place =
      std::ranges::find(algorithms(), point.algorithm, &Algorithm::name) - algorithms().begin();
  return std::min(place, kShapeOfStyle.size() - 1);
}

// Functions take the shapes and the colours in turn, so no two of the first thirty look the same.
size_t shape_of_style(size_t style) {
  if (style < kShapeOfStyle.size()) return kShapeOfStyle.at(style);
  return style % kShapeCount;
}

std::string class_of_style(size_t style) {
  constexpr size_t kFirst = kShapeOfStyle.size();
  if (style < kFirst) return text("s{}", style);
  return text("s{}", kFirst + (style - kFirst) % kFunctionColours);
}

struct AxisTick {
  double value = 0;
  std::string label;
};

struct ChartAxis {
  double least = 0, most = 1;
  bool logarithmic = false;
  std::vector<AxisTick> ticks;
  double unit = 1;  // The value that a label of 1 stands for.

  // How far along the axis a value lies, from 0 to 1. An axis of one value has it in the middle.
  double fraction(double value) const {
    double along = (value - least) / (most - least);
    if (logarithmic) along = std::log(value / least) / std::log(most / least);
    if (!std::isfinite(along)) return 0.5;
    return std::clamp(along, 0.0, 1.0);
  }
};

// The power of 1,000 to count in, so that no label is longer than the five characters that fit.
double unit_for(double highest) {
  double unit = 1;
  while (highest / unit < 0.05) unit /= 1000;
  while (highest / unit > 5e5) unit *= 1000;
  return unit;
}

// Ticks from 0 to `highest` or just beyond, without labels. Their step is 1, 2, 2.5 or 5 times a
// power of ten, and the smallest with which `most_steps` reach `highest`.
ChartAxis axis_from_zero(double highest, double most_steps) {
  const double power = std::pow(10, std::floor(std::log10(highest / 4)));
  double step = 10 * power;
  for (const double multiple : {5.0, 2.5, 2.0, 1.0}) {
    if (multiple * power * most_steps >= highest) step = multiple * power;
  }
  ChartAxis axis{.most = step * std::ceil(highest / step - 1e-9)};
  for (int i = 0; i * step < axis.most + step / 2; ++i) axis.ticks.push_back({.value = i * step});
  return axis;
}

// The panels share their y axis. The result is clamped because a file may hold any number.
double highest_y(const Chart& chart) {
  double highest = 0;
  for (const ChartPanel& panel : chart.panels) {
    for (const ChartPoint& point : panel.points) highest = std::max(highest, point.y);
  }
  return std::clamp(highest, 1e-12, 1e12);
}

ChartAxis linear_axis(double highest) {
  constexpr double kMostSteps = 5;
  ChartAxis axis = axis_from_zero(highest, kMostSteps);
  axis.unit = unit_for(highest);
  for (AxisTick& tick : axis.ticks) {
    const double units = tick.value / axis.unit;
    tick.label = units >= 1e4 ? text("{:g}k", units / 1e3) : text("{:g}", units);
  }
  return axis;
}

// It reaches at least 100%, in steps of 25% where five steps would be of 20%.
ChartAxis percent_axis(double highest) {
  constexpr double kMostSteps = 4.5;
  ChartAxis axis = axis_from_zero(std::max(highest, 1.0), kMostSteps);
  for (AxisTick& tick : axis.ticks) tick.label = text("{:g}%", 100 * tick.value);
  return axis;
}

// It spans whole decades, so that the small differences that rounding makes look small.
ChartAxis decade_axis(const std::vector<ChartPoint>& points) {
  const auto [lowest, highest] = std::ranges::minmax(points, {}, &ChartPoint::y);
  const auto exponent = [](double y) { return std::clamp(std::log10(y), -99.0, 99.0); };
  const auto first = static_cast<int>(std::floor(exponent(lowest.y)));
  const int last = std::max(static_cast<int>(std::ceil(exponent(highest.y))), first + 1);
  const int decades = last - first;
  const int decades_per_tick = (decades + 4) / 5;
  ChartAxis axis{.least = std::pow(10, first), .most = std::pow(10, last), .logarithmic = true};
  for (int power = first; power <= last; power += decades_per_tick) {
    axis.ticks.push_back({.value = std::pow(10, power), .label = text("1e{}", power)});
    if (decades <= 2 && power < last)
      axis.ticks.push_back({.value = 3 * std::pow(10, power), .label = text("3e{}", power)});
  }
  return axis;
}

ChartAxis y_axis_of(const Chart& chart, const ChartPanel& panel) {
  switch (chart.y_scale) {
    case Chart::Scale::linear:
      return linear_axis(highest_y(chart));
    case Chart::Scale::percent:
      return percent_axis(highest_y(chart));
    case Chart::Scale::logarithmic:
      return decade_axis(panel.points);
  }
  __builtin_unreachable();
}

// It has a tick at each x of any panel, except where the label would touch the one before.
ChartAxis x_axis_of(const Chart& chart) {
  constexpr double kCharacterWidth = 0.054;  // as a fraction of the narrowest panel's axis
  std::set<int64_t> values;
  for (const ChartPanel& panel : chart.panels) {
    for (const ChartPoint& point : panel.points) values.insert(point.x);
  }
  ChartAxis axis{.least = static_cast<double>(*values.begin()),
                 .most = static_cast<double>(*values.rbegin()),
                 .logarithmic = true};
  double free_from = -1;
  for (const int64_t value : values) {
    const std::string label = abbreviated(value);
    const double half_width = kCharacterWidth * (static_cast<double>(label.size()) + 0.5) / 2;
    if (axis.fraction(value) - half_width < free_from) continue;
    free_from = axis.fraction(value) + half_width;
    axis.ticks.push_back({.value = static_cast<double>(value), .label = label});
  }
  return axis;
}

std::string mark_svg(size_t style, std::string_view attributes, std::string_view inside = "") {
  return text(R"(<use href="#mark{}" {}>{}</use>)", shape_of_style(style), attributes, inside);
}

// A ceiling near 100% would only clutter the chart.
bool has_low_ceiling(const ChartPoint* point) { return point->ceiling && *point->ceiling < 0.98; }

// The points of one algorithm.
using Series = std::vector<const ChartPoint*>;

// The keys are the style and the algorithm, so the order is that of the table of algorithms.
using SeriesByAlgorithm = std::map<std::pair<size_t, std::string>, Series>;

void add_series(SeriesByAlgorithm& all, const ChartPanel& panel) {
  for (const ChartPoint& point : panel.points)
    all[{style_of(point), point.algorithm}].push_back(&point);
}

// Draws the parts of one panel.
class PanelPlot {
 public:
  PanelPlot(const ChartAxis& x_axis, const ChartAxis& y_axis) : x_axis_(x_axis), y_axis_(y_axis) {}

  std::string grid() const {
    std::string svg;
    for (const AxisTick& tick : y_axis_.ticks) {
      svg += text(R"(<line class="grid" x2="100%" y1="{0:.1f}%" y2="{0:.1f}%"/>)", y(tick.value));
      svg += text(R"(<text class="up" x="-7" y="{:.1f}%" dy="4">{}</text>)", y(tick.value),
                  tick.label);
    }
    for (const AxisTick& tick : x_axis_.ticks)
      svg += text(R"(<text x="{:.1f}%" y="100%" dy="17">{}</text>)", x(tick.value), tick.label);
    return svg;
  }

  // Each series is moved sideways by a few pixels, so that equal values do not hide each other.
  std::string series(const Series& points, double shift) const {
    const size_t style = style_of(*points.front());
    std::string svg = lines(points);
    for (const ChartPoint* point : points) svg += mark(*point, style);
    return text(R"svg(<g class="series {}" transform="translate({:.1f})">{}</g>)svg",
                class_of_style(style), shift, svg);
  }

 private:
  // These are percentages of the panel. The margins leave room for the marks at each end.
  double x(double value) const { return 7 + 86 * x_axis_.fraction(value); }
  double y(double value) const { return 100 - 100 * y_axis_.fraction(value); }

  std::string mark(const ChartPoint& point, size_t style) const {
    std::string svg;
    if (point.failed) {
      svg += text(R"(<circle class="failed" cx="{:.1f}%" cy="{:.1f}%" r="8"/>)", x(point.x),
                  y(point.y));
    }
    std::string attributes = text(R"(x="{:.1f}%" y="{:.1f}%")", x(point.x), y(point.y));
    if (point.oversubscribed) attributes += R"( class="shared")";
    return svg + mark_svg(style, attributes, text("<title>{}</title>", html_text(point.tooltip)));
  }

  std::string lines(const Series& points) const {
    std::map<int64_t, const ChartPoint*> highest_at;
    for (const ChartPoint* point : points) {
      const ChartPoint*& highest = highest_at[point->x];
      if (highest == nullptr || point->y > highest->y) highest = point;
    }
    const bool draws_ceiling = std::ranges::any_of(points, has_low_ceiling);
    std::string svg;
    const ChartPoint* from = nullptr;
    for (const auto& [at, to] : highest_at) {
      if (from != nullptr && draws_ceiling) {
        svg += text(R"(<line class="ceiling" {}/>)",
                    line_ends(from->x, from->ceiling.value_or(1), to->x, to->ceiling.value_or(1)));
      }
      if (from != nullptr) svg += text("<line {}/>", line_ends(from->x, from->y, to->x, to->y));
      from = to;
    }
    return svg;
  }

  std::string line_ends(double x1, double y1, double x2, double y2) const {
    return text(R"(x1="{:.1f}%" y1="{:.1f}%" x2="{:.1f}%" y2="{:.1f}%")", x(x1), y(y1), x(x2),
                y(y2));
  }

  const ChartAxis& x_axis_;
  const ChartAxis& y_axis_;
};

std::string panel_svg(const ChartPanel& panel, const PanelPlot& plot) {
  constexpr double kWidestGap = 3;      // pixels between two series
  constexpr double kWidestSpread = 16;  // pixels between the first and the last, roughly
  SeriesByAlgorithm all;
  add_series(all, panel);
  const double gap = std::min(kWidestGap, kWidestSpread / static_cast<double>(all.size()));
  double shift = -gap * static_cast<double>(all.size() - 1) / 2;
  std::string svg = plot.grid();
  for (const auto& [key, points] : all) {
    svg += plot.series(points, shift);
    shift += gap;
  }
  return svg;
}

std::string panel_html(const Chart& chart, const ChartPanel& panel, const ChartAxis& x_axis) {
  const ChartAxis y_axis = y_axis_of(chart, panel);
  const std::string title = html_text(panel.title);
  const std::string x_title = html_text(chart.x_title);
  std::string y_title = html_text(chart.y_title);
  if (y_axis.unit != 1) y_title = text("× {:g} {}", y_axis.unit, y_title);

  std::string html = R"(<div class="panel">)";
  html += text("<h3>{} <small>{}</small></h3>", title, y_title);
  html += text(R"(<svg role="img" aria-label="{}: {} against {}">)", title, y_title, x_title);
  html += panel_svg(panel, PanelPlot(x_axis, y_axis));
  html += text("</svg><p>{}</p>", x_title);
  return html + "</div>\n";
}

// Without a style's class, the symbol is grey.
std::string legend_item(std::string_view words, const std::string& symbol,
                        std::string_view style_class = "") {
  return text(R"(<li><svg aria-hidden="true"><g class="series {}">{}</g></svg>{}</li>)",
              style_class, symbol, html_text(words));
}

std::string legend_html(const Chart& chart) {
  SeriesByAlgorithm all;
  for (const ChartPanel& panel : chart.panels) add_series(all, panel);
  std::string items;
  bool any_ceiling = false, any_oversubscribed = false, any_failed = false;
  for (const auto& [key, points] : all) {
    const auto& [style, algorithm] = key;
    items += legend_item(algorithm, mark_svg(style, R"(x="9" y="7")"), class_of_style(style));
    for (const ChartPoint* point : points) {
      any_ceiling |= has_low_ceiling(point);
      any_oversubscribed |= point->oversubscribed;
      any_failed |= point->failed;
    }
  }
  if (any_ceiling) {
    items += legend_item("what the plan's balance allows",
                         R"(<line class="ceiling" x2="16" y1="7" y2="7"/>)");
  }
  if (any_oversubscribed)
    items +=
        legend_item("ranks shared cores or GPUs", mark_svg(0, R"(x="9" y="7" class="shared")"));
  if (any_failed)
    items += legend_item("a case failed", R"(<circle class="failed" cx="9" cy="7" r="5"/>)");
  return R"(<ul class="legend">)" + items + "</ul>";
}

}  // namespace

std::string_view chart_shapes() {
  return R"(<svg class="shapes" aria-hidden="true"><defs><circle id="mark0" r="3.3"/>)"
         R"(<path id="mark1" d="M-2.9-2.9h5.8v5.8h-5.8z"/><path id="mark2" d="M0-4 3.9 3h-7.8z"/>)"
         R"(<path id="mark3" d="M0-4 4 0 0 4-4 0z"/><path id="mark4" d="M0 4 3.9-3h-7.8z"/>)"
         "</defs></svg>\n";
}

std::string chart_html(const Chart& chart) {
  // The style sheet sizes a chart by its number of panels, and gives this many a whole row.
  constexpr size_t kPanelsInRow = 4;
  const ChartAxis x_axis = x_axis_of(chart);
  std::string html = text(R"(<figure class="p{}">)", std::min(chart.panels.size(), kPanelsInRow));
  html += text("<figcaption>{}</figcaption>", html_text(chart.caption));
  html += legend_html(chart) + "\n";
  html += R"(<div class="panels">)";
  for (const ChartPanel& panel : chart.panels) html += panel_html(chart, panel, x_axis);
  return html + "</div></figure>\n";
}

}  // namespace ringbench
