#include "tool/advise/job/serving_time.hpp"

#include <algorithm>
#include <cmath>

#include "tool/advise/attention/dcp_exchange.hpp"
#include "tool/advise/attention/layer_cases.hpp"
#include "tool/advise/job/layer_time.hpp"
#include "tool/advise/job/rates.hpp"
#include "tool/advise/job/serving_memory.hpp"

namespace ringbench::job_model {
namespace {

// These are of one step of a server, which has some tokens of some sequences.
struct StepSeconds {
  double whole = 0;         // It takes this long through all the stages.
  double slowest_rank = 0;  // A pipeline that is kept full finishes a step this often.
};

// `attention` gives the time of a layer's attention. Only the last token of each sequence needs
// logits.
template <class Attention>
StepSeconds step_seconds(const GpuShare& gpu, double tokens, double sequences,
                         Attention attention) {
  const std::vector<LayerSeconds> forward = forward_layer_seconds(gpu, tokens);
  const auto layer = [&](size_t kind) {
    return forward[kind].total() + attention(gpu.layers[kind]);
  };
  const double output = output_seconds(gpu, sequences);
  const double hop = stage_hop_seconds(gpu, tokens);
  StepSeconds seconds{.whole = sum_over_model(gpu.model, layer) + output +
                               (gpu.candidate.pipeline_parallel - 1) * hop};
  for (const PipelineRank& rank : gpu.ranks) {
    const double own = rank.sum(layer) + (rank.has_output ? output : hop);
    seconds.slowest_rank = std::max(seconds.slowest_rank, own);
  }
  return seconds;
}

// The ranks of a split decode exchange each query and its partial output, which is in fp32 unless
// a server has its own way.
double merge_seconds(const GpuShare& gpu, double sequences) {
  if (gpu.candidate.ranks == 1) return 0;
  const Model& model = gpu.model;
  GpuGroup group{.ranks = static_cast<double>(gpu.candidate.ranks)};
  if (splits_within_tensor_group(gpu.request)) {
    const Case c = layer_case(gpu.request, gpu.candidate, model.groups.front()).c;
    double seconds = 0;
    for (const Collective& call : dcp_collectives(dcp_style(gpu.request), c, sequences))
      seconds += exchange_seconds(gpu, call.exchange, call.bytes, group);
    return seconds;
  }
  group.stride = gpu.candidate.tensor_parallel;
  const double heads = static_cast<double>(model.heads) / gpu.candidate.tensor_parallel;
  const double dim = std::max(model.value_dim, model.latent_dim);
  const double bytes = sequences * heads * dim * (gpu.value_bytes + kFp32Bytes);
  return exchange_seconds(gpu, Exchange::all_gather, bytes, group);
}

// Attention was timed for the request's batch, with fixed costs that further sequences do not pay
// again. They pay for reading their cache, and for their part of the merge.
double decode_attention_seconds(const GpuShare& gpu, const LayerShare& layer, double sequences,
                                double further_merge) {
  const double batch = gpu.options.batch;
  const double timed = attention_seconds(gpu, layer);
  const double state = 2 * layer.kind.state_bytes / gpu.candidate.tensor_parallel;
  const double linear = memory_seconds(gpu, sequences * state);
  if (sequences <= batch) return timed + linear;
  const double cache = sequence_cache_bytes(gpu, layer);
  const double further = memory_seconds(gpu, (sequences - batch) * cache) + further_merge;
  // A sparse layer reads less than its cache, which only its timing shows.
  return std::min(timed + further, timed * sequences / batch) + linear;
}

// Sequence-parallel ranks with GPUs of their own divide the batch for the rest of the layer.
StepSeconds decode_step_seconds(const GpuShare& gpu, double sequences) {
  double tokens = sequences;
  if (!splits_within_tensor_group(gpu.request)) tokens = std::ceil(sequences / gpu.candidate.ranks);
  const double further_merge =
      merge_seconds(gpu, sequences) - merge_seconds(gpu, gpu.options.batch);
  return step_seconds(gpu, tokens, tokens, [&](const LayerShare& layer) {
    return decode_attention_seconds(gpu, layer, sequences, further_merge);
  });
}

}  // namespace

// The chunks of a prompt follow one another through the pipeline.
JobTime prefill_time(const GpuShare& gpu) {
  const double tokens = static_cast<double>(gpu.options.batch) * new_tokens(gpu.request);
  double chunks = 1;
  if (prefills_in_chunks(gpu)) chunks = std::ceil(tokens / step_limits(gpu.request).tokens);
  const StepSeconds chunk =
      step_seconds(gpu, gpu.tokens / chunks, gpu.options.batch,
                   [&](const LayerShare& layer) { return attention_seconds(gpu, layer) / chunks; });
  const double seconds = chunk.whole + (chunks - 1) * chunk.slowest_rank;
  return {.step_seconds = seconds,
          .batch_seconds = seconds,
          .tokens_per_s = tokens / (chunks * chunk.slowest_rank)};
}

// A pipeline keeps one batch in each stage, if its cache holds enough sequences.
JobTime decode_time(const GpuShare& gpu) {
  const double batch = gpu.options.batch;
  const double cached = std::floor(cached_sequences(gpu, *gpu.candidate.job_memory));
  const double running = std::max(std::min(cached, step_limits(gpu.request).sequences), batch);
  const double batches = std::min<double>(gpu.candidate.pipeline_parallel, running);
  const StepSeconds full = decode_step_seconds(gpu, running / batches);
  const double seconds = decode_step_seconds(gpu, batch).whole;
  return {.step_seconds = seconds,
          .batch_seconds = seconds,
          .tokens_per_s = running / std::max(full.whole, batches * full.slowest_rank)};
}

}  // namespace ringbench::job_model
