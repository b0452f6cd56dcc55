#include "tool/impl/shrink/case_traits.hpp"

#include <algorithm>

#include "tool/problem/case_fields.hpp"
#include "tool/problem/features.hpp"

namespace ringbench {

double default_scale(const Case& c) {
  return std::get<double>(default_value(*find_case_field("scale"), c));
}

CaseTraits case_traits(const Case& c) {
  using enum CaseTrait;
  constexpr int64_t kExactPositionsInBf16 = 256;
  const auto leave_remainder = [](const std::vector<int64_t>& sizes, int64_t divisor) {
    return std::ranges::any_of(sizes, [&](int64_t size) { return size % divisor != 0; });
  };
  const MaskEdges& edges = c.edges;
  const int64_t shorter = std::min(c.seq_len, c.query_len);

  const std::pair<CaseTrait, bool> table[] = {
      {backward, c.backward},
      {not_causal, !is_causal(c.mask)},
      {padding, is_padded(c.mask)},
      {documents, !c.documents.empty()},
      {query_documents, !c.query_documents.empty()},
      {window, edges.has_window()},
      {window_pair, edges.window_size != WindowSize{}},
      {open_window, edges.has_window() && std::min(edges.left(), edges.right()) < 0},
      {chunk, edges.chunk > 0},
      {block_causal, edges.block_causal > 0},
      {top_left, edges.align == CausalAlign::top_left},
      {scale, c.scale != default_scale(c)},
      {softcap, c.softcap > 0},
      {alibi, c.alibi},
      {sinks, c.sinks},
      {scaled_dout, c.dout_scale != 1},
      {fp16, c.dtype == DType::fp16},
      {fp32, c.dtype == DType::fp32},
      {fp8_kv, c.has_fp8_kv()},
      {latent, c.latent},
      {batch, c.batch > 1},
      {grouped_heads, c.kv_heads != c.heads},
      {unequal_lengths, c.query_len != c.seq_len},
      {extra_queries, c.query_len > c.seq_len},
      {unequal_dims, c.value_dim != c.head_dim},
      {ring_seq_size, c.ring_seq_size > 0},
      {strided, c.strided},
      {micro_batches, c.micro_batches > 1},
      {groups, c.groups > 1},
      {three_ranks, c.ranks >= 3},
      {long_sequence, c.seq_len > kExactPositionsInBf16},
      {uneven_shards, leave_remainder({c.seq_len, c.query_len}, c.ranks)},
      {odd_shards, leave_remainder({c.seq_len, c.query_len}, chunk_count(c))},
      {short_shards, shorter < chunk_count(c)},
      {empty_shards, shorter < c.ranks},
      {uneven_documents, leave_remainder(c.documents, chunk_count(c))},
      {uneven_queries, leave_remainder(c.query_documents, chunk_count(c))},
      {undivided_heads, c.heads % c.ranks != 0},
      {undivided_kv_heads, c.kv_heads % c.ranks != 0},
      {unaligned_dims, leave_remainder({c.head_dim, c.value_dim}, kDimAlignment)},
      {large_dims, std::max(c.head_dim, c.value_dim) > kLargestUsualDim},
      {zero_in_window, edges.left() == 0 || edges.right() == 0},
  };
  CaseTraits traits;
  for (const auto& [trait, is_present] : table) {
    if (is_present) traits.insert(trait);
  }
  return traits;
}

bool has_all(const CaseTraits& traits, const CaseTraits& wanted) {
  return std::ranges::includes(traits, wanted);
}

}  // namespace ringbench
