// The features by which a user's function is tabled. Each case tests exactly one, which follows
// from the case alone, so any run and any saved file can be tabled.
#pragma once

#include <string_view>

#include "tool/problem/case.hpp"

namespace ringbench {

// FlashAttention 2, on which most functions are built, takes no larger head dim.
constexpr int64_t kLargestUsualDim = 256;

// A table has its rows in this order.
enum class Feature {
  one_rank,
  two_ranks,
  more_ranks,
  no_causal_mask,
  uneven_lengths,
  odd_shards,
  short_sequences,
  long_sequences,
  grouped_heads,
  uneven_heads,
  batch,
  fp16,
  fp32,
  other_head_dims,
  large_head_dims,
  value_dim,
  latent,
  fp8_kv,
  unequal_lengths,
  top_left,
  scale,
  documents,
  query_documents,
  window,
  window_pair,
  chunk,
  block_causal,
  padding,
  softcap,
  alibi,
  sinks,
  small_dout,
  large_dout,
  strided,
  micro_batches,
  subgroup,
  algorithm_options,  // Only ringbench's own algorithms have these.
  several,
};

// A plain case is causal and in bf16, with one batch row, heads that its ranks divide, a head dim
// of 32 or 64, and a moderate length that twice its ranks divide. It tests its number of ranks. Any
// other case tests the way in which it departs from that, or `several`.
Feature feature_of(const Case& c);

struct FeatureTraits {
  std::string_view name;  // It is the same in tables and in JSON.
  // A Python condition on `case` that leaves the feature out. It is empty if every function of
  // distributed attention is expected to have the feature.
  std::string_view without;
};

FeatureTraits traits_of(Feature feature);

}  // namespace ringbench
