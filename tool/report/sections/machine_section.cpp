#include <algorithm>
#include <set>

#include "tool/base/text.hpp"
#include "tool/problem/names.hpp"
#include "tool/report/sections/sections.hpp"

namespace ringbench {
namespace {

// Each name's values, over the files of one machine.
class Facts {
 public:
  void add(const std::string& name, const std::string& value) {
    if (value.empty()) return;
    if (!values_.contains(name)) names_.push_back(name);
    values_[name].insert(value);
  }

  Table table(std::string caption) const {
    Table table{std::move(caption)};
    for (const std::string& name : names_)
      table.rows.push_back({{"", name, Tone::faint}, {"", join(values_.at(name), "; ")}});
    return table;
  }

 private:
  std::vector<std::string> names_;
  std::map<std::string, std::set<std::string>> values_;
};

void add_profile(Facts& facts, const Profile& profile) {
  const auto rate = [&](const char* name, const Profile::Rate& r, const char* unit) {
    facts.add(name, text("{} {} a rank, measured at {} tokens", rate_text(r.value), unit,
                         abbreviated(r.seq_len)));
  };
  rate("forward", profile.forward_tflops, "TFLOP/s");
  rate("forward and backward", profile.training_tflops, "TFLOP/s");
  rate("decode", profile.decode_gb_per_s, "GB/s");
  for (const Profile::Link& link : profile.links) {
    facts.add(text("{} link", name_of(link.exchange)),
              text("{} GB/s a rank and {} a step, measured on {}", rate_text(link.gb_per_s),
                   duration_text(link.latency_us / 1e6), counted(profile.link_ranks, "rank")));
  }
  if (const auto& network = profile.network) {
    facts.add("network",
              text("{} GB/s a rank and {} a hop, measured between {}", rate_text(network->gb_per_s),
                   duration_text(network->hop_us / 1e6), counted(profile.placement.hosts, "host")));
  }
}

void add_report(Facts& facts, const Report& report) {
  const Context& context = report.context;
  for (const Gpu& gpu : context.devices) {
    facts.add("GPU",
              text("{}, sm_{}, {}, {}", gpu.name, gpu.capability,
                   counted(gpu.multiprocessors, "multiprocessor"), bytes_text(gpu.memory_bytes)));
  }
  for (const Result& result : report.results) {
    if (result.status == Status::skipped || report.command == "check") continue;
    const Placement& place = result.placement;
    facts.add("kernel", kernel_name(place));
    if (result.job.c.ranks > 1 && !place.rehearsed)
      facts.add("transport",
                text("{}, {}", name_of(place.transport), counted(place.hosts, "host")));
  }
  facts.add("ringbench", context.version);
  for (const auto* named : {&context.libraries, &context.environment}) {
    for (const auto& [name, value] : *named) facts.add(name, value.empty() ? "(empty)" : value);
  }
  if (report.profile) add_profile(facts, *report.profile);
}

Table findings_table(const ResultFile& source) {
  const Readiness& doctor = *source.report.doctor;
  Table table{dotted({"What doctor found", source.name})};
  for (const auto& [findings, bad] :
       {std::pair(&doctor.conditions, "unmet"), std::pair(&doctor.trials, "failed")}) {
    for (const Finding& f : *findings) {
      table.rows.push_back(
          {{"", f.ok ? "ok" : bad, f.ok ? Tone::good : Tone::bad}, {"", f.name}, {"", f.detail}});
    }
  }
  return table;
}

Table files_table(const ResultFiles& sources) {
  Table table;
  for (const ResultFile& source : sources) {
    const Report& report = source.report;
    std::vector<std::string> words = report.context.argv;
    if (!words.empty()) words.front() = "ringbench";
    table.rows.push_back({{"file", source.name},
                          {"date", report.context.date},
                          {"state", report.complete ? "" : "partial", Tone::bad},
                          {"made by", words.empty() ? report.command : join(words, " ")}});
  }
  return table;
}

}  // namespace

Section machine_section(const ResultFiles& sources) {
  std::map<std::string, std::pair<Facts, std::vector<std::string>>> machines;
  for (const ResultFile& source : sources) {
    auto& [facts, files] = machines[machine_name(source.report.context)];
    add_report(facts, source.report);
    files.push_back(source.name);
  }
  Section section{machines.size() > 1 ? "Machines" : "Machine"};
  for (auto& [name, machine] : machines) {
    auto& [facts, files] = machine;
    if (machines.size() > 1 || facts.table("").rows.empty()) facts.add("files", join(files));
    section.blocks.emplace_back(facts.table(name));
  }
  for (const ResultFile& source : sources) {
    if (source.report.doctor) section.blocks.emplace_back(findings_table(source));
  }
  section.blocks.emplace_back(files_table(sources));
  return section;
}

}  // namespace ringbench
