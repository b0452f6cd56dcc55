// This builds the section that describes each machine, what `doctor` found, and the files read.
#include <set>

#include "tool/base/text.hpp"
#include "tool/problem/names.hpp"
#include "tool/report/numbers.hpp"
#include "tool/report/sections/sections.hpp"
#include "tool/report/speed_blocks.hpp"

namespace ringbench {
namespace {

// Named facts about one machine, in the order in which they were first added. Its files may
// disagree, so a name can have several values.
class MachineFacts {
 public:
  void add(const std::string& name, const std::string& value) {
    if (value.empty()) return;
    if (!values_.contains(name)) names_.push_back(name);
    values_[name].insert(value);
  }

  bool empty() const { return names_.empty(); }

  Table table(std::string caption) const {
    Table table{.caption = std::move(caption)};
    for (const std::string& name : names_) {
      table.rows.push_back(
          {Cell{.value = name, .tone = Tone::faint}, Cell{.value = join(values_.at(name), "; ")}});
    }
    return table;
  }

 private:
  std::vector<std::string> names_;
  std::map<std::string, std::set<std::string>> values_;
};

void add_profile_facts(MachineFacts& facts, const Profile& profile) {
  for (const auto& [name, unit, rate] : named_rates(profile)) {
    facts.add(name, text("{} {} a rank, measured at {} tokens", rate_text(rate.value), unit,
                         abbreviated(rate.seq_len)));
  }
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

// A variable that is set to nothing may still have an effect, so it is shown.
void add_named_values(MachineFacts& facts, const std::map<std::string, std::string>& values) {
  for (const auto& [name, value] : values) facts.add(name, value.empty() ? "(empty)" : value);
}

void add_report_facts(MachineFacts& facts, const Report& report) {
  const Context& context = report.context;
  for (const Gpu& gpu : context.devices) {
    facts.add("GPU",
              text("{}, sm_{}, {}, {}", gpu.name, gpu.capability,
                   counted(gpu.multiprocessors, "multiprocessor"), bytes_text(gpu.memory_bytes)));
  }
  for (const Result& result : report.results) {
    // No kernel or transport of ours ran for these.
    if (result.status == Status::skipped || report.command == "check") continue;
    const Placement& placement = result.placement;
    facts.add("kernel", kernel_name(placement));
    if (result.job.c.ranks > 1 && !placement.rehearsed) {
      facts.add("transport",
                text("{}, {}", name_of(placement.transport), counted(placement.hosts, "host")));
    }
  }
  facts.add("ringbench", context.version);
  add_named_values(facts, context.libraries);
  add_named_values(facts, context.environment);
  if (report.profile) add_profile_facts(facts, *report.profile);
}

TableRow finding_row(const Finding& finding, const char* mark_if_not_ok) {
  Cell mark{.value = "ok", .tone = Tone::good};
  if (!finding.ok) mark = {.value = mark_if_not_ok, .tone = Tone::bad};
  return {mark, Cell{.value = finding.name}, Cell{.value = finding.detail}};
}

Table findings_table(const ResultFile& source) {
  const Readiness& readiness = *source.report.doctor;
  Table table{.caption = join_with_dots({"What doctor found", source.name})};
  for (const Finding& finding : readiness.conditions)
    table.rows.push_back(finding_row(finding, "unmet"));
  for (const Finding& finding : readiness.trials)
    table.rows.push_back(finding_row(finding, "failed"));
  return table;
}

// The program's own path would only lengthen the line.
std::string command_line_of(const Report& report) {
  std::vector<std::string> words = report.context.argv;
  if (words.empty()) return report.command;
  words.front() = "ringbench";
  for (std::string& word : words) word = shell_word(word);
  return join(words, " ");
}

Table files_table(const ResultFiles& sources) {
  Table table;
  for (const ResultFile& source : sources) {
    Cell state{.heading = "state", .tone = Tone::bad};
    if (!source.report.complete) state.value = "partial";
    table.rows.push_back({{"file", source.name},
                          {"date", source.report.context.date},
                          state,
                          {"made by", command_line_of(source.report)}});
  }
  return table;
}

}  // namespace

Section machine_section(const ResultFiles& sources) {
  struct DescribedMachine {
    MachineFacts facts;
    std::vector<std::string> file_names;
  };
  std::map<std::string, DescribedMachine> machines;
  for (const ResultFile& source : sources) {
    DescribedMachine& machine = machines[machine_name(source.report.context)];
    add_report_facts(machine.facts, source.report);
    machine.file_names.push_back(source.name);
  }
  Section section{.title = machines.size() > 1 ? "Machines" : "Machine"};
  for (auto& [name, machine] : machines) {
    // A table needs a row, or its caption, which names the machine, would not be shown.
    if (machines.size() > 1 || machine.facts.empty())
      machine.facts.add("files", join(machine.file_names));
    section.blocks.emplace_back(machine.facts.table(name));
  }
  for (const ResultFile& source : sources) {
    if (!source.report.doctor) continue;
    section.blocks.emplace_back(findings_table(source));
    for (Callout& callout : speed_callouts(source.report))
      section.blocks.emplace_back(std::move(callout));
    for (DocumentBlock& block : speed_blocks(source.report))
      section.blocks.push_back(std::move(block));
  }
  section.blocks.emplace_back(files_table(sources));
  return section;
}

}  // namespace ringbench
