#include "tool/cli/algorithm_options.hpp"

#include "tool/plan/algorithms.hpp"

namespace ringbench {
namespace {

std::vector<std::string> parse_algorithms(const std::string& list, const Defaults& defaults) {
  std::vector<std::string> known;
  std::vector<std::string> all;
  for (const Algorithm& algorithm : algorithms()) {
    known.emplace_back(algorithm.name);
    if (algorithm.kind != Algorithm::Kind::baseline || defaults.baseline) {
      all.emplace_back(algorithm.name);
    }
  }
  std::vector<std::string> names;
  for (const std::string& word : split(list, ',')) {
    const std::string name = canonical(word);
    if (name == "all") {
      names.insert(names.end(), all.begin(), all.end());
      continue;
    }
    if (name == kNoAlgorithm)
      refuse("--algorithm none leaves only the functions of --impl, so it is not part of a list");
    if (std::ranges::count(known, name) == 0) refuse_name("algorithm", word, known);
    names.push_back(name);
  }
  return names;
}

std::vector<std::string> default_algorithms(const Case& shared, const Options& options,
                                            const Defaults& defaults) {
  using enum Algorithm::Kind;
  const bool forward_only = !shared.backward && !options.on("layer");
  std::vector<std::string> names;
  for (const Algorithm& algorithm : algorithms()) {
    if (!algorithm.by_default) continue;
    if (algorithm.kind != prefill && !forward_only) continue;
    if (algorithm.kind == baseline && !defaults.baseline) continue;
    names.emplace_back(algorithm.name);
  }
  return names;
}

// They are there to be compared with the function, so they must solve its problem.
std::vector<std::string> algorithms_beside_impl(const Case& shared, const Options& options) {
  using enum Algorithm::Kind;
  if (shared.groups > 1 || shared.micro_batches > 1 || shared.strided) return {};
  const bool decoding = options.count("query-len", kMaxLength) == 1 && !shared.backward;
  const Algorithm::Kind kind = decoding ? decode : prefill;
  std::vector<std::string> names;
  for (const Algorithm& algorithm : algorithms()) {
    if (algorithm.by_default && algorithm.kind == kind) names.emplace_back(algorithm.name);
  }
  return names;
}

}  // namespace

std::vector<std::string> algorithm_names(const Options& options, const Case& shared,
                                         const Defaults& defaults) {
  if (const auto list = options.word("algorithm")) {
    if (canonical(*list) != kNoAlgorithm) return parse_algorithms(*list, defaults);
    if (!options.has("impl")) refuse("--algorithm none leaves nothing to run without --impl");
    return {};
  }
  if (options.has("impl")) {
    if (!defaults.algorithms_beside_impl) return {};
    return algorithms_beside_impl(shared, options);
  }
  const std::vector<std::string> usual = default_algorithms(shared, options, defaults);
  if (defaults.self_test) return {usual.front()};
  return first_if_single(usual, defaults);
}

}  // namespace ringbench
