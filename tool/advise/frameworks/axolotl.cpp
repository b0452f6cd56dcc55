// Axolotl splits a sequence with its ringmaster package, or with DeepSpeed's Ulysses when it runs
// on DeepSpeed. Ringmaster's all-gather and hybrid give each rank one run of tokens, so they are
// not the balanced algorithms that are costed under those names, and are not offered.
#include "tool/advise/frameworks/axolotl.hpp"

#include <algorithm>
#include <array>

#include "tool/advise/frameworks/hugging_face.hpp"
#include "tool/advise/frameworks/rules.hpp"
#include "tool/base/text.hpp"

namespace ringbench {
namespace {

constexpr auto kAxolotlAlgorithms = std::to_array<std::string_view>({"ring", "zigzag", "ulysses"});

int64_t axolotl_shards(const Candidate& candidate) {
  return candidate.data_parallel * candidate.ranks;
}

// Returns what makes the job need DeepSpeed, or nothing if FSDP or DDP can run it.
std::string_view axolotl_need_for_deepspeed(const AdviceRequest& request,
                                            const Candidate& candidate) {
  const JobOptions& options = request.options;
  if (options.zero == 1) return "--zero 1";
  // Otherwise the weights are in fp16 too, and PyTorch refuses to unscale their gradients.
  if (request.dtype == DType::fp16 && options.finetune == Finetune::full) return "fp16";
  if (options.zero == 0 && candidate.data_parallel > 1 && candidate.ranks > 1)
    return "--zero 0 with several replicas of a split sequence";
  if (options.offload_optimizer && axolotl_shards(candidate) == 1)
    return "--offload optimizer without sharding";
  // DeepSpeed copies a KV head to several ranks, and ringmaster does not.
  if (uses_ulysses(candidate) && !has_latent_attention(request.model) &&
      request.model.kv_heads < candidate.ranks)
    return "Ulysses on more ranks than KV heads";
  return {};
}

Refusal why_not_axolotl_request(const AdviceRequest& request) {
  if (request.mask != Mask::causal)
    return "trains only causal language models; use another --framework";
  const JobOptions& options = request.options;
  if (options.offload_activations && !options.recompute && options.finetune == Finetune::full)
    return "offloads only the inputs of recomputed layers when it trains all weights; add "
           "--recompute";
  return why_not_transformers_request(request);
}

Refusal why_not_axolotl_on_deepspeed(const AdviceRequest& request, const Candidate& candidate,
                                     std::string_view need) {
  if (uses_axolotl_ring(candidate))
    return text("needs DeepSpeed for {}, and has no ring there", need);
  return kDeepSpeed.why_not_candidate(request, candidate);
}

Refusal why_not_ringmaster_ring(const AdviceRequest& request, const Candidate& candidate) {
  const Model& model = request.model;
  if (has_runs(model))
    return "needs FlashAttention-2 for its ring, which Transformers cannot give this mask";
  if (!has_flash_attention(request)) return "needs FlashAttention-2 for its ring";
  if (has_window(model)) return "has no sliding window in its ring";
  if (model.has_softcap) return "has no softcap in its ring";
  if (!request.documents.empty()) return "has no packed documents in its ring";
  if (model.linear_layers > 0 && candidate.algorithm == "zigzag")
    return "splits linear attention only into one run of tokens for each rank";
  return {};
}

Refusal why_not_ringmaster(const AdviceRequest& request, const Candidate& candidate) {
  const Model& model = request.model;
  if (model.has_sinks) return "does not split attention sinks";
  if (std::ranges::any_of(model.groups,
                          [](const LayerGroup& g) { return g.head_dim != g.value_dim; }))
    return "splits a sequence only if keys and values have the same dim";
  if (model.linear_layers > 0 && request.options.batch > 1)
    return "needs --batch 1 to split linear attention";
  if (!uses_ulysses(candidate)) return why_not_ringmaster_ring(request, candidate);
  // Its own call of the kernel for windows and documents leaves the softcap out.
  if (model.has_softcap && (has_window(model) || !request.documents.empty()))
    return "has no softcap with Ulysses over a window or packed documents";
  if (Refusal reason = why_ulysses_needs_a_mask(request, candidate)) return reason;
  return why_ulysses_cannot_split_heads(request, candidate, candidate.ranks);
}

Refusal why_not_axolotl_experts(const AdviceRequest& request, const Candidate& candidate) {
  if (candidate.expert_parallel == 1) return {};
  if (!axolotl_uses_fsdp(request, candidate)) return "has expert parallelism only with FSDP";
  if (request.model.family.starts_with("llama4")) return "cannot divide this model's experts";
  if (candidate.data_parallel % candidate.expert_parallel != 0)
    return "needs an expert-parallel size that divides the data-parallel size";
  return {};
}

// It has Transformers shard the model over all the other GPUs as it loads. Its own FSDP, its split
// of the sequence and DeepSpeed then fail on that model.
Refusal why_not_axolotl_tensor_parallel(const AdviceRequest& request, const Candidate& candidate) {
  if (axolotl_shards(candidate) > 1) return "has tensor parallelism only over all the GPUs";
  if (request.options.finetune != Finetune::full)
    return "has no tensor parallelism with LoRA or QLoRA";
  if (const std::string_view need = axolotl_need_for_deepspeed(request, candidate); !need.empty())
    return text("needs DeepSpeed for {}, and has no tensor parallelism there", need);
  return why_no_tensor_parallel_plan(request, candidate, TransformersRelease::of_axolotl);
}

Refusal why_not_axolotl(const AdviceRequest& request, const Candidate& candidate) {
  if (candidate.pipeline_parallel > 1) return "does not train in a pipeline";
  if (candidate.tensor_parallel > 1) return why_not_axolotl_tensor_parallel(request, candidate);
  if (Refusal reason = why_not_axolotl_experts(request, candidate)) return reason;
  if (!axolotl_stages_quantized_weights(request, candidate)) {
    if (Refusal reason = why_quantized_model_cannot_load(request)) return reason;
  }
  if (const std::string_view need = axolotl_need_for_deepspeed(request, candidate); !need.empty())
    return why_not_axolotl_on_deepspeed(request, candidate, need);
  if (candidate.ranks == 1) return {};
  return why_not_ringmaster(request, candidate);
}

}  // namespace

bool uses_axolotl_ring(const Candidate& candidate) {
  return candidate.ranks > 1 && !uses_ulysses(candidate);
}

bool axolotl_runs_on_deepspeed(const AdviceRequest& request, const Candidate& candidate) {
  return !axolotl_need_for_deepspeed(request, candidate).empty();
}

bool axolotl_uses_fsdp(const AdviceRequest& request, const Candidate& candidate) {
  return request.options.zero >= 2 && axolotl_shards(candidate) > 1 &&
         !axolotl_runs_on_deepspeed(request, candidate);
}

bool axolotl_stages_quantized_weights(const AdviceRequest& request, const Candidate& candidate) {
  return axolotl_uses_fsdp(request, candidate) && candidate.ranks == 1;
}

// Its adapters train without sharding unless the config asks for it, as in its published lengths.
const Framework kAxolotl = {.name = "Axolotl",
                            .version = "0.21.0",
                            .stack = Stack::hugging_face,
                            .algorithms = kAxolotlAlgorithms,
                            .default_adapter_zero = 0,
                            .default_loss = Loss::full,
                            .why_not_request = why_not_axolotl_request,
                            .why_not_candidate = why_not_axolotl,
                            .settings = axolotl_settings,
                            .runs_on_deepspeed = axolotl_runs_on_deepspeed,
                            .caveats = axolotl_caveats};

}  // namespace ringbench
