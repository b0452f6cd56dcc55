#include "tool/advise/advice_request.hpp"

#include <algorithm>

#include "tool/advise/frameworks.hpp"

namespace ringbench {
namespace {

// In latent attention's decode, all heads read the one cached vector. Its latent part is both key
// and value, so it is stored and read once, but multiplied twice.
void decode_from_latent_cache(const Model& model, LayerGroup& group) {
  group.c.kv_heads = 1;
  group.c.head_dim = std::max<int64_t>(model.rotary_dim, 1);
  group.c.value_dim = model.latent_dim;
  group.flop_scale = 1 + static_cast<double>(model.latent_dim) /
                             static_cast<double>(model.latent_dim + model.rotary_dim);
}

LayerGroup full_layers(const AdviceRequest& request, const Candidate& candidate) {
  const Model& model = request.model;
  const Case c{.algorithm = candidate.algorithm,
               .ranks = candidate.ranks,
               .ulysses_size = candidate.ulysses_size,
               .seq_len = request.length,
               .query_len = request.length,
               .batch = request.batch,
               .heads = model.heads / request.tensor_parallel,
               .kv_heads = std::max<int64_t>(model.kv_heads / request.tensor_parallel, 1),
               .head_dim = model.head_dim,
               .value_dim = model.value_dim,
               .dtype = request.dtype,
               .mask = request.mask};
  LayerGroup group{.c = c, .count = model.full_layers()};
  switch (request.phase) {
    case ModelPhase::train:
      group.c.backward = true;
      break;
    case ModelPhase::prefill:
      break;
    case ModelPhase::decode:
      group.c.query_len = 1;
      // Tensor-parallel GPUs that split the keys among them first gather one another's queries.
      if (splits_within_tensor_group(request)) group.c.heads *= candidate.ranks;
      if (model.latent_dim > 0) decode_from_latent_cache(model, group);
      break;
  }
  return group;
}

LayerGroup sliding_layers(const AdviceRequest& request, const LayerGroup& full) {
  const Model& model = request.model;
  LayerGroup group = full;
  group.count = model.sliding_layers;
  group.sliding = true;
  if (model.window == 0 || model.window >= request.length) return group;
  if (request.phase == ModelPhase::decode) {
    group.c.seq_len = model.window;  // The cache has dropped the older keys.
  } else {
    group.c.window = model.window;
  }
  return group;
}

}  // namespace

bool splits_within_tensor_group(const AdviceRequest& request) {
  return request.phase == ModelPhase::decode && request.framework != nullptr &&
         request.framework->decodes_within_tensor_group;
}

int64_t ranks_available(const AdviceRequest& request) {
  if (splits_within_tensor_group(request)) return request.tensor_parallel;
  return request.gpus / request.tensor_parallel;
}

// Tensor-parallel GPUs are neighbours, so they take their share of each node first.
int ranks_per_node(const AdviceRequest& request) {
  int64_t ranks = request.gpus_per_node;
  if (!splits_within_tensor_group(request)) ranks /= request.tensor_parallel;
  return static_cast<int>(std::clamp<int64_t>(ranks, 1, kMaxRanks));
}

std::vector<LayerGroup> layer_groups(const AdviceRequest& request, const Candidate& candidate) {
  const LayerGroup full = full_layers(request, candidate);
  std::vector<LayerGroup> groups;
  if (full.count > 0) groups.push_back(full);
  if (request.model.sliding_layers > 0) groups.push_back(sliding_layers(request, full));
  return groups;
}

}  // namespace ringbench
