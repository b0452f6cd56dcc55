#include "tool/report/csv.hpp"

#include "tool/base/text.hpp"
#include "tool/problem/names.hpp"
#include "tool/report/document/escape.hpp"
#include "tool/report/result_cells.hpp"

namespace ringbench {
namespace {

struct Column {
  Column(const char* heading, std::string_view words) : name(heading), field(csv_text(words)) {}
  Column(const char* heading, bool on) : name(heading), field(on ? "true" : "false") {}
  template <class Number>
    requires std::is_arithmetic_v<Number>
  Column(const char* heading, Number number) : name(heading), field(text("{}", number)) {}
  template <class Number>
  Column(const char* heading, std::optional<Number> number)
      : name(heading), field(number ? text("{}", *number) : "") {}

  std::string_view name;
  std::string field;
};

using Columns = std::vector<Column>;

template <class Number>
std::optional<Number> if_on(Number number) {
  return number == 0 ? std::nullopt : std::optional(number);
}

// clang-format off
Columns case_columns(const Case& c) {
  return {{"algorithm", c.algorithm}, {"ranks", c.ranks}, {"seq_len", c.seq_len},
          {"query_len", c.query_len}, {"batch", c.batch}, {"heads", c.heads},
          {"kv_heads", c.kv_heads}, {"head_dim", c.head_dim}, {"value_dim", c.value_dim},
          {"dtype", name_of(c.dtype)}, {"mask", name_of(c.mask)}, {"backward", c.backward}};
}

Columns option_columns(const Job& job) {
  const Case& c = job.c;
  return {{"lengths", join(c.lengths, " ")}, {"query_lengths", join(c.query_lengths, " ")},
          {"documents", join(c.documents, " ")}, {"window", if_on(c.window)}, {"scale", c.scale},
          {"softcap", if_on(c.softcap)}, {"alibi", c.alibi}, {"sinks", c.sinks},
          {"dropout", c.dropout}, {"layout", name_of(c.layout)}, {"packing", name_of(c.packing)},
          {"page_size", if_on(c.page_size)}, {"ring_seq_size", if_on(c.ring_seq_size)},
          {"ulysses_size", if_on(c.ulysses_size)}, {"layer_dim", if_on(c.layer.dim)},
          {"rotary", c.layer.rotary}, {"auto_shard_seq", c.layer.auto_shard_seq},
          {"ring_attn", c.layer.ring_attn}, {"seed", c.seed}, {"inject", job.checking.fault},
          {"input_std", job.checking.input_std}, {"inputs", job.checking.inputs},
          {"verdict", name_of(job.checking.verdict)}};
}

Columns timing_columns(const Timing& t) {
  return {{"median_ms", t.median_ms}, {"min_ms", t.min_ms}, {"iqr_ms", t.iqr_ms},
          {"samples", t.samples_ms.size()}, {"tflops", t.tflops}, {"kv_gb_per_s", t.kv_gb_per_s},
          {"speedup", t.speedup}, {"efficiency", t.efficiency}, {"efficiency_ceiling", t.ceiling},
          {"share_of_limit", t.share_of_limit}, {"throttled_samples", t.throttled_samples}};
}

Columns breakdown_columns(const Breakdown& b) {
  return {{"compute_ms", b.compute_ms}, {"transfer_ms", b.transfer_ms},
          {"together_ms", b.together_ms}, {"bound", std::string(name_of(b.bound))}};
}

Columns outcome_columns(const Result& result) {
  return {{"out_row_error", largest_error(result, Quantity::output)},
          {"gradient_row_error", largest_error(result, Quantity::gradients)},
          {"lse_error", largest_error(result, Quantity::lse)},
          {"share_of_bound", largest_share_of_bound(result)},
          {"peak_bytes_per_rank", if_on(result.peak_bytes_per_rank)}, {"reason", result.reason}};
}

Columns origin_columns(const SavedResult& saved) {
  const Placement& place = saved.result->placement;
  const Report& report = saved.source->report;
  return {{"device", name_of(place.device)}, {"transport", name_of(place.transport)},
          {"kernel", place.kernel},
          {"threads", if_on(place.device == DeviceKind::cpu ? place.threads : 0)},
          {"hosts", place.hosts}, {"oversubscribed", place.oversubscribed},
          {"machine", machine_name(report.context)}, {"date", report.context.date},
          {"command", report.command}, {"complete", report.complete}, {"file", saved.source->name},
          {"backward_kernel", place.backward_kernel}, {"rehearsed", place.rehearsed}};
}

Columns rehearsal_columns(const Rehearsal& r) {
  return {{"imbalance", r.imbalance}, {"link_gb_per_s", r.link_gb_per_s},
          {"exposed_bytes", r.exposed_bytes}};
}
// clang-format on

Columns columns_of(const SavedResult& saved) {
  const Result& result = *saved.result;
  Columns all = case_columns(saved.c());
  const auto append = [&](const Columns& more, bool known = true) {
    for (const Column& column : more) all.emplace_back(column).field = known ? column.field : "";
  };
  const Timing timing = result.timing.value_or(Timing{});
  all.emplace_back("status", name_of(result.status));
  append(timing_columns(timing), result.timing.has_value());
  append(breakdown_columns(timing.breakdown.value_or(Breakdown{})), timing.breakdown.has_value());
  append(outcome_columns(result));
  append(option_columns(result.job));
  append(origin_columns(saved));
  append(rehearsal_columns(timing.rehearsal.value_or(Rehearsal{})), timing.rehearsal.has_value());
  return all;
}

template <class Part>
std::string line_of(const Columns& columns, Part Column::* part) {
  std::vector<std::string_view> fields;
  fields.reserve(columns.size());
  for (const Column& column : columns) fields.emplace_back(column.*part);
  return join(fields, ",") + "\n";
}

}  // namespace

std::string csv_of(const std::vector<ResultFile>& sources) {
  const ResultFile no_source;
  const Result no_result;
  std::string csv = line_of(columns_of({&no_source, &no_result}), &Column::name);
  for (const SavedResult& saved : saved_results(sources))
    csv += line_of(columns_of(saved), &Column::field);
  return csv;
}

}  // namespace ringbench
