// The table of algorithms. Each has one file in algorithms/.
#pragma once

#include <span>

#include "tool/plan/plan.hpp"

namespace ringbench {

struct Algorithm {
  enum class Kind {
    prefill,   // queries are sharded too; has a backward pass
    decode,    // every rank has all of the (few) queries
    baseline,  // one rank, forward only, for comparison
  };
  std::string_view name;
  Kind kind;
  Plan (*plan)(const Case&);
  bool by_default = true;  // runs when --algorithm is not given
  std::optional<std::string> (*why_unsupported)(const Case&) = nullptr;  // any limit of its own
  int64_t (*default_group_size)(const Case&) = nullptr;  // set if it takes --ulysses-size
};

std::span<const Algorithm> algorithms();
const Algorithm& algorithm_named(std::string_view name);

inline bool decodes(const Case& c) {
  return algorithm_named(c.algorithm).kind == Algorithm::Kind::decode;
}
inline bool is_baseline(const Case& c) {
  return algorithm_named(c.algorithm).kind == Algorithm::Kind::baseline;
}

// Gives ulysses_size its default where the algorithm has groups, and 0 elsewhere.
void settle_group_size(Case& c);

// Why the case cannot run with its algorithm on any machine, if it cannot.
std::optional<std::string> why_unsupported(const Case& c);

// The algorithm's plan, with the paged cache and the layer around it where the case has them.
Plan plan_of(const Case& c);

}  // namespace ringbench
