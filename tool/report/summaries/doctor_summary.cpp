#include "tool/report/summaries/doctor_summary.hpp"

#include "tool/base/text.hpp"
#include "tool/problem/names.hpp"
#include "tool/report/result_labels.hpp"
#include "tool/report/speed_blocks.hpp"

namespace ringbench {
namespace {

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

Paragraph closing_line(const Readiness& readiness) {
  const std::string doubts = speed_doubts(readiness);
  Paragraph line{.lead = "Ready for ring attention on GPUs.", .lead_tone = Tone::bad};
  if (!readiness.ready) {
    line.lead = "Not ready for ring attention on GPUs.";
    if (!doubts.empty()) line.words = text(" Also, {}.", doubts);
  } else if (!doubts.empty()) {
    line.lead = text("Ready to run ring attention on GPUs, but {}.", doubts);
  } else {
    line.lead_tone = Tone::good;
  }
  return line;
}

}  // namespace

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
  for (DocumentBlock& block : speed_blocks(report)) {
    if (!std::holds_alternative<Preformatted>(block)) summary.add(BlankLine{});
    summary.add(std::move(block));
  }
  for (Callout& callout : speed_callouts(report)) {
    summary.add(BlankLine{});
    summary.add(std::move(callout));
  }
  summary.add(BlankLine{});
  summary.add(closing_line(readiness));
  return summary;
}

}  // namespace ringbench
