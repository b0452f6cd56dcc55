#include "tool/report/functions/feature_table.hpp"

#include <algorithm>
#include <set>

#include "tool/base/lists.hpp"
#include "tool/base/text.hpp"
#include "tool/problem/features.hpp"
#include "tool/problem/names.hpp"
#include "tool/report/document/terminal.hpp"

namespace ringbench {
namespace {

// What one function's cases say about one feature.
struct FeatureVerdict {
  std::string words;
  Tone tone = Tone::faint;
  std::string why_unsupported;  // The first such case's reason, unless some case failed.
};

using FeatureColumn = std::vector<FeatureVerdict>;

bool has_backward(const Result* result) { return result->job.c.backward; }

Results with_outcome(Results results, Outcome outcome) {
  std::erase_if(results, [&](const Result* result) { return outcome_of(*result) != outcome; });
  return results;
}

// "wrong (dk, dv)". The tensors that failed a check come first, and then the other symptoms.
std::string wrong_text(const Results& wrong) {
  constexpr size_t kLongestList = 30;
  std::set<TensorId> tensors;
  for (const Result* result : wrong) {
    for (const Check& check : result->checks) {
      if (!check.passed) tensors.insert(check.tensor);
    }
  }
  std::vector<std::string> parts;
  parts.reserve(tensors.size());
  for (const TensorId tensor : tensors) parts.emplace_back(name_of(tensor));
  for (const Result* result : wrong) {
    if (!result->impl) continue;
    for (const std::string& part : split(result->impl->symptom, ',')) add_once(parts, part);
  }
  std::erase(parts, "");
  if (parts.empty()) return "wrong";
  return text("wrong ({})", shortened(join(parts), kLongestList));
}

// It says how much was right, unless that was every case and both passes.
std::string right_text(const Results& right, const Results& unsupported) {
  const bool forward_only = std::ranges::none_of(right, has_backward);
  const bool says_it_all = forward_only && std::ranges::all_of(unsupported, has_backward);
  std::string words = "right";
  if (!unsupported.empty() && !says_it_all)
    words += text(" in {} of {}", right.size(), right.size() + unsupported.size());
  if (forward_only) words += " (forward only)";
  return words;
}

FeatureVerdict verdict_on(const Results& results) {
  constexpr size_t kLongestReason = 300;
  if (results.empty()) return {.words = "not run"};
  const Results right = with_outcome(results, Outcome::right);
  std::vector<std::string> failures;
  if (const Results wrong = with_outcome(results, Outcome::wrong); !wrong.empty())
    failures.push_back(wrong_text(wrong));
  for (const Outcome outcome : {Outcome::crashed, Outcome::hung}) {
    const Results broken = with_outcome(results, outcome);
    if (broken.empty()) continue;
    failures.emplace_back(name_of(outcome));
    if (std::ranges::all_of(broken, has_backward) && !std::ranges::all_of(right, has_backward))
      failures.back() += " (backward)";
  }
  if (!failures.empty()) return {.words = join(failures), .tone = Tone::bad};

  const Results unsupported = with_outcome(results, Outcome::unsupported);
  FeatureVerdict verdict{.words = "unsupported"};
  if (!right.empty()) verdict = {.words = right_text(right, unsupported), .tone = Tone::good};
  if (!unsupported.empty())
    verdict.why_unsupported = shortened(unsupported.front()->reason, kLongestReason);
  return verdict;
}

// Every case whose results were compared also had its inputs compared.
FeatureVerdict verdict_on_inputs(const Results& results) {
  const auto changed = [](const Result* r) { return r->impl && r->impl->changed_inputs; };
  const auto compared = [](const Result* r) { return was_judged(*r) && !r->checks.empty(); };
  if (std::ranges::any_of(results, changed)) return {.words = "wrong", .tone = Tone::bad};
  if (std::ranges::any_of(results, compared)) return {.words = "right", .tone = Tone::good};
  return {.words = "not judged"};
}

// It has a verdict for each feature, and then one on the inputs.
FeatureColumn column_of(const FunctionRun& run, const std::set<Feature>& features) {
  std::map<Feature, Results> by_feature;
  for (const Result* result : run.results) by_feature[feature_of(result->job.c)].push_back(result);
  FeatureColumn column;
  for (const Feature feature : features) column.push_back(verdict_on(by_feature[feature]));
  column.push_back(verdict_on_inputs(run.results));
  return column;
}

Table table_of_names(const std::set<Feature>& features) {
  Table table{.never_scrolls = true};
  for (const Feature feature : features)
    table.rows.push_back({{"feature", std::string(traits_of(feature).name)}});
  table.rows.push_back({{"feature", "inputs left unchanged"}});
  return table;
}

Table with_column(Table table, const std::string& heading, const FeatureColumn& column) {
  for (size_t row = 0; row < column.size(); ++row)
    table.rows[row].push_back({heading, column[row].words, column[row].tone});
  return table;
}

FeatureColumn reasons_of(FeatureColumn column) {
  for (FeatureVerdict& verdict : column) verdict = {.words = verdict.why_unsupported};
  return column;
}

// Marks each verdict that has a reason with the reason's number, and lists the reasons.
ItemList number_reasons(std::vector<FeatureColumn>& columns) {
  ItemList list;
  std::map<std::string, size_t> numbers;
  for (size_t row = 0; row < columns.front().size(); ++row) {
    for (FeatureColumn& column : columns) {
      FeatureVerdict& verdict = column[row];
      if (verdict.why_unsupported.empty()) continue;
      const auto [number, is_new] =
          numbers.try_emplace(verdict.why_unsupported, numbers.size() + 1);
      verdict.words += text(" [{}]", number->second);
      if (is_new) list.add(text("[{}] {}", number->second, verdict.why_unsupported));
    }
  }
  return list;
}

}  // namespace

DocumentBlocks feature_tables(const FunctionRuns& runs, TableWidth width) {
  const auto fits = [&](const Table& table) {
    return width == TableWidth::any || table.width() <= kTerminalColumns;
  };
  std::set<Feature> features;
  for (const FunctionRun& run : runs) {
    for (const Result* result : run.results) features.insert(feature_of(result->job.c));
  }
  std::vector<FeatureColumn> columns;
  columns.reserve(runs.size());
  for (const FunctionRun& run : runs) columns.push_back(column_of(run, features));
  const Table names = table_of_names(features);

  if (runs.size() == 1) {
    const Table verdicts = with_column(names, runs.front().name, columns.front());
    const Table explained = with_column(verdicts, "", reasons_of(columns.front()));
    if (fits(explained)) return {explained};
  }
  const ItemList reasons = number_reasons(columns);
  DocumentBlocks blocks;
  Table table = names;
  for (size_t i = 0; i < runs.size(); ++i) {
    Table wider = with_column(table, runs[i].name, columns[i]);
    if (i > 0 && !fits(wider)) {
      blocks.emplace_back(table);
      blocks.emplace_back(BlankLine{});
      wider = with_column(names, runs[i].name, columns[i]);
    }
    table = std::move(wider);
  }
  blocks.emplace_back(table);
  if (!reasons.items.empty()) {
    blocks.emplace_back(BlankLine{});
    blocks.emplace_back(reasons);
  }
  return blocks;
}

}  // namespace ringbench
