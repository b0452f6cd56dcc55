#include "tool/cli/checking_options.hpp"

#include "tool/verify/faults/faults.hpp"

namespace ringbench {
namespace {

std::vector<Pattern> parse_patterns(const std::string& list) {
  using enum Pattern;
  std::vector<Pattern> patterns;
  for (const std::string& word : split(list, ',')) {
    if (canonical(word) == "all") {
      for (const Pattern pattern : {random, peaked, needle, uniform}) add_once(patterns, pattern);
      continue;
    }
    const std::optional<Pattern> pattern = value_named<Pattern>(word);
    if (!pattern || pattern == file) {
      refuse_name("pattern", word, pattern_words());
    }
    add_once(patterns, *pattern);
  }
  return patterns;
}

std::string parse_fault(const std::string& word) {
  std::vector<std::string> known;
  for (const Fault& fault : faults()) known.emplace_back(fault.name);
  if (std::ranges::count(known, canonical(word)) == 0) refuse_name("inject", word, known);
  return canonical(word);
}

std::vector<Allowance> parse_allowances(const Options& options) {
  std::vector<Allowance> allowed;
  if (const auto list = options.word("allow")) {
    for (const std::string& word : split(*list, ','))
      add_once(allowed, parse_name<Allowance>("allow", word));
  }
  return allowed;
}

bool asks_for_all_rows(const Options& options) {
  const std::string word = options.word("rows").value_or(rows_words().front());
  if (std::ranges::count(rows_words(), canonical(word)) == 0)
    refuse_name("rows", word, rows_words());
  return canonical(word) == "all";
}

}  // namespace

std::vector<std::string> pattern_words() {
  std::vector<std::string> words;
  for (const auto& [pattern, name] : spellings<Pattern>()) {
    if (pattern != Pattern::file) words.emplace_back(name);
  }
  words.emplace_back("all");
  return words;
}

std::vector<std::string> rows_words() { return {"sample", "all"}; }

std::vector<std::string> ignored_names(const Options& options) {
  if (!options.has("ignore")) return {};
  return split(*options.word("ignore"), ',');
}

Checking checking_of(const Options& options, std::vector<Pattern> usual_patterns,
                     double reference_seconds) {
  Checking checking{.patterns = std::move(usual_patterns),
                    .input_std = options.real("input-std", 1e-4, 100).value_or(1),
                    .inputs = options.word("inputs").value_or(""),
                    .ignore = ignored_names(options),
                    .atol = options.real("atol", 0, 1e30),
                    .rtol = options.real("rtol", 0, 1e30),
                    .verdict = options.name<Verdict>("verdict").value_or(Verdict::strict),
                    .allowed = parse_allowances(options),
                    .reference_seconds = reference_seconds,
                    .all_rows = asks_for_all_rows(options)};
  if (const auto fault = options.word("inject")) checking.fault = parse_fault(*fault);
  if (options.on("layer")) checking.patterns = {Pattern::random};
  if (const auto list = options.word("pattern")) checking.patterns = parse_patterns(*list);
  if (options.on("layer") && checking.patterns != std::vector{Pattern::random}) {
    refuse("--layer makes its own q and k, so its only --pattern is random");
  }
  return checking;
}

}  // namespace ringbench
