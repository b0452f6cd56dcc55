#include "tool/advise/job/gpu_share.hpp"

#include <algorithm>

#include "kernels/portable.hpp"
#include "tool/advise/attention/dcp_exchange.hpp"
#include "tool/plan/algorithms.hpp"

namespace ringbench::job_model {
namespace {

// NF4 has one 8-bit scale for 64 weights, and one fp32 scale for 256 of those.
constexpr double kNf4Bytes = 0.5 + 1.0 / 64 + 4.0 / (64 * 256);
// MXFP4 has one 8-bit scale for 32 weights. GPTQ and AWQ take a little less.
constexpr double kInt4Bytes = 0.5 + 1.0 / 32;

// Returns the size of one weight of a part of a layer, whose format in the model's own checkpoint
// is `published`. The embedding and the output layer are never quantised.
double matrix_weight_bytes(const GpuShare& gpu, WeightFormat published) {
  if (!gpu.serves) return gpu.options.finetune == Finetune::qlora ? kNf4Bytes : gpu.value_bytes;
  const bool as_published = gpu.options.weights == gpu.model.weights;
  switch (as_published ? published : gpu.options.weights) {
    case WeightFormat::bf16:
      return gpu.value_bytes;
    case WeightFormat::fp8:
      return 1;
    case WeightFormat::int4:
      return kInt4Bytes;
  }
  return 0;
}

// These are `count` weights in so many matrices, each of which has the hidden dim on one side.
// Tensor parallelism divides the other side, so only that side of an adapter is divided.
Parameters matrices_of(const GpuShare& gpu, double count, double matrices, double weight_bytes) {
  Parameters parameters{.count = count, .bytes = count * weight_bytes};
  if (gpu.serves || gpu.options.finetune == Finetune::full || count == 0) return parameters;
  const double hidden = gpu.size.hidden_dim;
  parameters.adapters = kLoraRank * (matrices * hidden + count / hidden);
  return parameters;
}

Parameters plain_weights(const GpuShare& gpu, double count) {
  return {.count = count, .bytes = count * gpu.value_bytes};
}

double mlp_matrices(const GpuShare& gpu) { return gpu.size.gated_mlp ? 3 : 2; }

// A server that gathers no queries has the weights that make those of its whole dcp group: their
// projection, and the keys' half of the latent vector's.
double copied_query_weights(const GpuShare& gpu, const AlikeLayers& kind, const LayerGroup& group) {
  if (!splits_within_tensor_group(gpu.request) || dcp_style(gpu.request).gathers_queries) return 0;
  const double output = static_cast<double>(group.heads * group.value_dim) * gpu.size.hidden_dim;
  const double of_all_heads = kind.attention - output - kind.kv_projections / 2;
  return of_all_heads * (gpu.candidate.ranks - 1) / gpu.candidate.tensor_parallel;
}

LayerShare share_of_layer(const GpuShare& gpu, const AlikeLayers& kind) {
  const double tensor = gpu.candidate.tensor_parallel;
  LayerShare layer{.kind = kind};
  double projections = (kind.attention - kind.kv_projections) / tensor;
  if (kind.group) {
    layer.group = &gpu.model.groups[*kind.group];
    // A KV head's projections are copied where there are fewer KV heads than GPUs.
    projections += kind.kv_projections / std::min<double>(tensor, layer.group->kv_heads);
    projections += copied_query_weights(gpu, kind, *layer.group);
  }
  layer.attention =
      matrices_of(gpu, projections, 4, matrix_weight_bytes(gpu, gpu.model.attention_weights));
  layer.dense_mlp = matrices_of(gpu, kind.dense_mlp / tensor, mlp_matrices(gpu),
                                matrix_weight_bytes(gpu, gpu.model.dense_mlp_weights));
  layer.other = plain_weights(gpu, kind.other);
  if (kind.has_experts) layer.experts = gpu.experts;
  return layer;
}

// The search also asks about layouts that have no algorithm yet.
int64_t ranks_trading_heads(const Candidate& candidate) {
  const Algorithm* algorithm = find_algorithm(candidate.algorithm);
  if (algorithm != nullptr && algorithm->all_ranks_trade_heads) return candidate.ranks;
  return std::max<int64_t>(candidate.ulysses_size, 1);
}

}  // namespace

GpuShare::GpuShare(const AdviceRequest& asked, const Candidate& split)
    : request(asked),
      candidate(split),
      options(asked.options),
      model(asked.model),
      size(*asked.model.size),
      stack(stack_traits(asked, split)),
      serves(is_served(asked)),
      value_bytes(size_of(asked.dtype)),
      tokens(static_cast<double>(options.batch) * ceil_div(new_tokens(asked), split.ranks)),
      zero_ranks(static_cast<double>(split.data_parallel) * split.ranks),
      ulysses_ranks(ranks_trading_heads(split)),
      ranks(critical_pipeline_ranks(asked, split)) {
  const double tensor = candidate.tensor_parallel;
  expert_gpus = tensor * candidate.expert_parallel;
  if (serves) expert_gpus = gpus_per_stage(request, candidate);
  if (size.expert_layers > 0) {
    experts = matrices_of(*this, size.routed_experts / size.expert_layers / expert_gpus,
                          mlp_matrices(*this) * size.experts / candidate.expert_parallel,
                          matrix_weight_bytes(*this, model.weights));
  }

  layers.reserve(model.kinds.size());
  for (const AlikeLayers& kind : model.kinds) layers.push_back(share_of_layer(*this, kind));

  embedding = plain_weights(*this, size.embedding / (stack.copies_embedding ? 1 : tensor));
  output = plain_weights(*this, static_cast<double>(size.vocabulary) * size.hidden_dim / tensor);
}

// A tied output layer is the embedding itself, unless the pipeline parts them.
Parameters GpuShare::ends_of(const PipelineRank& rank) const {
  Parameters ends;
  if (rank.has_embedding) ends = embedding;
  if (!rank.has_output) return ends;
  ends = ends + plain_weights(*this, size.other_outside_layers);
  if (size.output == 0 && !rank.has_embedding) return ends + output;
  return ends + plain_weights(*this, size.output / candidate.tensor_parallel);
}

Parameters GpuShare::dense_of(const PipelineRank& rank) const {
  return rank.sum([&](size_t kind) { return layers[kind].dense(); }) + ends_of(rank);
}

Parameters GpuShare::experts_of(const PipelineRank& rank) const {
  return rank.sum([&](size_t kind) { return layers[kind].experts; });
}

double GpuShare::trained(const Parameters& parameters) const {
  return options.finetune == Finetune::full ? parameters.count : parameters.adapters;
}

double GpuShare::frozen_bytes(const Parameters& parameters) const {
  return options.finetune == Finetune::full ? 0 : parameters.bytes;
}

double GpuShare::gathered_bytes(const Parameters& parameters) const {
  return parameters.bytes + parameters.adapters * value_bytes;
}

double GpuShare::residual_split() const {
  return stack.splits_residual ? candidate.tensor_parallel : 1;
}

}  // namespace ringbench::job_model
