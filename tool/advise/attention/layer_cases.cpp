#include "tool/advise/attention/layer_cases.hpp"

#include <algorithm>

#include "tool/plan/algorithms.hpp"

namespace ringbench {
namespace {

// Latent attention expands its cached vector into each head's key and value, unless a query has few
// keys to share that cost with other queries. All heads then read the vector itself.
bool reads_latent_vectors(const AdviceRequest& request, const LayerGroup& group) {
  if (group.latent_dim == 0) return false;
  return request.phase == ModelPhase::decode || group.selected_keys > 0 || group.latent;
}

bool values_lie_in_keys(const AdviceRequest& request, const LayerGroup& group) {
  return reads_latent_vectors(request, group) || group.keys_are_values || group.latent;
}

// A latent case has no backward pass, so training's has a V of its own, whose bytes are taken off.
double key_bytes_scale(const AdviceRequest& request, const LayerGroup& group, const Case& c) {
  if (!c.backward || !values_lie_in_keys(request, group)) return 1;
  return static_cast<double>(c.head_dim) / static_cast<double>(c.kv_width());
}

// A window or a chunk that holds the whole sequence is left out.
MaskEdges edges_of_group(const AdviceRequest& request, const LayerGroup& group) {
  MaskEdges edges{.window_size = group.window_size,
                  .block_causal = group.block_causal,
                  .align = request.options.align};
  if (!group.window_size && group.window < request.length) edges.window = group.window;
  if (group.chunk < request.length) edges.chunk = group.chunk;
  return edges;
}

void decode_from(int64_t entries, Case& c) {
  c.query_len = 1;
  c.seq_len = std::max<int64_t>(entries, 1);
  c.edges = {};  // The cache has dropped the keys that the query does not see.
}

Case dense_case(const AdviceRequest& request, const Candidate& candidate, const LayerGroup& group) {
  Case c{.algorithm = candidate.algorithm,
         .ranks = candidate.ranks,
         .ulysses_size = candidate.ulysses_size,
         .seq_len = request.length,
         .query_len = new_tokens(request),
         .batch = request.options.batch,
         .heads = group.heads / candidate.tensor_parallel,
         .kv_heads = std::max<int64_t>(group.kv_heads / candidate.tensor_parallel, 1),
         .head_dim = group.head_dim,
         .value_dim = group.value_dim,
         .dtype = request.dtype,
         .mask = request.mask,
         .edges = edges_of_group(request, group),
         .backward = request.phase == ModelPhase::train};
  c.latent = values_lie_in_keys(request, group) && !c.backward;
  const bool expands_cache = group.latent_dim > 0 && !reads_latent_vectors(request, group);
  if (request.options.kv_dtype == DType::fp8 && !expands_cache) c.kv_dtype = DType::fp8;
  if (reads_latent_vectors(request, group)) {
    c.kv_heads = 1;
    c.head_dim = group.latent_dim + group.rotary_dim;
    c.value_dim = group.latent_dim;
  }
  if (request.phase == ModelPhase::decode) {
    decode_from(cached_entries(group, request.length), c);
    // Tensor-parallel GPUs that split the keys among them bring their heads together.
    if (splits_within_tensor_group(request)) c.heads *= candidate.ranks;
  }
  return c;
}

// A compressed layer's queries see their window, and entries from the whole sequence before them.
LayerPart entries_part(const LayerGroup& group, const LayerPart& window) {
  LayerPart entries = window;
  entries.c.edges.window = 0;
  entries.tokens_per_key = group.compress_ratio;
  entries.selected_keys = group.selected_keys;
  entries.scale.key_bytes /= static_cast<double>(group.compress_ratio);
  return entries;
}

// The indexer's heads share one key for each entry, and give a score in place of a value. The
// scores are summed over the heads before any key is picked, so each GPU computes all its heads.
LayerPart indexer_part(const AdviceRequest& request, const LayerGroup& group, Case c) {
  const int64_t tokens_per_key = std::max<int64_t>(group.compress_ratio, 1);
  c.heads = group.index_heads;
  c.kv_heads = 1;
  c.head_dim = group.index_dim;
  c.value_dim = 1;
  c.latent = false;
  c.edges.window = 0;
  c.backward = false;  // No gradient passes through the choice of keys.
  WorkScale scale{.weighs_values = false};
  if (request.phase == ModelPhase::decode) {
    decode_from(request.length / tokens_per_key, c);
    // Every rank has those heads already, so the ranks only merge their results.
    if (algorithm_named(c.algorithm).splits_query_heads)
      c.algorithm =
          std::ranges::find(algorithms(), Algorithm::Kind::decode, &Algorithm::kind)->name;
    return {.c = c, .scale = scale};
  }
  // Ulysses cannot split those heads either, so its ranks gather the index keys.
  if (ulysses_group(c) > 1) {
    c.algorithm = std::ranges::find_if(algorithms(), &Algorithm::gathers_keys)->name;
    c.ulysses_size = 0;
  }
  scale.key_bytes /= static_cast<double>(tokens_per_key);
  return {.c = c, .scale = scale, .tokens_per_key = tokens_per_key};
}

// In decode the window's keys and the entries are one cache, and only the entries are picked from.
int64_t keys_selected_in_decode(const AdviceRequest& request, const LayerGroup& group) {
  if (group.selected_keys == 0 || group.compress_ratio == 0) return group.selected_keys;
  return std::min(group.window, request.length) + group.selected_keys;
}

}  // namespace

int64_t cached_entries(const LayerGroup& group, int64_t tokens) {
  if (group.compress_ratio > 0)
    return std::min(group.window, tokens) + tokens / group.compress_ratio;
  return group.local_keys(tokens);
}

LayerCase layer_case(const AdviceRequest& request, const Candidate& candidate,
                     const LayerGroup& group) {
  Case c = dense_case(request, candidate, group);
  c.documents = request.documents;
  c.query_documents = request.options.query_documents;
  const bool is_dense = group.compress_ratio == 0 && group.selected_keys == 0;
  const bool sweep_measures_it = is_dense && key_bytes_scale(request, group, c) == 1;
  return {.group = group, .c = std::move(c), .sweep_measures_it = sweep_measures_it};
}

std::vector<LayerCase> layer_cases(const AdviceRequest& request, const Candidate& candidate) {
  std::vector<LayerCase> layers;
  for (const bool local : {false, true}) {
    for (const LayerGroup& group : request.model.groups) {
      if (group.is_local() == local) layers.push_back(layer_case(request, candidate, group));
    }
  }
  return layers;
}

std::vector<LayerPart> layer_parts(const AdviceRequest& request, const Candidate& candidate,
                                   const LayerGroup& group) {
  const Case c = dense_case(request, candidate, group);
  const LayerPart dense{.c = c, .scale = {.key_bytes = key_bytes_scale(request, group, c)}};
  std::vector<LayerPart> parts = {dense};
  if (request.phase == ModelPhase::decode) {
    parts.front().selected_keys = keys_selected_in_decode(request, group);
  } else if (group.compress_ratio == 0) {
    parts.front().selected_keys = group.selected_keys;
  } else if (group.window == 0) {
    parts.front() = entries_part(group, dense);
  } else {
    parts.push_back(entries_part(group, dense));
    parts.back().scale.query_bytes = 0;
  }
  if (group.index_heads > 0 && group.index_dim > 0)
    parts.push_back(indexer_part(request, group, c));
  return parts;
}

}  // namespace ringbench
