#include "tool/advise/job/serving_memory.hpp"

#include <algorithm>
#include <cmath>

#include "tool/advise/job/activations.hpp"
#include "tool/advise/job/runtime_overhead.hpp"

namespace ringbench::job_model {
namespace {

constexpr double kCudaGraphBytes = 0.5 * kBytesPerGiB;
// The sampler holds a sequence's logits, their sorted copy and their probabilities, in fp32.
constexpr double kSampledLogitBytes = 3 * kFp32Bytes;
// A chunk of latent attention expands this many cached tokens at a time into keys and values.
constexpr double kExpandedTokens = 65536;

// Returns a layer's KV cache for one sequence. A local layer also keeps `in_flight` tokens beyond
// its window or chunk, as the first query of a step still needs them.
double layer_cache_bytes(const GpuShare& gpu, const LayerShare& layer, int64_t in_flight) {
  if (!gpu.model.causal) return 0;
  const int64_t tensor = gpu.candidate.tensor_parallel;
  const double state = layer.kind.state_bytes / tensor;
  if (layer.group == nullptr) return state;

  LayerGroup group = *layer.group;
  if (group.window > 0) group.window += in_flight;
  if (group.chunk > 0) group.chunk += in_flight;
  if (gpu.stack.caches_beyond_window && group.compress_ratio == 0) group.window = group.chunk = 0;
  double split = gpu.candidate.ranks;
  if (gpu.request.phase == ModelPhase::prefill && gpu.stack.copies_prefill_cache) split = 1;
  return cached_bytes(group, gpu.request.length, tensor, gpu.options.kv_dtype) / split + state;
}

double rank_cache_bytes(const GpuShare& gpu, const PipelineRank& rank, int64_t in_flight) {
  return rank.sum([&](size_t kind) { return layer_cache_bytes(gpu, gpu.layers[kind], in_flight); });
}

// One sequence at a time is in the middle of a chunk.
double batch_cache_bytes(const GpuShare& gpu, const PipelineRank& rank) {
  const auto chunk = static_cast<int64_t>(step_limits(gpu.request).tokens);
  return rank_cache_bytes(gpu, rank, chunk) +
         (gpu.options.batch - 1) * rank_cache_bytes(gpu, rank, 0);
}

double served_weight_bytes(const GpuShare& gpu, const PipelineRank& rank) {
  const double bytes = (gpu.dense_of(rank) + gpu.experts_of(rank)).bytes;
  if (gpu.request.phase != ModelPhase::prefill) return bytes;
  double divided = 0;
  if (gpu.stack.prefill_divides_ends) divided += gpu.ends_of(rank).bytes;
  if (gpu.stack.prefill_divides_mlp)
    divided += rank.sum([&](size_t kind) { return gpu.layers[kind].dense_mlp.bytes; });
  return bytes - divided + divided / gpu.candidate.ranks;
}

double expanded_latent_bytes(const GpuShare& gpu) {
  const Model& model = gpu.model;
  if (model.latent_dim == 0 || model.groups.front().latent) return 0;
  const double heads = static_cast<double>(model.heads) / gpu.candidate.tensor_parallel;
  return kExpandedTokens * heads * (model.head_dim + model.value_dim) * gpu.value_bytes;
}

// A server sets room aside for its largest step when it starts, so this holds in decode too.
double serving_activation_bytes(const GpuShare& gpu, const PipelineRank& rank) {
  const double token =
      rank.largest([&](size_t kind) { return forward_bytes(gpu, gpu.layers[kind]); });
  if (!gpu.model.causal) return gpu.tokens * token;
  const double chunk = step_limits(gpu.request).tokens * token;
  if (prefills_in_chunks(gpu)) return chunk + expanded_latent_bytes(gpu);
  // Attention takes the rank's tokens together, beside the residual stream. The MLP needs no more
  // than a chunk.
  return chunk + gpu.tokens * gpu.hidden_bytes() + gpu.candidate.memory->tensors;
}

// The plan's buffers are for the whole batch, of which a chunked prefill sends one chunk at a time.
double serving_buffer_bytes(const GpuShare& gpu) {
  const double buffers = gpu.candidate.memory->buffers;
  if (gpu.request.phase == ModelPhase::decode || !prefills_in_chunks(gpu)) return buffers;
  return buffers * std::min(step_limits(gpu.request).tokens / gpu.tokens, 1.0);
}

}  // namespace

StepLimits step_limits(const AdviceRequest& request) {
  if (request.memory_bytes < 70 * kBytesPerGiB) return {.tokens = 2048, .sequences = 256};
  if (request.memory_bytes < 160 * kBytesPerGiB) return {.tokens = 8192, .sequences = 1024};
  return {.tokens = 16384, .sequences = 1024};
}

bool prefills_in_chunks(const GpuShare& gpu) {
  if (!gpu.model.causal) return false;
  return gpu.request.phase == ModelPhase::decode || gpu.candidate.ranks == 1 ||
         gpu.request.framework != nullptr;
}

JobMemory serving_memory(const GpuShare& gpu, const PipelineRank& rank) {
  JobMemory memory;
  memory[MemoryItem::weights] = served_weight_bytes(gpu, rank);
  memory[MemoryItem::kv_cache] = batch_cache_bytes(gpu, rank);
  memory[MemoryItem::activations] = serving_activation_bytes(gpu, rank);
  if (rank.has_output) {
    const double sequences =
        std::max<double>(step_limits(gpu.request).sequences, gpu.options.batch);
    memory[MemoryItem::logits] = sequences * gpu.size.vocabulary * kSampledLogitBytes;
  }
  memory[MemoryItem::communication_buffers] = serving_buffer_bytes(gpu);
  const double transient = memory[MemoryItem::activations] + memory[MemoryItem::logits] +
                           memory[MemoryItem::communication_buffers];
  memory[MemoryItem::runtime_overhead] =
      process_bytes(gpu) + kCudaGraphBytes + kAllocatorWaste * transient;
  return memory;
}

double sequence_cache_bytes(const GpuShare& gpu, const LayerShare& layer) {
  return layer_cache_bytes(gpu, layer, 0);
}

double cached_sequences(const GpuShare& gpu, const JobMemory& memory) {
  const double limit = gpu.request.memory_limit();
  if (gpu.request.reserved_bytes) {
    // The rest is the same on every GPU, so the fullest is the one that caches the most.
    double each = 0;
    for (const PipelineRank& rank : gpu.ranks)
      each = std::max(each, rank_cache_bytes(gpu, rank, 0));
    return std::max(gpu.options.batch + (limit - memory.total()) / each, 0.0);
  }
  double further = INFINITY;
  for (const PipelineRank& rank : gpu.ranks) {
    const double spare = limit - serving_memory(gpu, rank).total();
    const double each = rank_cache_bytes(gpu, rank, 0);
    if (each > 0) {
      further = std::min(further, spare / each);
    } else if (spare < 0) {
      return 0;
    }
  }
  return std::max(gpu.options.batch + further, 0.0);
}

}  // namespace ringbench::job_model
