#include "tool/report/functions/failure_callouts.hpp"

#include <algorithm>
#include <set>
#include <tuple>

#include "tool/base/text.hpp"
#include "tool/impl/impl_name.hpp"
#include "tool/problem/features.hpp"
#include "tool/problem/names.hpp"

namespace ringbench {
namespace {

// A message may hold a whole tensor, and a traceback a whole recursion. The JSON has all of both.
constexpr size_t kLongestSentence = 600;
constexpr size_t kLongestTracebackLine = 300;
constexpr size_t kLongestSymptom = 80;

// A run that was stopped has not numbered its kinds, and there the symptom stands for the kind.
std::vector<Results> failures_by_kind(const FunctionRun& run) {
  std::vector<Results> kinds;
  std::map<std::tuple<int, Outcome, std::string>, size_t> places;
  for (const Result* result : run.results) {
    if (!has_failed(*result)) continue;
    std::tuple key(0, outcome_of(*result), result->reason);
    if (result->impl && result->impl->kind > 0) {
      key = {result->impl->kind, Outcome::wrong, ""};
    } else if (result->impl) {
      key = {0, outcome_of(*result), result->impl->symptom};
    }
    const auto [place, is_new] = places.try_emplace(key, kinds.size());
    if (is_new) kinds.emplace_back();
    kinds[place->second].push_back(result);
  }
  return kinds;
}

std::vector<std::string_view> feature_names(const std::set<Feature>& features) {
  std::vector<std::string_view> names;
  names.reserve(features.size());
  for (const Feature feature : features) names.push_back(traits_of(feature).name);
  return names;
}

// "3 ranks, 96 tokens, 4 heads, head dim 32, bf16, causal, backward"
std::string whole_case_text(const Case& c) {
  return text("{}, {}, {}", counted(c.ranks, "rank"), counted(c.seq_len, "token"),
              CaseLabels({&c}).shared());
}

// "Rank 2" or "Ranks 0, 1 and 3"
std::string ranks_caption(const std::vector<int>& ranks) {
  constexpr size_t kMostListed = 8;
  if (ranks.size() == 1) return text("Rank {}", ranks.front());
  if (ranks.empty()) return "A rank";
  if (ranks.size() > kMostListed)
    return text("Rank {} and {} others", ranks.front(), ranks.size() - 1);
  return "Ranks " + join(ranks, ", ", " and ");
}

// The first lines are in the user's own code, and the last say what went wrong.
std::vector<std::string> traceback_lines(std::string_view rest) {
  constexpr size_t kFirstLines = 8;
  constexpr size_t kLastLines = 20;
  std::vector<std::string> lines;
  while (!rest.empty()) {
    const std::string_view line = rest.substr(0, rest.find('\n'));
    rest.remove_prefix(std::min(line.size() + 1, rest.size()));
    if (!trim(line).empty()) lines.push_back(shortened(line, kLongestTracebackLine));
  }
  if (lines.size() > kFirstLines + kLastLines + 1) {
    lines[kFirstLines] =
        text("... {} more lines, which --json has", lines.size() - kFirstLines - kLastLines);
    lines.erase(lines.begin() + kFirstLines + 1, lines.end() - kLastLines);
  }
  return lines;
}

void add_tracebacks(Callout& callout, const std::vector<Traceback>& tracebacks) {
  constexpr size_t kMostShown = 4;
  for (size_t i = 0; i < std::min(tracebacks.size(), kMostShown); ++i) {
    callout.listings.push_back({.caption = ranks_caption(tracebacks[i].ranks) + ":",
                                .code = {.lines = traceback_lines(tracebacks[i].text)}});
  }
  if (tracebacks.size() > kMostShown) {
    callout.listings.push_back(
        {.caption = text("--json has {}.",
                         counted(std::ssize(tracebacks) - int64_t{kMostShown}, "more traceback"))});
  }
}

// "mine.py is wrong (dk, dv)" or "mine.py crashed (KeyError at mine.py:12)"
std::string kind_title(const FunctionRun& run, const Result& first) {
  const Outcome outcome = outcome_of(first);
  std::string title = run.name + (outcome == Outcome::wrong ? " is " : " ");
  title += name_of(outcome);
  if (first.impl && !first.impl->symptom.empty())
    title += text(" ({})", shortened(first.impl->symptom, kLongestSymptom));
  return title;
}

// "in 4 cases: grouped heads; window." or "in 21 cases across 17 features."
std::string extent_text(const FunctionRun& run, const Results& kind) {
  // With nothing to compare it with, a case's feature need not be why it fails.
  if (run.results.size() == 1) return "in this case.";
  constexpr size_t kMostNamed = 3;
  std::set<Feature> features;
  for (const Result* result : kind) features.insert(feature_of(result->job.c));
  const std::string cases = counted(std::ssize(kind), "case");
  if (features.size() > kMostNamed)
    return text("in {} across {} features.", cases, features.size());
  return text("in {}: {}.", cases, join(feature_names(features), "; "));
}

Callout kind_callout(const FunctionRun& run, const Results& kind) {
  const auto was_shrunk = [](const Result* r) { return r->impl && r->impl->smallest; };
  const auto shrunk = std::ranges::find_if(kind, was_shrunk);
  const Result& first = shrunk != kind.end() ? **shrunk : *kind.front();

  Callout callout{
      .tone = Tone::bad, .title = kind_title(run, first), .words = extent_text(run, kind)};
  callout.details.add(
      text("{}: {}.", kind.size() > 1 ? "First case" : "Case", whole_case_text(first.job.c)));
  callout.details.add(shortened(what_went_wrong(first), kLongestSentence));
  for (const std::string& sentence : first.findings.value_or(Findings{}).diagnosis) {
    if (sentence != first.reason) callout.details.add(shortened(sentence, kLongestSentence));
  }
  if (first.impl) add_tracebacks(callout, first.impl->tracebacks);
  if (was_shrunk(&first)) {
    const Smallest& smallest = *first.impl->smallest;
    callout.listings.push_back({.caption = text("Smallest case: {}.", whole_case_text(smallest.c)),
                                .code = {.lines = {smallest.command}, .is_one_command = true}});
  }
  return callout;
}

}  // namespace

std::vector<Callout> callouts_by_kind(const FunctionRun& run) {
  std::vector<Callout> callouts;
  for (const Results& kind : failures_by_kind(run)) callouts.push_back(kind_callout(run, kind));
  return callouts;
}

std::optional<Callout> supports_hint(const FunctionRun& run) {
  // A user cannot edit an adapter.
  if (names_adapter(run.name)) return {};
  std::set<Feature> failing;
  bool any_right = false;
  for (const Result* result : run.results) {
    if (result->impl && result->impl->changed_inputs) return {};
    any_right |= result->status == Status::pass;
    if (has_failed(*result)) failing.insert(feature_of(result->job.c));
  }
  failing.erase(Feature::several);  // It fails with any of its parts.
  if (!any_right || failing.empty()) return {};
  std::vector<std::string_view> conditions;
  for (const Feature feature : failing) {
    if (traits_of(feature).without.empty()) return {};
    conditions.push_back(traits_of(feature).without);
  }
  Listing code{.code = {.lines = {"def supports(case):"}}};
  if (conditions.size() == 1) {
    code.code.lines.push_back(text("    return {}", conditions.front()));
  } else {
    code.code.lines.push_back(text("    return ({}", conditions.front()));
    for (size_t i = 1; i < conditions.size(); ++i)
      code.code.lines.push_back(text("            and {}", conditions[i]));
    code.code.lines.back() += ")";
  }
  return Callout{.title = "Hint:",
                 .words = text("if {} is not meant for {}, it can decline those cases:", run.name,
                               join(feature_names(failing), ", ", " or ")),
                 .listings = {code}};
}

}  // namespace ringbench
