#include "tool/advise/attention/layer_cases.hpp"

#include <algorithm>

#include "kernels/attention.hpp"
#include "tool/plan/algorithms.hpp"

namespace ringbench {
namespace {

// Latent attention expands its cached vector into each head's key and value, unless a query has few
// keys to share that cost with other queries. All heads then read the vector itself.
bool reads_latent_vectors(const AdviceRequest& request, const LayerGroup& group) {
  return group.latent_dim > 0 && (request.phase == ModelPhase::decode || group.selected_keys > 0);
}

// Returns the bytes of a cached value over those of the case's dtype.
double cache_format_scale(const AdviceRequest& request) {
  if (request.phase == ModelPhase::train || !request.model.causal) return 1;
  return static_cast<double>(bytes_per_value(request.options.kv_dtype)) / size_of(request.dtype);
}

double key_bytes_scale(const AdviceRequest& request, const LayerGroup& group, const Case& c) {
  const bool is_latent = reads_latent_vectors(request, group);
  if (group.latent_dim > 0 && !is_latent) return 1;  // The expanded keys are not the cache's.
  if (!is_latent && !group.keys_are_values) return cache_format_scale(request);
  // The value is the key, or a part of it.
  return cache_format_scale(request) * static_cast<double>(c.head_dim) /
         static_cast<double>(c.head_dim + c.value_dim);
}

void decode_from(int64_t entries, Case& c) {
  c.query_len = 1;
  c.seq_len = std::max<int64_t>(entries, 1);
  c.edges.window = 0;  // The cache has dropped the older keys.
}

Case dense_case(const AdviceRequest& request, const Candidate& candidate, const LayerGroup& group) {
  Case c{.algorithm = candidate.algorithm,
         .ranks = candidate.ranks,
         .ulysses_size = candidate.ulysses_size,
         .seq_len = request.length,
         .query_len = request.length,
         .batch = request.options.batch,
         .heads = group.heads / candidate.tensor_parallel,
         .kv_heads = std::max<int64_t>(group.kv_heads / candidate.tensor_parallel, 1),
         .head_dim = group.head_dim,
         .value_dim = group.value_dim,
         .dtype = request.dtype,
         .mask = request.mask,
         .edges = {.window = group.window < request.length ? group.window : 0},
         .backward = request.phase == ModelPhase::train};
  if (reads_latent_vectors(request, group)) {
    c.kv_heads = 1;
    c.head_dim = group.latent_dim + group.rotary_dim;
    c.value_dim = group.latent_dim;
  }
  if (request.phase == ModelPhase::decode) {
    decode_from(cached_entries(group, request.length), c);
    // Tensor-parallel GPUs that split the keys among them first gather one another's queries.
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
  c.edges.window = 0;
  c.backward = false;  // No gradient passes through the choice of keys.
  WorkScale scale{.key_bytes = cache_format_scale(request), .weighs_values = false};
  if (request.phase == ModelPhase::decode) {
    decode_from(request.length / tokens_per_key, c);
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
  return group.window > 0 ? std::min(group.window, tokens) : tokens;
}

LayerCase layer_case(const AdviceRequest& request, const Candidate& candidate,
                     const LayerGroup& group) {
  Case c = dense_case(request, candidate, group);
  c.documents = request.documents;
  const bool is_dense = group.compress_ratio == 0 && group.selected_keys == 0;
  const bool has_plain_keys =
      cache_format_scale(request) == 1 && key_bytes_scale(request, group, c) == 1;
  const bool has_kernel = std::max(c.head_dim, c.value_dim) <= kMaxHeadDim;
  return {.group = group,
          .c = std::move(c),
          .sweep_measures_it = is_dense && has_plain_keys && has_kernel};
}

std::vector<LayerCase> layer_cases(const AdviceRequest& request, const Candidate& candidate) {
  std::vector<LayerCase> layers;
  for (const bool sliding : {false, true}) {
    for (const LayerGroup& group : request.model.groups) {
      if ((group.window > 0) == sliding) layers.push_back(layer_case(request, candidate, group));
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
