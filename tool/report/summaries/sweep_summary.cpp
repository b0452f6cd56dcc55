#include "tool/plan/algorithms.hpp"
#include "tool/report/rehearsal_parts.hpp"
#include "tool/report/result_labels.hpp"
#include "tool/report/summaries/summaries.hpp"

namespace ringbench {
namespace {

std::string percent(std::optional<double> share) {
  return share ? text("{:.0f}%", 100 * *share) : "";
}

std::string three_digits(double value) {
  return value >= 100 ? text("{:.0f}", value) : text("{:#.3g}", value);
}

std::string note_of(const Result& result) {
  std::vector<std::string> notes;
  if (result.placement.oversubscribed) notes.emplace_back("shared");
  if (result.timing && result.timing->throttled_samples > 0) notes.emplace_back("throttled");
  return join(notes);
}

std::vector<Cell> timing_row(const Result& result, const CaseLabels& labels) {
  const Case& c = result.job.c;
  const Timing t = result.timing.value_or(Timing{});
  std::vector<Cell> figures = {
      {"time", duration_text(t.median_ms / 1e3)},
      {"spread", t.samples_ms.size() > 1 ? text("{:.1f}%", 100 * t.iqr_ms / t.median_ms) : "1 run"},
      {decodes(c) ? "GB/s" : "TFLOP/s", three_digits(decodes(c) ? t.kv_gb_per_s : t.tflops)},
      {"of limit", percent(t.share_of_limit)},
      {"speed-up", t.speedup ? text("{:.2f}", *t.speedup) : ""},
      {"efficiency", c.ranks > 1 ? percent(t.efficiency) : ""},
      {"ceiling", c.ranks > 1 ? percent(t.ceiling) : ""}};
  for (Cell& figure : figures) figure.value = result.timing ? figure.value : "";
  std::vector<Cell> cells = labels.cells(c);
  cells.insert(cells.begin() + 3, {"a rank", abbreviated(ceil_div(c.seq_len, c.ranks))});
  cells.insert(cells.end(), figures.begin(), figures.end());
  cells.push_back(result.timing ? Cell{"", note_of(result), Tone::faint} : verdict_cell(result));
  cells.back().heading.clear();
  return cells;
}

std::vector<Cell> rehearsal_row(const Result& result, const CaseLabels& labels) {
  std::vector<Cell> cells = labels.cells(result.job.c);
  for (Cell& cell : rehearsal_cells(result)) cells.push_back(std::move(cell));
  cells.push_back(result.timing ? Cell{"", note_of(result), Tone::faint} : verdict_cell(result));
  cells.back().heading.clear();
  return cells;
}

bool is_rehearsal(const Report& report) { return report.results.front().placement.rehearsed; }

std::string timing_table(const Report& report, bool decode) {
  const Results ran = select(report, [&](const Result& r) {
    return r.status != Status::skipped && decodes(r.job.c) == decode;
  });
  if (ran.empty()) return "";
  const CaseLabels labels = labels_of(ran);
  std::vector<std::vector<Cell>> rows;
  const auto make_row = is_rehearsal(report) ? rehearsal_row : timing_row;
  for (const Result* result : ran) rows.push_back(make_row(*result, labels));
  std::string title = decode ? "Decode" : "Whole sequence";
  if (is_rehearsal(report)) title += ", rehearsed";
  return text("\n{}: {}\n{}", toned(title, Tone::strong), labels.shared(), table_text(rows));
}

std::string breakdown_text(const Report& report) {
  constexpr size_t kMostWaitsListed = 16;
  const Results explained =
      select(report, [](const Result& r) { return r.timing && r.timing->breakdown; });
  const CaseLabels labels = labels_of(explained);
  const auto time = [](double milliseconds) { return duration_text(milliseconds / 1e3); };
  std::string lines = explained.empty() ? "" : text("\n{}\n", toned("Breakdown", Tone::strong));
  for (const Result* result : explained) {
    const Breakdown& b = *result->timing->breakdown;
    std::vector<std::string> waits;
    waits.reserve(b.ranks.size());
    for (const Breakdown::OfRank& rank : b.ranks)
      waits.push_back(percent(rank.wait_ms / b.together_ms));
    const auto [least, most] = std::ranges::minmax(b.ranks, {}, &Breakdown::OfRank::wait_ms);
    if (waits.size() > kMostWaitsListed)
      waits = {text("from {} to {}", percent(least.wait_ms / b.together_ms),
                    percent(most.wait_ms / b.together_ms))};
    lines += text(
        "  {}\n    Compute alone {}, transfers alone {}, together {}. Wait by rank: {}.\n    {}\n",
        labels.name(result->job.c), time(b.compute_ms), time(b.transfer_ms), time(b.together_ms),
        join(waits, " "), wrapped(b.sentence, 4, 4));
  }
  return lines;
}

std::string contender_text(const Result& result) {
  return text("{} on {}", result.job.c.algorithm, counted(result.job.c.ranks, "rank"));
}

std::string best_text(const Recommendation& advice) {
  if (!advice.best) return "nothing ran on its own cores or GPUs";
  std::string best = text("{}, {}", contender_text(*advice.best),
                          duration_text(advice.best->timing->median_ms / 1e3));
  const auto& close = advice.too_close_to_call;
  if (close.empty()) return best;
  return text("{} (too close to call: {}{})", best, contender_text(close.front()),
              close.size() > 1 ? text(" and {} more", close.size() - 1) : "");
}

std::string recommendation_table(const Report& report, bool decode) {
  Results bests;
  for (const Recommendation& advice : report.recommendations) {
    if ((advice.phase == ModelPhase::decode) == decode && advice.best)
      bests.push_back(&*advice.best);
  }
  const CaseLabels labels = labels_of(bests);
  const bool on_cpu = report.results.front().placement.device == DeviceKind::cpu;
  std::vector<std::vector<Cell>> rows;
  for (const Recommendation& advice : report.recommendations) {
    if ((advice.phase == ModelPhase::decode) != decode) continue;
    std::vector<Cell> cells =
        bests.empty() ? std::vector<Cell>(1, {"tokens"})
                      : labels.problem_cells((advice.best ? *advice.best : *bests.front()).job.c);
    for (Cell& cell : cells) cell.value = advice.best ? cell.value : "";
    cells.front().value = abbreviated(advice.max_length);
    cells.push_back({"sequence-parallel size", text("{}", advice.sequence_parallel_size)});
    if (!is_rehearsal(report))
      cells.push_back({on_cpu ? "fastest on this CPU" : "fastest measured", best_text(advice)});
    rows.push_back(std::move(cells));
  }
  if (rows.empty()) return "";
  return text("\n{} for {}\n{}",
              toned(decode ? "Recommendation for decode," : "Recommendation", Tone::strong),
              counted(report.recommendations.front().gpu_count, "GPU"), table_text(rows));
}

std::string baseline_note(const Report& report) {
  const Results alone =
      select(report, [](const Result& r) { return r.job.c.ranks == 1 && !is_baseline(r.job.c); });
  if (!alone.empty()) return "";
  return text("\n{} is against one rank; add 1 to --ranks to see it.\n",
              is_rehearsal(report) ? "Efficiency" : "Speed-up");
}

}  // namespace

Document sweep_summary(const Report& report) {
  if (report.recommendations.empty()) return document_of_text(outcome_text(report));
  const bool on_cpu = report.results.front().placement.device == DeviceKind::cpu;
  std::string page = machine_text(report) + "\n";
  page += timing_table(report, false) + timing_table(report, true);
  if (is_rehearsal(report)) page += "\n" + wrapped(rehearsal_method(), 0, 0) + "\n";
  page += baseline_note(report);
  page += breakdown_text(report);
  page += recommendation_table(report, false) + recommendation_table(report, true);
  page += "\nThe size is the power-of-two heuristic's.";
  if (is_rehearsal(report)) {
    page += " Only a run with its transfers can say what is fastest.";
  } else if (on_cpu) {
    page += " What is fastest on a CPU is no advice about GPUs.";
  }
  return document_of_text(page + "\n" + outcome_text(report));
}

}  // namespace ringbench
