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

// By style. The style sheet has a colour for each.
constexpr std::array kShapes = {0, 1, 2, 3, 4, 0, 3, 1, 4, 2};

// An algorithm looks the same on every chart of every page.
size_t style_of(const std::string& algorithm) {
  const size_t place =
      std::ranges::find(algorithms(), algorithm, &Algorithm::name) - algorithms().begin();
  return std::min(place, kShapes.size() - 1);
}

struct Axis {
  double least = 0, most = 1;
  bool logarithmic = false;
  std::vector<std::pair<double, std::string>> ticks = {};
  double unit = 1;  // what a label of 1 stands for

  // From 0 to 1.
  double place(double value) const {
    const double at = logarithmic ? std::log(value / least) / std::log(most / least)
                                  : (value - least) / (most - least);
    return std::isfinite(at) ? std::clamp(at, 0.0, 1.0) : 0.5;
  }
};

// The power of 1,000 to count in, so that no label is longer than the five characters that fit.
double unit_for(double highest) {
  double unit = 1;
  while (highest / unit < 0.05) unit /= 1000;
  while (highest / unit > 5e5) unit *= 1000;
  return unit;
}

std::string tick_label(double value) {
  return value >= 1e4 ? text("{:g}k", value / 1e3) : text("{:g}", value);
}

// From 0, in at most five steps of 1, 2, 2.5 or 5 times a power of ten.
Axis linear_axis(double highest, bool percent) {
  highest = std::clamp(highest, 1e-12, 1e12);
  const double power = std::pow(10, std::floor(std::log10(highest / 4)));
  double step = 10 * power;
  for (const double multiple : {5.0, 2.5, 2.0, 1.0}) {
    if (multiple * power * (percent ? 4.5 : 5) >= highest) step = multiple * power;
  }
  Axis axis{.most = step * std::ceil(highest / step - 1e-9)};
  if (!percent) axis.unit = unit_for(highest);
  for (int i = 0; i * step < axis.most + step / 2; ++i) {
    const double value = i * step;
    axis.ticks.emplace_back(value,
                            percent ? text("{:g}%", 100 * value) : tick_label(value / axis.unit));
  }
  return axis;
}

// Whole decades, so that rounding's small wobble looks as small as it is.
Axis decade_axis(const std::vector<Point>& points) {
  const auto [lowest, highest] = std::ranges::minmax(points, {}, &Point::y);
  const auto exponent = [](double y) { return std::clamp(std::log10(y), -99.0, 99.0); };
  const auto first = static_cast<int>(std::floor(exponent(lowest.y)));
  const int last = std::max(static_cast<int>(std::ceil(exponent(highest.y))), first + 1);
  Axis axis{std::pow(10, first), std::pow(10, last), true};
  for (int power = first; power <= last; power += (last - first + 4) / 5) {
    axis.ticks.emplace_back(std::pow(10, power), text("1e{}", power));
    if (last - first <= 2 && power < last)
      axis.ticks.emplace_back(3 * std::pow(10, power), text("3e{}", power));
  }
  return axis;
}

// A tick at each value, but for those whose label would touch its neighbour's.
Axis across_axis(const Figure& figure) {
  constexpr double kCharacterWidth = 0.054;  // of the narrowest panel's axis
  std::set<int64_t> values;
  for (const Panel& panel : figure.panels) {
    for (const Point& point : panel.points) values.insert(point.x);
  }
  Axis axis{static_cast<double>(*values.begin()), static_cast<double>(*values.rbegin()), true};
  double free_from = -1;
  for (const int64_t value : values) {
    const std::string label = abbreviated(value);
    const double half = kCharacterWidth * (static_cast<double>(label.size()) + 0.5) / 2;
    if (axis.place(value) - half < free_from) continue;
    free_from = axis.place(value) + half;
    axis.ticks.emplace_back(value, label);
  }
  return axis;
}

std::string mark(size_t style, std::string_view attributes, std::string_view inside = "") {
  return text(R"(<use href="#mark{}" {}>{}</use>)", kShapes[style], attributes, inside);
}

bool has_ceiling(const Point& point) { return point.ceiling && *point.ceiling < 0.98; }

class Plot {
 public:
  Plot(const Axis& across, Axis up) : across_(across), up_(std::move(up)) {}

  std::string y_title(const Figure& figure) const {
    return up_.unit == 1 ? figure.y_title : text("× {:g} {}", up_.unit, figure.y_title);
  }

  std::string grid() const {
    std::string svg;
    for (const auto& [value, label] : up_.ticks) {
      svg += text(R"(<line class="grid" x2="100%" y1="{0:.1f}%" y2="{0:.1f}%"/>)"
                  R"(<text class="up" x="-7" y="{0:.1f}%" dy="4">{1}</text>)",
                  y(value), label);
    }
    for (const auto& [value, label] : across_.ticks)
      svg += text(R"(<text x="{:.1f}%" y="100%" dy="17">{}</text>)", x(value), label);
    return svg;
  }

  // `nudge` moves it sideways, so that equal values do not hide each other.
  std::string series(const std::vector<const Point*>& points, double nudge) const {
    const size_t style = style_of(points.front()->algorithm);
    std::map<int64_t, const Point*> highest;
    std::string marks;
    for (const Point* point : points) {
      const Point*& best = highest[point->x];
      if (best == nullptr || point->y > best->y) best = point;
      if (point->failed) {
        marks += text(R"(<circle class="failed" cx="{:.1f}%" cy="{:.1f}%" r="8"/>)", x(point->x),
                      y(point->y));
      }
      marks += mark(style,
                    text(R"(x="{:.1f}%" y="{:.1f}%"{})", x(point->x), y(point->y),
                         point->shared ? R"( class="shared")" : ""),
                    text("<title>{}</title>", html_text(point->tip)));
    }
    const bool capped = std::ranges::any_of(points, [](const Point* p) { return has_ceiling(*p); });
    std::string lines;
    const Point* from = nullptr;
    for (const auto& [place, to] : highest) {
      if (from != nullptr) lines += segment(*from, *to, capped);
      from = to;
    }
    return text(R"svg(<g class="series s{}" transform="translate({:.1f})">{}{}</g>)svg", style,
                nudge, lines, marks);
  }

 private:
  double x(double value) const { return 7 + 86 * across_.place(value); }
  double y(double value) const { return 100 - 100 * up_.place(value); }

  std::string segment(const Point& from, const Point& to, bool capped) const {
    const auto line = [&](std::string_view kind, double first, double second) {
      return text(R"(<line{} x1="{:.1f}%" y1="{:.1f}%" x2="{:.1f}%" y2="{:.1f}%"/>)", kind,
                  x(from.x), y(first), x(to.x), y(second));
    };

    return (capped ? line(R"( class="ceiling")", from.ceiling.value_or(1), to.ceiling.value_or(1))
                   : "") +
           line("", from.y, to.y);
  }

  const Axis& across_;
  Axis up_;
};

// In the order of the table of algorithms.
using Series = std::map<std::pair<size_t, std::string>, std::vector<const Point*>>;

void gather(Series& series, const Panel& panel) {
  for (const Point& point : panel.points)
    series[{style_of(point.algorithm), point.algorithm}].push_back(&point);
}

std::string panel_html(const Figure& figure, const Panel& panel, const Plot& plot) {
  Series series;
  gather(series, panel);
  const double gap = std::min(3.0, 16.0 / static_cast<double>(series.size()));
  double nudge = -gap * static_cast<double>(series.size() - 1) / 2;
  std::string svg = plot.grid();
  for (const auto& [name, points] : series) {
    svg += plot.series(points, nudge);
    nudge += gap;
  }
  return text(R"(<div class="panel"><h3>{0} <small>{1}</small></h3>)"
              R"(<svg role="img" aria-label="{0}: {1} against {2}">{3}</svg><p>{2}</p></div>)",
              html_text(panel.title), html_text(plot.y_title(figure)), html_text(figure.x_title),
              svg) +
         "\n";
}

std::string legend_html(const Series& series) {
  const auto key = [](std::string_view kind, const std::string& svg, std::string_view words) {
    return text(R"(<li><svg aria-hidden="true"><g class="series {}">{}</g></svg>{}</li>)", kind,
                svg, html_text(words));
  };
  std::string html;
  bool shared = false, failed = false, capped = false;
  for (const auto& [name, points] : series) {
    html += key(text("s{}", name.first), mark(name.first, R"(x="9" y="7")"), name.second);
    for (const Point* point : points) {
      shared |= point->shared;
      failed |= point->failed;
      capped |= has_ceiling(*point);
    }
  }
  if (capped)
    html += key("", R"(<line class="ceiling" x2="16" y1="7" y2="7"/>)",
                "what the plan's balance allows");
  if (shared)
    html += key("", mark(0, R"(x="9" y="7" class="shared")"), "ranks shared cores or GPUs");
  if (failed) html += key("", R"(<circle class="failed" cx="9" cy="7" r="5"/>)", "a case failed");
  return R"(<ul class="legend">)" + html + "</ul>";
}

}  // namespace

std::string_view chart_shapes() {
  return R"(<svg class="shapes" aria-hidden="true"><defs><circle id="mark0" r="3.3"/>)"
         R"(<path id="mark1" d="M-2.9-2.9h5.8v5.8h-5.8z"/><path id="mark2" d="M0-4 3.9 3h-7.8z"/>)"
         R"(<path id="mark3" d="M0-4 4 0 0 4-4 0z"/><path id="mark4" d="M0 4 3.9-3h-7.8z"/>)"
         "</defs></svg>\n";
}

std::string figure_html(const Figure& figure) {
  const bool percent = figure.scale == Figure::kPercent;
  Series series;
  double highest = percent ? 1 : 0;
  for (const Panel& panel : figure.panels) {
    gather(series, panel);
    for (const Point& point : panel.points) highest = std::max(highest, point.y);
  }
  const Axis across = across_axis(figure);
  std::string panels;
  for (const Panel& panel : figure.panels) {
    const Plot plot(across, figure.scale == Figure::kLogarithmic ? decade_axis(panel.points)
                                                                 : linear_axis(highest, percent));
    panels += panel_html(figure, panel, plot);
  }
  return text(
      "<figure class=\"p{}\"><figcaption>{}</figcaption>{}\n<div class=\"panels\">{}</div>"
      "</figure>\n",
      std::min<size_t>(figure.panels.size(), 4), html_text(figure.caption), legend_html(series),
      panels);
}

}  // namespace ringbench
