// The summaries that hold no results: --dry-run's and doctor's.
#include "tool/problem/names.hpp"
#include "tool/report/case_labels.hpp"
#include "tool/report/summaries/summaries.hpp"

namespace ringbench {
namespace {

std::string findings_text(const std::vector<Finding>& findings, std::string_view bad) {
  std::string lines;
  for (const Finding& finding : findings) {
    const std::string mark = text("{:<6}", finding.ok ? "ok" : bad);
    lines += text("  {} {}\n", toned(mark, finding.ok ? Tone::good : Tone::bad),
                  wrapped(finding.name + ": " + finding.detail, 9, 9));
  }
  return lines;
}

std::string profile_text(const std::optional<Profile>& profile) {
  if (!profile) return "";
  const auto rate = [](const char* what, const Profile::Rate& r, const char* unit) {
    return text("  {}: {:.3g} {} at {} tokens\n", what, r.value, unit, abbreviated(r.seq_len));
  };
  std::vector<std::vector<Cell>> rows;
  for (const Profile::Link& link : profile->links) {
    rows.push_back({{"transfer", std::string(name_of(link.exchange))},
                    {"latency", duration_text(link.latency_us / 1e6)},
                    {"GB/s a rank", text("{:.1f}", link.gb_per_s)},
                    {"with messages of", bytes_text(link.message_bytes)}});
  }
  if (const auto& network = profile->network) {
    rows.push_back({{"transfer", text("between {} hosts", profile->placement.hosts)},
                    {"latency", "+" + duration_text(network->hop_us / 1e6)},
                    {"GB/s a rank", text("{:.1f}", network->gb_per_s)},
                    {"with messages of", ""}});
  }
  return text(
      "Measured: one rank's attention (bf16, causal, head dim 128), and {} over {}{}\n{}{}{}{}\n",
      counted(profile->link_ranks, "rank"), name_of(profile->placement.transport),
      profile->placement.oversubscribed ? ", sharing devices" : "",
      rate("forward", profile->forward_tflops, "TFLOP/s"),
      rate("forward and backward", profile->training_tflops, "TFLOP/s"),
      rate("decode", profile->decode_gb_per_s, "GB/s"), table_text(rows));
}

}  // namespace

Document dry_run_summary(const std::vector<Scheduled>& schedule) {
  std::vector<const Case*> cases;
  cases.reserve(schedule.size());
  for (const Scheduled& s : schedule) cases.push_back(&s.job.c);
  const CaseLabels labels(cases);
  std::vector<std::vector<Cell>> rows;
  double seconds = 0;
  int64_t count = 0;
  for (const Scheduled& s : schedule) {
    std::vector<Cell>& cells = rows.emplace_back(labels.cells(s.job.c));
    cells.push_back({"memory a rank", s.bytes_per_rank > 0 ? bytes_text(s.bytes_per_rank) : ""});
    cells.push_back({"estimated time", s.skip ? "" : duration_text(s.seconds)});
    cells.push_back({"", s.skip ? "skipped: " + *s.skip : "", Tone::faint});
    seconds += s.skip ? 0 : s.seconds;
    count += s.skip ? 0 : 1;
  }
  return document_of_text(text("{}\n\n{}\n{} would run, in roughly {}.\n", labels.shared(),
                               table_text(rows), counted(count, "case"), duration_text(seconds)));
}

Document doctor_summary(const Report& report) {
  const Context& context = report.context;
  std::string lines = text("Devices\n  CPU: {}, {}\n", context.cpu, counted(context.cores, "core"));
  for (const Gpu& gpu : context.devices) {
    lines += text("  GPU {}: {}, sm_{}, {} multiprocessors, {}\n", gpu.index, gpu.name,
                  gpu.capability, gpu.multiprocessors, bytes_text(gpu.memory_bytes));
  }
  for (const auto& [name, version] : context.libraries) lines += text("  {}: {}\n", name, version);
  const Readiness& doctor = *report.doctor;
  return document_of_text(
      text("{}\nConditions for ring attention on GPUs\n{}\nTried on this machine\n{}\n{}{}\n",
           lines, findings_text(doctor.conditions, "unmet"), findings_text(doctor.trials, "FAILED"),
           profile_text(report.profile),
           doctor.ready ? toned("Ready for ring attention on GPUs.", Tone::good)
                        : toned("Not ready for ring attention on GPUs.", Tone::bad)));
}

}  // namespace ringbench
