#include "tool/report/csv.hpp"

#include "tool/base/text.hpp"
#include "tool/problem/case_fields.hpp"
#include "tool/problem/features.hpp"
#include "tool/report/document/escape.hpp"
#include "tool/report/result_cells.hpp"

namespace ringbench {
namespace {

std::string csv_cell(std::string_view words) { return csv_text(words); }

std::string csv_cell(const std::vector<int64_t>& list) { return csv_text(join(list, " ")); }

// A number has its full precision, and a bool is true or false.
template <class Number>
  requires std::is_arithmetic_v<Number>
std::string csv_cell(Number number) {
  return text("{}", number);
}

template <class Number>
std::string csv_cell(const std::optional<Number>& number) {
  if (!number) return "";
  return csv_cell(*number);
}

struct CsvColumn {
  template <class Value>
  CsvColumn(const char* name, const Value& value) : heading(name), cell(csv_cell(value)) {}

  std::string_view heading;
  std::string cell;
};

using CsvColumns = std::vector<CsvColumn>;

std::optional<int64_t> unless_zero(int64_t count) {
  if (count == 0) return {};
  return count;
}

CsvColumns case_columns(const Case& c, CsvPlace place) {
  CsvColumns columns;
  for (const CaseField& field : case_fields()) {
    if (field.csv != place) continue;
    const char* heading = field.column != nullptr ? field.column : field.key;
    std::visit([&](const auto& value) { columns.emplace_back(heading, value); },
               field.member.get(c));
    if (is_off(field, c)) columns.back().cell.clear();
  }
  return columns;
}

CsvColumns timing_columns(const Timing& timing) {
  return {{"median_ms", timing.median_ms},
          {"min_ms", timing.min_ms},
          {"iqr_ms", timing.iqr_ms},
          {"samples", timing.samples_ms.size()},
          {"tflops", timing.tflops},
          {"kv_gb_per_s", timing.kv_gb_per_s},
          {"speedup", timing.speedup},
          {"efficiency", timing.efficiency},
          {"efficiency_ceiling", timing.ceiling},
          {"share_of_limit", timing.share_of_limit},
          {"throttled_samples", timing.throttled_samples}};
}

CsvColumns breakdown_columns(const Breakdown& breakdown) {
  return {{"compute_ms", breakdown.compute_ms},
          {"transfer_ms", breakdown.transfer_ms},
          {"together_ms", breakdown.together_ms},
          {"bound", name_of(breakdown.bound)}};
}

CsvColumns outcome_columns(const Result& result) {
  return {{"out_row_error", largest_error(result, Quantity::output)},
          {"gradient_row_error", largest_error(result, Quantity::gradients)},
          {"lse_error", largest_error(result, Quantity::lse)},
          {"share_of_bound", largest_share_of_bound(result)},
          {"peak_bytes_per_rank", unless_zero(result.peak_bytes_per_rank)},
          {"reason", result.reason}};
}

CsvColumns checking_columns(const Checking& checking) {
  return {{"inject", checking.fault},
          {"input_std", checking.input_std},
          {"inputs", checking.inputs},
          {"verdict", name_of(checking.verdict)}};
}

CsvColumns origin_columns(const SavedResult& saved) {
  const Placement& place = saved.result->placement;
  const Report& report = saved.source->report;
  const int cpu_threads = place.device == DeviceKind::cpu ? place.threads : 0;
  return {{"device", name_of(place.device)},
          {"transport", name_of(place.transport)},
          {"kernel", place.kernel},
          {"threads", unless_zero(cpu_threads)},
          {"hosts", place.hosts},
          {"oversubscribed", place.oversubscribed},
          {"machine", machine_name(report.context)},
          {"date", report.context.date},
          {"command", report.command},
          {"complete", report.complete},
          {"file", saved.source->name},
          {"backward_kernel", place.backward_kernel},
          {"rehearsed", place.rehearsed}};
}

CsvColumns rehearsal_columns(const Rehearsal& rehearsal) {
  return {{"imbalance", rehearsal.imbalance},
          {"link_gb_per_s", rehearsal.link_gb_per_s},
          {"exposed_bytes", rehearsal.exposed_bytes}};
}

CsvColumns function_columns(const Result& result) {
  const ImplResult impl = result.impl.value_or(ImplResult{});
  CsvColumns columns = {{"outcome", name_of(impl.outcome)},
                        {"feature", traits_of(feature_of(result.job.c)).name},
                        {"symptom", impl.symptom},
                        {"kind", unless_zero(impl.kind)},
                        {"changed_inputs", impl.changed_inputs},
                        {"smallest_command", impl.smallest.value_or(Smallest{}).command}};
  if (!result.impl) {
    for (CsvColumn& column : columns) column.cell.clear();
  }
  return columns;
}

// A part that a result lacks still has its columns, with nothing in them.
template <class Part>
CsvColumns columns_or_blanks(const std::optional<Part>& part, CsvColumns (*columns)(const Part&)) {
  if (part) return columns(*part);
  CsvColumns blanks = columns(Part{});
  for (CsvColumn& column : blanks) column.cell.clear();
  return blanks;
}

// Scripts may read the columns by position, so a new one goes after all of these.
CsvColumns columns_of(const SavedResult& saved) {
  const Result& result = *saved.result;
  const Timing timing = result.timing.value_or(Timing{});
  CsvColumns all;
  const auto append = [&](const CsvColumns& more) {
    all.insert(all.end(), more.begin(), more.end());
  };
  append(case_columns(result.job.c, CsvPlace::start));
  all.emplace_back("status", name_of(result.status));
  append(columns_or_blanks(result.timing, timing_columns));
  append(columns_or_blanks(timing.breakdown, breakdown_columns));
  append(outcome_columns(result));
  append(case_columns(result.job.c, CsvPlace::after_outcome));
  append(checking_columns(result.job.checking));
  append(origin_columns(saved));
  append(columns_or_blanks(timing.rehearsal, rehearsal_columns));
  all.emplace_back("allow", join(allowed_names(result), " "));
  all.emplace_back("all_rows", result.job.checking.all_rows);
  append(function_columns(result));
  append(case_columns(result.job.c, CsvPlace::end));
  return all;
}

template <class Text>
std::string csv_line(const CsvColumns& columns, Text CsvColumn::* part) {
  std::vector<std::string_view> cells;
  cells.reserve(columns.size());
  for (const CsvColumn& column : columns) cells.emplace_back(column.*part);
  return join(cells, ",") + "\n";
}

}  // namespace

std::string csv_of(const std::vector<ResultFile>& sources) {
  const ResultFile no_source;
  const Result no_result;
  const SavedResult blank{.source = &no_source, .result = &no_result};
  std::string csv = csv_line(columns_of(blank), &CsvColumn::heading);
  for (const SavedResult& saved : saved_results(sources)) {
    csv += csv_line(columns_of(saved), &CsvColumn::cell);
  }
  return csv;
}

}  // namespace ringbench
