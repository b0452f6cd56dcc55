#include "tool/problem/features.hpp"

#include <cmath>

namespace ringbench {
namespace {

constexpr int64_t kMostShortTokensPerRank = 4;
constexpr int64_t kLeastLongLength = 1024;

bool has_usual_scale(const Case& c) {
  constexpr double kTolerance = 1e-6;
  return std::abs(c.scale * std::sqrt(c.head_dim) - 1) < kTolerance;
}

// What a feature brings with it is no departure of its own: padding needs several batch rows, a
// latent cache has one KV head and a narrower V, and each kind of mask or bias is tried with and
// without the causal edge.
std::vector<Feature> departures_of(const Case& c) {
  const int64_t ranks = c.ranks;
  const bool is_short = c.seq_len <= kMostShortTokensPerRank * ranks;
  const bool is_uneven = c.seq_len % ranks != 0;
  // Zigzag and head-tail shards give each rank two chunks.
  const bool has_odd_shards = ranks > 1 && !is_uneven && c.seq_len % (2 * ranks) != 0;
  const bool is_cross = c.query_len != c.seq_len;
  const bool has_padding = is_padded(c.mask);
  const bool has_own_queries = !c.query_documents.empty();
  const bool is_top_left = is_cross && c.edges.align == CausalAlign::top_left;
  const bool has_mask_or_bias = is_cross || has_padding || c.edges.has_window() ||
                                c.edges.has_runs() || !c.documents.empty() || c.alibi;

  std::vector<Feature> found;
  const auto add_if = [&](bool departs, Feature feature) {
    if (departs) found.push_back(feature);
  };
  add_if(!is_causal(c.mask) && !has_mask_or_bias, Feature::no_causal_mask);
  add_if(is_uneven && !is_short, Feature::uneven_lengths);
  add_if(has_odd_shards && !is_short, Feature::odd_shards);
  add_if(is_short, Feature::short_sequences);
  const bool has_one_latent_head = c.latent && c.kv_heads == 1;
  add_if(c.kv_heads != c.heads && !has_one_latent_head, Feature::grouped_heads);
  add_if(c.batch > 1 && !has_padding, Feature::batch);
  add_if(c.dtype == DType::fp16, Feature::fp16);
  add_if(c.dtype == DType::fp32, Feature::fp32);
  add_if(c.value_dim != c.head_dim && !c.latent, Feature::value_dim);
  add_if(c.latent, Feature::latent);
  add_if(c.has_fp8_kv(), Feature::fp8_kv);
  add_if(is_cross && !is_top_left && !has_own_queries, Feature::unequal_lengths);
  add_if(is_top_left, Feature::top_left);
  add_if(!has_usual_scale(c), Feature::scale);
  add_if(!c.documents.empty() && !has_own_queries, Feature::documents);
  add_if(has_own_queries, Feature::query_documents);
  add_if(c.edges.window > 0, Feature::window);
  add_if(c.edges.window_size != WindowSize{}, Feature::window_pair);
  add_if(c.edges.chunk > 0, Feature::chunk);
  add_if(c.edges.block_causal > 0, Feature::block_causal);
  add_if(has_padding, Feature::padding);
  add_if(c.softcap > 0, Feature::softcap);
  add_if(c.alibi, Feature::alibi);
  add_if(c.sinks, Feature::sinks);
  add_if(c.backward && c.dout_scale < 1, Feature::small_dout);
  add_if(c.backward && c.dout_scale > 1, Feature::large_dout);
  add_if(c.strided, Feature::strided);
  add_if(c.micro_batches > 1, Feature::micro_batches);
  add_if(c.groups > 1, Feature::subgroup);
  add_if(c.dropout > 0 || c.layer || c.page_size > 0 || c.packing != Packing::separate,
         Feature::algorithm_options);
  return found;
}

}  // namespace

Feature feature_of(const Case& c) {
  const std::vector<Feature> departures = departures_of(c);
  if (departures.size() > 1) return Feature::several;
  if (departures.size() == 1) return departures.front();
  // Sizes count only now, or nearly every case of a real model's size would be `several`.
  if (c.seq_len >= kLeastLongLength) return Feature::long_sequences;
  if (c.head_dim > kLargestUsualDim) return Feature::large_head_dims;
  if (c.head_dim != 32 && c.head_dim != 64) return Feature::other_head_dims;
  if (c.heads % c.ranks != 0) return Feature::uneven_heads;
  if (c.ranks == 1) return Feature::one_rank;
  if (c.ranks == 2) return Feature::two_ranks;
  return Feature::more_ranks;
}

FeatureTraits traits_of(Feature feature) {
  switch (feature) {
    case Feature::one_rank:
      return {"one rank", "case.ranks > 1"};
    case Feature::two_ranks:
      return {"two ranks"};
    case Feature::more_ranks:
      return {"three ranks and more"};
    case Feature::no_causal_mask:
      return {"no causal mask", R"("causal" in case.mask)"};
    case Feature::uneven_lengths:
      return {"lengths that do not divide", "case.seq_len % case.ranks == 0"};
    case Feature::odd_shards:
      return {"shards of odd length", "case.seq_len % (2 * case.ranks) == 0"};
    case Feature::short_sequences:
      return {"very short sequences", "case.seq_len > 4 * case.ranks"};
    case Feature::long_sequences:
      return {"long sequences"};
    case Feature::grouped_heads:
      return {"grouped heads", "case.kv_heads == case.heads"};
    case Feature::uneven_heads:
      return {"heads that do not divide", "case.heads % case.ranks == 0"};
    case Feature::batch:
      return {"batch above 1", "case.batch == 1"};
    case Feature::fp16:
      return {"fp16", R"(case.dtype != "fp16")"};
    case Feature::fp32:
      return {"fp32", R"(case.dtype != "fp32")"};
    case Feature::other_head_dims:
      return {"other head dims", "case.head_dim in (32, 64)"};
    case Feature::large_head_dims:
      return {"head dims above 256", "case.head_dim <= 256"};
    case Feature::value_dim:
      return {"value dim unlike head dim", "case.value_dim == case.head_dim"};
    case Feature::latent:
      return {"latent attention", "not case.latent"};
    case Feature::fp8_kv:
      return {"K and V in fp8", R"(case.kv_dtype != "fp8")"};
    case Feature::unequal_lengths:
      return {"unequal query and key lengths", "case.query_len == case.seq_len"};
    case Feature::top_left:
      return {"top-left alignment", R"(case.causal_align != "top-left")"};
    case Feature::scale:
      return {"scale", "abs(case.scale * case.head_dim**0.5 - 1) < 1e-6"};
    case Feature::documents:
      return {"documents", "not case.documents"};
    case Feature::query_documents:
      return {"query documents", "not case.query_documents"};
    case Feature::window:
      return {"window", "not case.window"};
    case Feature::window_pair:
      return {"left and right windows", "not case.window_size"};
    case Feature::chunk:
      return {"chunked attention", "not case.chunk"};
    case Feature::block_causal:
      return {"block-causal mask", "not case.block_causal"};
    case Feature::padding:
      return {"padding", R"("padding" not in case.mask)"};
    case Feature::softcap:
      return {"soft cap", "not case.softcap"};
    case Feature::alibi:
      return {"ALiBi", "not case.alibi"};
    case Feature::sinks:
      return {"sinks", "not case.sinks"};
    case Feature::small_dout:
      return {"small dout"};
    case Feature::large_dout:
      return {"large dout"};
    case Feature::strided:
      return {"inputs not contiguous", "not case.strided"};
    case Feature::micro_batches:
      return {"two forward passes, one backward"};
    case Feature::subgroup:
      return {"a group that is not the world"};
    case Feature::algorithm_options:
      return {"dropout, paging, packing or layer"};
    case Feature::several:
      return {"several features together"};
  }
  __builtin_unreachable();
}

}  // namespace ringbench
