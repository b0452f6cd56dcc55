#include "tool/advise/advice_request.hpp"

#include <algorithm>

#include "tool/advise/frameworks.hpp"

namespace ringbench {

bool splits_within_tensor_group(const AdviceRequest& request) {
  return request.phase == ModelPhase::decode && request.framework != nullptr &&
         request.framework->decodes_within_tensor_group;
}

int64_t ranks_available(const AdviceRequest& request) {
  return splits_within_tensor_group(request) ? request.tensor_parallel
                                             : request.gpus / request.tensor_parallel;
}

// Tensor-parallel GPUs are neighbours, so they take their share of each node first.
int ranks_per_node(const AdviceRequest& request) {
  const int64_t stride = splits_within_tensor_group(request) ? 1 : request.tensor_parallel;
  return static_cast<int>(std::clamp<int64_t>(request.gpus_per_node / stride, 1, kMaxRanks));
}

std::vector<Layers> layers_of(const AdviceRequest& request, const Candidate& candidate) {
  const Model& model = request.model;
  const bool decode = request.phase == ModelPhase::decode;
  Layers full{{.algorithm = candidate.algorithm,
               .ranks = candidate.ranks,
               .ulysses_size = candidate.ulysses_size,
               .seq_len = request.length,
               .query_len = decode ? 1 : request.length,
               .batch = request.batch,
               .heads = model.heads / request.tensor_parallel,
               .kv_heads = std::max<int64_t>(model.kv_heads / request.tensor_parallel, 1),
               .head_dim = model.head_dim,
               .value_dim = model.value_dim,
               .dtype = request.dtype,
               .mask = request.mask,
               .backward = request.phase == ModelPhase::train},
              model.full_layers()};
  if (splits_within_tensor_group(request)) full.c.heads *= candidate.ranks;  // they are gathered
  if (decode && model.latent_dim > 0) {
    // All heads read the one cached vector. Its latent part is both key and value: it is stored and
    // read once, and multiplied twice.
    full.c.kv_heads = 1;
    full.c.head_dim = std::max<int64_t>(model.rotary_dim, 1);
    full.c.value_dim = model.latent_dim;
    full.flop_scale = 1 + static_cast<double>(model.latent_dim) /
                              static_cast<double>(model.latent_dim + model.rotary_dim);
  }

  Layers sliding = full;
  sliding.count = model.sliding_layers;
  sliding.sliding = true;
  if (model.window > 0 && model.window < request.length) {
    (decode ? sliding.c.seq_len : sliding.c.window) = model.window;  // a cache drops older keys
  }
  std::vector<Layers> kinds = {full, sliding};
  std::erase_if(kinds, [](const Layers& layers) { return layers.count == 0; });
  return kinds;
}

}  // namespace ringbench
