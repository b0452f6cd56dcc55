// A trait is something about a case that a bug may need, and that the plainest case lacks.
// Shrinking may lose traits but gains none, since a new trait could bring a new bug.
#pragma once

#include <set>

#include "tool/problem/case.hpp"

namespace ringbench {

enum class CaseTrait {
  backward,
  not_causal,
  padding,
  documents,
  query_documents,
  window,       // It is of either kind.
  window_pair,  // It is given by --window-size.
  open_window,  // It has no bound on one side.
  chunk,
  block_causal,
  top_left,
  scale,
  softcap,
  alibi,
  sinks,
  scaled_dout,
  fp16,
  fp32,
  fp8_kv,
  latent,
  batch,
  grouped_heads,
  unequal_lengths,  // There are more queries than keys, or fewer.
  extra_queries,    // There are more.
  unequal_dims,
  ring_seq_size,
  strided,
  micro_batches,
  groups,

  three_ranks,    // From three ranks on, the next rank is not the previous one.
  long_sequence,  // It has more positions than bf16 can tell apart.

  // Many functions do not support these sizes, and do not say so.
  uneven_shards,       // The ranks do not divide the length.
  odd_shards,          // Twice the ranks do not divide the length.
  short_shards,        // Some rank has fewer than two tokens.
  empty_shards,        // Some rank has none.
  uneven_documents,    // Twice the ranks do not divide some document.
  uneven_queries,      // They do not divide the queries of some document.
  undivided_heads,     // The ranks do not divide the heads.
  undivided_kv_heads,  // The ranks do not divide the KV heads.
  unaligned_dims,      // A dim is not a multiple of kDimAlignment.
  large_dims,          // A dim is above kLargestUsualDim.
  zero_in_window,      // FlashAttention's pair holds a 0, which is often taken to mean off.
};

using CaseTraits = std::set<CaseTrait>;

// The libraries' CUDA kernels take only dims that are multiples of this.
constexpr int64_t kDimAlignment = 8;

// Head-tail and zigzag shards cut a length into two chunks for each rank.
inline int64_t chunk_count(const Case& c) { return int64_t{2} * c.ranks; }

// The scale that the case would have without --scale.
double default_scale(const Case& c);

CaseTraits case_traits(const Case& c);

bool has_all(const CaseTraits& traits, const CaseTraits& wanted);

}  // namespace ringbench
