#include "tool/report/functions/function_run.hpp"

#include <algorithm>
#include <cctype>

#include "tool/base/lists.hpp"
#include "tool/base/text.hpp"
#include "tool/problem/names.hpp"
#include "tool/report/document/escape.hpp"

namespace ringbench {
namespace {

// Notes that differ only in their figures say the same thing.
std::string without_digits(std::string words) {
  std::erase_if(words, [](unsigned char c) { return std::isdigit(c) != 0; });
  return words;
}

// Whether the run has such cases, and none of them was judged.
bool left_unjudged(const FunctionRun& run, bool (*is_such)(const Case&)) {
  bool has_such = false;
  for (const Result* result : run.results) {
    if (!is_such(result->job.c)) continue;
    if (was_judged(*result)) return false;
    has_such = true;
  }
  return has_such;
}

bool is_mostly_unjudged(const Results& results) {
  const auto judged = std::ranges::count_if(results, [](auto* r) { return was_judged(*r); });
  return 2 * judged < std::ssize(results);
}

// The largest part of the function that a count of right cases would hide.
std::string gap_in(const FunctionRun& run) {
  if (left_unjudged(run, [](const Case&) { return true; })) return "no case";
  if (left_unjudged(run, [](const Case& c) { return c.ranks > 1; }))
    return "no case on several ranks";
  if (left_unjudged(run, [](const Case& c) { return c.backward; })) return "no backward pass";
  return "";
}

// A function that failed cannot be taken for right, so its gaps go unsaid.
std::vector<std::string> gaps_in(const FunctionRuns& runs) {
  std::map<std::string, std::vector<std::string>> functions_with;
  for (const FunctionRun& run : runs) {
    if (std::ranges::any_of(run.results, [](auto* r) { return has_failed(*r); })) continue;
    std::string gap = gap_in(run);
    if (runs.size() > 1 && gap.empty() && is_mostly_unjudged(run.results)) gap = "under half";
    if (!gap.empty()) functions_with[gap].push_back(run.name);
  }
  std::vector<std::string> gaps;
  for (const auto& [gap, names] : functions_with) {
    std::string& words = gaps.emplace_back(gap);
    if (runs.size() > 1) words += " of " + join(names, ", ", " or ");
    words += " was judged";
  }
  return gaps;
}

}  // namespace

bool is_in_function_run(const Result& result) {
  return result.job.c.has_impl() && (result.impl || result.status != Status::skipped);
}

FunctionRuns function_runs(const Report& report) {
  FunctionRuns runs;
  std::map<std::string, size_t> places;
  for (const Result& result : report.results) {
    if (!is_in_function_run(result)) continue;
    const Case& c = result.job.c;
    const auto [place, is_new] = places.try_emplace(c.impl, runs.size());
    if (is_new) runs.push_back({.name = c.impl, .report = &report});
    runs[place->second].results.push_back(&result);
  }
  return runs;
}

FunctionRuns function_runs(const std::vector<ResultFile>& sources) {
  std::map<std::pair<std::string, std::string>, int> files;  // by command and function
  for (const ResultFile& source : sources) {
    for (const FunctionRun& run : function_runs(source.report))
      ++files[{source.report.command, run.name}];
  }
  FunctionRuns all;
  for (const ResultFile& source : sources) {
    for (FunctionRun& run : function_runs(source.report)) {
      if (files[{source.report.command, run.name}] > 1) run.name += text(" ({})", source.name);
      all.push_back(std::move(run));
    }
  }
  return all;
}

bool was_judged(const Result& result) {
  return result.status == Status::pass || result.status == Status::fail;
}

bool has_failed(const Result& result) {
  return result.status == Status::fail || result.status == Status::error;
}

std::string calling_text(const FunctionRun& run) {
  std::vector<std::string> parts;
  for (const std::string_view topic : {"layout", "shards"}) {
    std::vector<std::string> values;
    for (const Result* result : run.results) {
      if (!result->findings) continue;
      for (const Reading& reading : result->findings->read_as) {
        if (reading.topic == topic) add_once(values, reading.words);
      }
    }
    if (!values.empty()) parts.push_back(text("{} {}", join(values, " or "), topic));
  }
  if (!parts.empty())
    parts.push_back(text("over {}", name_of(run.results.front()->placement.transport)));
  return join(parts);
}

std::string libraries_text(const Context& context) {
  std::vector<std::string> parts;
  for (const auto& [name, version] : context.libraries) {
    if (!is_only_for_algorithms(name)) parts.push_back(text("{} {}", name, version));
  }
  return join(parts);
}

std::vector<std::string> notes_of(const FunctionRun& run) {
  constexpr size_t kLongestNote = 600;
  struct Note {
    std::string words;
    int64_t cases = 0;
    bool varies = false;
  };
  std::vector<Note> notes;
  std::map<std::string, size_t> places;
  for (const Result* result : run.results) {
    if (!result->findings) continue;
    for (const std::string& words : result->findings->notes) {
      const auto [place, is_new] = places.try_emplace(without_digits(words), notes.size());
      if (is_new) notes.push_back({.words = words});
      Note& note = notes[place->second];
      ++note.cases;
      note.varies |= note.words != words;
    }
  }
  const auto judged = std::ranges::count_if(run.results, [](auto* r) { return was_judged(*r); });
  std::vector<std::string> sentences;
  for (const Note& note : notes) {
    std::string& sentence = sentences.emplace_back(shortened(note.words, kLongestNote));
    if (note.varies) {
      sentence += text(" (the first of {} such cases)", note.cases);
    } else if (note.cases < judged) {
      sentence += text(" ({})", counted(note.cases, "case"));
    }
  }
  const auto by_allclose = [](auto* r) { return r->job.checking.verdict == Verdict::allclose; };
  if (std::ranges::any_of(run.results, by_allclose))
    sentences.emplace_back("Under --verdict allclose, a case is right if allclose alone passes.");
  return sentences;
}

std::string shortened(std::string_view words, size_t most) {
  std::string shown = printable(words);
  if (shown.size() <= most) return shown;
  const auto continues_a_character = [](unsigned char byte) { return (byte & 0xc0U) == 0x80U; };
  while (most > 0 && continues_a_character(shown[most])) --most;
  shown.resize(most);
  return shown + "...";
}

OutcomeCounts outcome_counts(const FunctionRuns& runs) {
  Results all;
  for (const FunctionRun& run : runs) all.insert(all.end(), run.results.begin(), run.results.end());
  std::map<Outcome, int64_t> counts;
  for (const Result* result : all) ++counts[outcome_of(*result)];
  using enum Outcome;
  std::vector<std::string> phrases;
  for (const Outcome outcome : {wrong, crashed, hung, right, unsupported}) {
    if (counts[outcome] > 0)
      phrases.push_back(text("{} {}", grouped(counts[outcome]), name_of(outcome)));
  }
  const int64_t judged = counts[right] + counts[wrong];
  std::vector<std::string> caveats;
  if (judged > 0) caveats = gaps_in(runs);
  const auto is_partial = [](const FunctionRun& run) { return !run.report->complete; };
  if (std::ranges::any_of(runs, is_partial)) caveats.emplace_back("the run did not finish");

  OutcomeCounts summary;
  if (counts[wrong] + counts[crashed] + counts[hung] > 0) {
    summary.tone = Tone::bad;
  } else if (judged == 0) {
    phrases.insert(phrases.begin(), "Nothing was judged");
    summary.separator = ": ";
  } else if (is_mostly_unjudged(all)) {
    phrases.insert(phrases.begin(), text("Only {} of {} cases judged", judged, all.size()));
    summary.separator = ": ";
  } else if (caveats.empty()) {
    summary.tone = Tone::good;
  }
  summary.headline = phrases.front();
  phrases.erase(phrases.begin());
  if (summary.tone == Tone::good) phrases.insert(phrases.begin(), "none wrong");
  if (phrases.empty()) {
    summary.separator = "; ";
  } else {
    caveats.insert(caveats.begin(), join(phrases));
  }
  summary.detail = join(caveats, "; ");
  return summary;
}

}  // namespace ringbench
