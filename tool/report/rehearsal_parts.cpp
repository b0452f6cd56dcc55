#include "tool/report/rehearsal_parts.hpp"

#include "tool/base/text.hpp"
#include "tool/report/result_cells.hpp"

namespace ringbench {
namespace {

std::string link_text(const Rehearsal& rehearsal) {
  if (!rehearsal.link_gb_per_s) return rehearsal.exposed_bytes > 0 ? "none" : "";
  const std::string rate = rate_text(*rehearsal.link_gb_per_s) + " GB/s";
  return rehearsal.exposed_bytes > 0 ? text("none ({} for the rest)", rate) : rate;
}

}  // namespace

std::vector<Cell> rehearsal_cells(const Result& result) {
  const Case& c = result.job.c;
  const Timing t = result.timing.value_or(Timing{});
  const Rehearsal rehearsal = t.rehearsal.value_or(Rehearsal{});
  const bool decode = is_decode(c);
  const auto exposed_bytes = static_cast<double>(rehearsal.exposed_bytes);
  std::vector<Cell> cells = {
      {"time", time_text(t.median_ms)},
      {"spread", t.samples_ms.size() > 1 ? text("{:.1f}%", 100 * t.iqr_ms / t.median_ms) : "1 run"},
      {"TFLOP/s a rank", decode ? "" : rate_text(t.tflops / c.ranks)},
      {"GB/s a rank", decode ? rate_text(t.kv_gb_per_s / c.ranks) : ""},
      {"efficiency", c.ranks > 1 ? percent_text(t.efficiency) : ""},
      {"imbalance", c.ranks > 1 ? text("{:.2f}x", rehearsal.imbalance) : ""},
      {"link to hide", link_text(rehearsal)},
      {"exposed", exposed_bytes > 0 ? bytes_text(exposed_bytes) : ""}};
  if (!result.timing) {
    for (Cell& cell : cells) cell.value.clear();
  }
  return cells;
}

std::string rehearsal_method() {
  return "Transfers are left out: one device ran each rank's steps in turn, so a case of several "
         "ranks is not validated. The time is the sum over the steps of the slowest rank's "
         "compute, and the imbalance is the busiest rank's compute over the mean rank's. The link "
         "to hide is the speed, for each rank and direction, that would hide the transfers behind "
         "the compute. No speed would hide exposed bytes, because no work runs beside them.";
}

}  // namespace ringbench
