// This builds the two summaries that hold no results: those of --dry-run and of `doctor`.
#include "tool/base/text.hpp"
#include "tool/problem/names.hpp"
#include "tool/report/numbers.hpp"
#include "tool/report/result_labels.hpp"
#include "tool/report/summaries/summaries.hpp"

namespace ringbench {
namespace {

TableRow scheduled_row(const ScheduledJob& scheduled, const CaseLabels& labels) {
  std::string time, note;
  if (scheduled.skip) {
    note = "skipped: " + *scheduled.skip;
  } else {
    time = duration_text(scheduled.seconds);
  }
  TableRow row = labels.cells(scheduled.job.c);
  row.push_back({"memory a rank", nonzero_bytes_text(scheduled.bytes_per_rank)});
  row.push_back({"estimated time", time});
  row.push_back({.value = note, .tone = Tone::faint});
  return row;
}

void add_devices(Document& summary, const Context& context) {
  ItemList list{.wrap = Wrap::none};
  list.add(text("CPU: {}, {}", context.cpu, counted(context.cores, "core")));
  for (const Gpu& gpu : context.devices) {
    list.add(text("GPU {}: {}, sm_{}, {} multiprocessors, {}", gpu.index, gpu.name, gpu.capability,
                  gpu.multiprocessors, bytes_text(gpu.memory_bytes)));
  }
  for (const auto& [name, version] : context.libraries) list.add(text("{}: {}", name, version));
  summary.add(Paragraph{.words = "Devices"});
  summary.add(std::move(list));
}

ItemList findings_list(const std::vector<Finding>& findings, const char* mark_if_not_ok) {
  ItemList list{.wrap = Wrap::flush};
  for (const Finding& finding : findings) {
    const std::string words = finding.name + ": " + finding.detail;
    if (finding.ok) {
      list.items.push_back({.mark = "ok", .mark_tone = Tone::good, .words = words});
    } else {
      list.items.push_back({.mark = mark_if_not_ok, .mark_tone = Tone::bad, .words = words});
    }
  }
  return list;
}

Table links_table(const Profile& profile) {
  Table table;
  for (const Profile::Link& link : profile.links) {
    table.rows.push_back({{"transfer", std::string(name_of(link.exchange))},
                          {"latency", duration_text(link.latency_us / 1e6)},
                          {"GB/s a rank", text("{:.1f}", link.gb_per_s)},
                          {"with messages of", bytes_text(link.message_bytes)}});
  }
  if (const auto& network = profile.network) {
    table.rows.push_back({{"transfer", text("between {} hosts", profile.placement.hosts)},
                          {"latency", "+" + duration_text(network->hop_us / 1e6)},
                          {"GB/s a rank", text("{:.1f}", network->gb_per_s)},
                          {"with messages of", ""}});
  }
  return table;
}

void add_measurements(Document& summary, const Profile& profile) {
  std::string heading =
      text("Measured: one rank's attention (bf16, causal, head dim 128), and {} over {}",
           counted(profile.link_ranks, "rank"), name_of(profile.placement.transport));
  if (profile.placement.oversubscribed) heading += ", sharing devices";
  ItemList rates{.wrap = Wrap::none};
  for (const auto& [name, unit, rate] : named_rates(profile))
    rates.add(
        text("{}: {:.3g} {} at {} tokens", name, rate.value, unit, abbreviated(rate.seq_len)));
  summary.add(BlankLine{});
  summary.add(Paragraph{.words = heading});
  summary.add(std::move(rates));
  summary.add(links_table(profile));
}

}  // namespace

Document dry_run_summary(const std::vector<ScheduledJob>& schedule) {
  std::vector<const Case*> cases;
  cases.reserve(schedule.size());
  for (const ScheduledJob& scheduled : schedule) cases.push_back(&scheduled.job.c);
  const CaseLabels labels(cases);
  Table table;
  double seconds = 0;
  int64_t count = 0;
  for (const ScheduledJob& scheduled : schedule) {
    table.rows.push_back(scheduled_row(scheduled, labels));
    if (scheduled.skip) continue;
    seconds += scheduled.seconds;
    ++count;
  }
  Document summary;
  summary.add(Paragraph{.words = labels.shared()});
  summary.add(BlankLine{});
  summary.add(std::move(table));
  summary.add(BlankLine{});
  summary.add(Paragraph{.words = text("{} would run, in roughly {}.", counted(count, "case"),
                                      duration_text(seconds))});
  return summary;
}

Document doctor_summary(const Report& report) {
  const Readiness& readiness = *report.doctor;
  Document summary;
  add_devices(summary, report.context);
  summary.add(BlankLine{});
  summary.add(Paragraph{.words = "Conditions for ring attention on GPUs"});
  summary.add(findings_list(readiness.conditions, "unmet"));
  summary.add(BlankLine{});
  summary.add(Paragraph{.words = "Tried on this machine"});
  summary.add(findings_list(readiness.trials, "FAILED"));
  if (report.profile) add_measurements(summary, *report.profile);
  summary.add(BlankLine{});
  if (readiness.ready) {
    summary.add(Paragraph{.lead = "Ready for ring attention on GPUs.", .lead_tone = Tone::good});
  } else {
    summary.add(Paragraph{.lead = "Not ready for ring attention on GPUs.", .lead_tone = Tone::bad});
  }
  return summary;
}

}  // namespace ringbench
