// A FlaggedMask is what flags can say of the two ends of a query's keys. Hypotheses that change
// only that are named with the flags that would make the files pass.
#pragma once

#include "tool/check/diagnosis/running_sums.hpp"

namespace ringbench {

struct FlaggedMask {
  bool causal = false;
  MaskEdges edges;
  // Runs are counted from the start of the batch row, through documents and padding. This alone
  // has no flag.
  bool runs_start_with_row = false;

  static FlaggedMask of(const Case& c) { return {.causal = is_causal(c.mask), .edges = c.edges}; }

  bool has_causal_edge() const { return causal && edges.block_causal == 0; }

  // These keep the given kind of window flag where it can say this, and else take the simpler.
  FlaggedMask with_window(int64_t left, int64_t right) const;
  FlaggedMask without_window() const {
    return with_window(WindowSize::kNoBound, WindowSize::kNoBound);
  }

  FlaggedMask with_causal(bool is_causal) const;
  FlaggedMask with_chunk(int64_t size) const;
  FlaggedMask with_block_causal(int64_t size) const;
  FlaggedMask realigned() const;

  // The keys that it leaves a query, of those that the query would have without any edge.
  TokenInterval keys_within(const reference::Reach& bare) const;

  bool operator==(const FlaggedMask&) const = default;
};

// The input's rules under this mask, but for `runs_start_with_row`.
reference::MaskRules rules_under(const CheckInput& input, const FlaggedMask& mask);

// The input's mask without any edge, and with the queries where `mask` puts them.
reference::Mask bare_mask(const CheckInput& input, const FlaggedMask& mask);

reference::Mask mask_under(const CheckInput& input, const FlaggedMask& mask);

// The flags that turn a case's mask into another.
struct FlagChanges {
  std::vector<std::string> added;    // An example is "--chunk 8". It replaces any other value.
  std::vector<std::string> dropped;  // An example is "--window".
  bool has_model = false;

  FlagChanges(const CheckInput& input, const FlaggedMask& mask);

  // An example is "--chunk 8, without --window", or under a model "--chunk 8 --window none".
  std::string words() const;
};

// Says how the mask differs from the input's, and gives its flags. It follows "out matches".
std::string mask_description(const CheckInput& input, const FlaggedMask& mask);

}  // namespace ringbench
