// This is the table of algorithms. Each has one row here and one file in algorithms/. Code that
// needs to know something about an algorithm asks its row, and never compares its name.
//
// The tests fail until a new algorithm is also in these places:
// - The table in docs/algorithms.md.
// - The lists in tests/cli/known_cases.py, and the count of candidates in test_advisor.py there.
//
// Some algorithms need more. If the buffers depend on more than a rank's counts of tokens, pages
// and heads, give the phase a `sizing` (plan.hpp). If a step has a transfer for each of many peers,
// give it an abridged form for `advise` (abridged.hpp).
#pragma once

#include <span>

#include "tool/plan/plan.hpp"

namespace ringbench {

struct Algorithm {
  enum class Kind {
    prefill,   // The queries are sharded as well as the keys, and there is a backward pass.
    decode,    // Every rank has all of the queries, which are few.
    baseline,  // It runs the forward pass on one rank, for comparison.
  };

  std::string_view name;
  Kind kind;
  Plan (*plan)(const Case&);
  bool by_default = false;  // It runs when --algorithm is not given.
  // This is set if the algorithm has limits of its own, beyond those of its kind.
  std::optional<std::string> (*why_unsupported)(const Case&) = nullptr;

  // These three are set if the algorithm takes --ulysses-size. At either end of that flag's range
  // its plan is the same as another algorithm's, so `advise` does not recommend it there.
  int64_t (*default_group_size)(const Case&) = nullptr;
  std::string_view same_as_without_groups;  // The size is 1.
  std::string_view same_as_with_one_group;  // The size is the number of ranks.

  // The cost model reads an algorithm's work and traffic from its plan. The fields below tell it
  // what the plan's steps do not show, and none is set for a ring whose ranks are all alike.

  // All the ranks trade heads with one another, so its sends are parts of one all-to-all.
  bool all_ranks_trade_heads = false;
  // Every rank collects all the keys, so its sends are parts of an all-gather or reduce-scatter.
  bool gathers_keys = false;
  // Frameworks run it with single tokens dealt out, so under a causal mask they slice its tensors
  // by one token at each hop, which makes merges cost more. It is not set for larger chunks.
  bool stripes_tokens = false;
  // Under a causal mask a block of keys stops at the last rank, so later ranks have more traffic.
  bool blocks_stop_at_last_rank = false;
  // Each rank starts and ends with only its own part of the query heads.
  bool splits_query_heads = false;
};

std::span<const Algorithm> algorithms();

// Returns null for an unknown name, which a file of results from another version may hold.
const Algorithm* find_algorithm(std::string_view name);

// Refuses an unknown name.
const Algorithm& algorithm_named(std::string_view name);

// A case from a file may name an algorithm that this version lacks. It decodes if it has one query.
inline bool decodes(const Case& c) {
  const Algorithm* algorithm = find_algorithm(c.algorithm);
  if (algorithm == nullptr) return c.query_len == 1;
  return algorithm->kind == Algorithm::Kind::decode;
}
inline bool is_baseline(const Case& c) {
  return !c.has_impl() && algorithm_named(c.algorithm).kind == Algorithm::Kind::baseline;
}

// Gives ulysses_size its default if the algorithm takes one, and sets it to 0 otherwise.
void settle_group_size(Case& c);

// Returns how many neighbouring ranks trade heads with one another, or 1 if none do.
int ulysses_group(const Case& c);

// Says why the case cannot run with its algorithm on any machine, if it cannot.
std::optional<std::string> why_unsupported(const Case& c);

// Returns the algorithm's plan, with the paged cache and the layer around it if the case has them.
Plan plan_of(const Case& c);

}  // namespace ringbench
