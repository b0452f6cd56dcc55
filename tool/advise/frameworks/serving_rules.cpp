#include "tool/advise/frameworks/serving_rules.hpp"

#include <algorithm>

#include "tool/advise/frameworks/rules.hpp"
#include "tool/base/text.hpp"
#include "tool/problem/names.hpp"

namespace ringbench::serving {
namespace {

// FlashInfer reads an fp8 cache on any chip, but has no sinks and no head dim above this.
constexpr int64_t kWidestFlashInferHead = 256;
// DeepSeek-V4 projects its output in groups of this many heads, and never divides a group.
constexpr int64_t kHeadsPerOutputGroup = 8;
// On a chip with fp8, both cut an expert's blocks down to this size for Triton's kernels.
constexpr int64_t kSmallestTritonBlock = 32;
constexpr int64_t kBlackwellExpertTile = 128;

Refusal why_dtype_is_not_served(const AdviceRequest& request) {
  const JobOptions& options = request.options;
  const std::string_view dtype = name_of(request.dtype);
  if (request.dtype == DType::bf16) {
    if (chip_of(request) == Chip::turing) return "has no bf16 before Ampere; use --dtype fp16";
    return {};
  }
  if (has_compressed_attention(request.model))
    return text("has no compressed attention in {}; use --dtype bf16", dtype);
  if (options.weights == WeightFormat::int4 && request.model.family == "gpt-oss")
    return text("has no MXFP4 experts with {}; use --dtype bf16", dtype);
  if (options.weights != WeightFormat::bf16 && request.dtype == DType::fp32)
    return text("has no {} weights with fp32; use --dtype bf16", name_of(options.weights));
  return {};
}

Refusal why_chip_is_not_served(const AdviceRequest& request) {
  const Model& model = request.model;
  const Chip chip = chip_of(request);
  if (chip == Chip::unknown || chip >= Chip::hopper) return {};
  if (has_sparse_latent_attention(model))
    return "has no kernel for this model's sparse attention before Hopper; use another --hardware";
  if (!lacks_fp8(request) || request.options.kv_dtype != DType::fp8) return {};

  // Such layers run on Triton's kernels, which cannot read fp8 on a chip that lacks it.
  const bool has_wide_heads = std::ranges::any_of(
      model.groups, [](const LayerGroup& group) { return group.head_dim > kWidestFlashInferHead; });
  if (has_latent_attention(model) || has_sparse_attention(model) || model.has_sinks ||
      has_wide_heads || request.dtype == DType::fp32)
    return "has no fp8 cache for this model's attention before Ada; leave out --kv-dtype";
  return {};
}

// Returns how many weights share a scale, or 0 if the job's checkpoint is not known to have blocks.
int64_t served_block(const AdviceRequest& request) {
  const Model& model = request.model;
  if (request.options.weights != model.weights) return 0;
  return model.weight_block;
}

bool keeps_dense_blocks(const AdviceRequest& request, int64_t tensor_parallel) {
  const Model& model = request.model;
  const int64_t block = served_block(request);
  if (block == 0 || tensor_parallel == 1) return true;
  if (model.attention_weights != WeightFormat::bf16 &&
      model.heads / tensor_parallel * model.value_dim % block != 0)
    return false;
  if (!model.size || model.size->dense_mlp == 0 || model.dense_mlp_weights == WeightFormat::bf16)
    return true;
  // A shared expert is as wide as a routed one, and is divided as a dense MLP is.
  auto width = static_cast<int64_t>(model.size->mlp_width);
  if (has_experts(model)) width = model.size->expert_width;
  // The width is a mean over the layers. If it is not in whole blocks, they differ.
  return width % block != 0 || width % (tensor_parallel * block) == 0;
}

Refusal why_experts_are_uneven(const AdviceRequest& request, const Candidate& candidate) {
  const int64_t parts = gpus_per_stage(request, candidate) / candidate.expert_parallel;
  const int64_t width = request.model.size->expert_width;
  if (width % parts != 0) return "needs the GPUs that share an expert to divide its width";
  // gpt-oss has a width that is padded at every size.
  if (parts == 1 || request.model.family == "gpt-oss") return {};
  // The padding is not counted, and expert parallelism runs the same GPUs without it.
  if (chip_of(request) == Chip::blackwell && width / parts % kBlackwellExpertTile != 0)
    return text("would pad each GPU's part of an expert to a multiple of {}", kBlackwellExpertTile);

  int64_t block = served_block(request);
  if (!lacks_fp8(request)) block = std::min(block, kSmallestTritonBlock);
  if (block > 0 && width / parts % block != 0)
    return "cannot divide an expert's quantisation blocks among so many GPUs";
  return {};
}

Refusal why_weights_are_uneven(const AdviceRequest& request, const Candidate& candidate) {
  const Model& model = request.model;
  const int64_t tensor = candidate.tensor_parallel;
  if (model.linear_heads % tensor != 0) {
    return text("needs a tensor size that divides the {} of linear attention",
                counted(model.linear_heads, "head"));
  }
  if (has_compressed_attention(model) && model.heads / tensor % kHeadsPerOutputGroup != 0)
    return text("needs a tensor size that leaves groups of {} heads", kHeadsPerOutputGroup);
  if (!keeps_dense_blocks(request, tensor))
    return text("needs a tensor size that leaves whole blocks of {} weights", model.weight_block);
  if (!model.size) return {};

  // Both pad the vocabulary to a multiple of 64, whatever the tensor size.
  if (ceil_div(model.size->vocabulary, 64) * 64 % tensor != 0)
    return "needs a tensor size that divides the padded vocabulary";
  if (!has_experts(model)) {
    if (static_cast<int64_t>(model.size->mlp_width) % tensor != 0 && model.other_layers == 0)
      return "needs a tensor size that divides the MLP's width";
    return {};
  }
  return why_experts_are_uneven(request, candidate);
}

Refusal why_nodes_are_uneven(const AdviceRequest& request, const Candidate& candidate) {
  const int64_t replica = gpus_per_replica(request, candidate);
  const int64_t node = request.gpus_per_node;
  if (request.gpus <= node || node % replica == 0 || replica % node == 0) return {};
  return text("needs each replica to divide or to fill nodes of {}", counted(node, "GPU"));
}

}  // namespace

Chip chip_of(const AdviceRequest& request) {
  if (!request.hardware || request.hardware->capability == 0) return Chip::unknown;
  const int capability = request.hardware->capability;
  if (capability < 80) return Chip::turing;
  if (capability < 89) return Chip::ampere;
  if (capability < 90) return Chip::ada;
  if (capability < 100) return Chip::hopper;
  if (capability < 120) return Chip::blackwell;
  return Chip::rtx_blackwell;
}

bool lacks_fp8(const AdviceRequest& request) {
  return chip_of(request) == Chip::turing || chip_of(request) == Chip::ampere;
}

bool has_sparse_latent_attention(const Model& model) {
  return has_compressed_attention(model) ||
         (has_sparse_attention(model) && has_latent_attention(model));
}

Refusal why_no_server_runs(const AdviceRequest& request) {
  if (!request.model.causal) return "generates only with a causal model; leave out --framework";
  if (request.mask != Mask::causal) return "generates only with a causal mask; use --mask causal";
  if (request.options.align == CausalAlign::top_left && new_tokens(request) < request.length)
    return "puts new tokens after the cached ones; leave out --causal-align";
  if (request.phase == ModelPhase::prefill && request.model.groups.front().latent &&
      !has_sparse_attention(request.model))
    return "expands latent attention for prefill; leave out --latent";
  if (Refusal reason = why_dtype_is_not_served(request)) return reason;
  return why_chip_is_not_served(request);
}

Refusal why_no_server_runs(const AdviceRequest& request, const Candidate& candidate) {
  if (Refusal reason = why_nodes_are_uneven(request, candidate)) return reason;
  return why_weights_are_uneven(request, candidate);
}

// With more tensor-parallel GPUs than KV heads, several GPUs would each cache a copy of one head.
// A split decode divides that head's tokens among those GPUs instead, and can use no others.
Refusal why_decode_is_not_split(const AdviceRequest& request, const Candidate& candidate) {
  const Model& model = request.model;
  if (has_window(model)) return "does not split decode with a sliding window";
  if (Refusal reason = why_runs_are_not_split(model)) return reason;
  if (model.has_sinks) return "does not split decode with attention sinks";
  if (has_sparse_attention(model) && !has_latent_attention(model))
    return "splits the decode of sparse attention only if it is latent";
  for (const LayerGroup& group : model.groups) {
    const int64_t kv_heads = group.latent_dim > 0 ? 1 : group.kv_heads;
    const int64_t copies = candidate.tensor_parallel / kv_heads;
    if (candidate.ranks > copies) {
      return text("needs a decode size of at most the tensor size divided by the {}",
                  counted(kv_heads, "KV head"));
    }
    if (copies % candidate.ranks != 0)
      return "needs a decode size that divides the copies of a KV head";
  }
  return {};
}

}  // namespace ringbench::serving
