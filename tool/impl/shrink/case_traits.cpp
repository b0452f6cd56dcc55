#include "tool/impl/shrink/case_traits.hpp"

#include <algorithm>

#include "tool/problem/case_fields.hpp"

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
  const int64_t shorter = std::min(c.seq_len, c.query_len);

  const std::pair<CaseTrait, bool> table[] = {
      {backward, c.backward},
      {not_causal, !is_causal(c.mask)},
      {padding, is_padded(c.mask)},
      {documents, !c.documents.empty()},
      {window, c.edges.window > 0},
      {scale, c.scale != default_scale(c)},
      {softcap, c.softcap > 0},
      {alibi, c.alibi},
      {sinks, c.sinks},
      {scaled_dout, c.dout_scale != 1},
      {fp16, c.dtype == DType::fp16},
      {fp32, c.dtype == DType::fp32},
      {batch, c.batch > 1},
      {grouped_heads, c.kv_heads != c.heads},
      {unequal_lengths, c.query_len != c.seq_len},
      {unequal_dims, c.value_dim != c.head_dim},
      {chunks, c.ring_seq_size > 0},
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
      {undivided_heads, c.heads % c.ranks != 0},
      {undivided_kv_heads, c.kv_heads % c.ranks != 0},
      {unaligned_dims, leave_remainder({c.head_dim, c.value_dim}, kDimAlignment)},
      {window_of_one, c.edges.window == 1},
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
