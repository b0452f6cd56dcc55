#include "tool/advise/frameworks/hugging_face.hpp"

#include <algorithm>

#include "tool/advise/frameworks/deepspeed_config.hpp"
#include "tool/advise/frameworks/rules.hpp"
#include "tool/base/text.hpp"

namespace ringbench {
namespace {

constexpr int kAmpereCapability = 80;
constexpr int kHopperCapability = 90;
constexpr int kBlackwellCapability = 100;

// It is 0 if it is unknown.
int chip_capability(const AdviceRequest& request) {
  return request.hardware ? request.hardware->capability : 0;
}

bool is_older_than_ampere(const AdviceRequest& request) {
  return chip_capability(request) > 0 && chip_capability(request) < kAmpereCapability;
}

}  // namespace

bool uses_ulysses(const Candidate& candidate) {
  return candidate.ranks > 1 && candidate.algorithm == "ulysses";
}

bool has_flash_attention(const AdviceRequest& request) {
  constexpr int64_t kLargestHeadDim = 256;
  const Model& model = request.model;
  if (request.dtype == DType::fp32 || is_older_than_ampere(request)) return false;
  if (needs_mask_function(request)) return false;
  // Only FlashAttention-3 and 4 have sinks.
  const int capability = chip_capability(request);
  if (model.has_sinks && capability != kHopperCapability && capability != kBlackwellCapability)
    return false;
  return std::ranges::all_of(model.groups,
                             [](const LayerGroup& g) { return g.head_dim <= kLargestHeadDim; });
}

bool has_plain_attention(const AdviceRequest& request) {
  const Model& model = request.model;
  return !has_window(model) && !has_runs(model) && !model.has_softcap && !model.has_sinks &&
         request.documents.empty();
}

std::string_view attention_implementation(const AdviceRequest& request,
                                          const Candidate& candidate) {
  if (!has_flash_attention(request))
    return has_plain_attention(request) ? "sdpa" : "flex_attention";
  const bool on_hopper = chip_capability(request) == kHopperCapability;
  if (request.model.has_sinks)
    return on_hopper ? "kernels-community/vllm-flash-attn3" : "flash_attention_4";
  // SDPA calls cuDNN on the chips whose profiles describe it.
  if (candidate.kernel.starts_with("cuDNN") && has_plain_attention(request)) return "sdpa";
  if (on_hopper && !candidate.kernel.starts_with("FlashAttention-2")) return "flash_attention_3";
  return "flash_attention_2";
}

Refusal why_not_transformers_request(const AdviceRequest& request) {
  if (Refusal reason = why_trainer_cannot_prefill(request)) return reason;
  if (request.pipeline_parallel.value_or(1) > 1)
    return "does not train in a pipeline; leave out --pipeline-parallel";
  if (has_sparse_attention(request.model)) {
    return "runs sparse attention with a mask of every query by every key, which is not counted; "
           "use another --framework";
  }
  if (request.dtype == DType::bf16 && is_older_than_ampere(request))
    return "has no bf16 on GPUs before Ampere; use --dtype fp16";
  if (request.options.offload_optimizer && request.options.zero == 0)
    return "offloads only a sharded optimiser; use --zero 1, 2 or 3";
  return {};
}

Refusal why_ulysses_needs_a_mask(const AdviceRequest& request, const Candidate& candidate) {
  if (candidate.ranks == 1 || has_plain_attention(request) || has_flash_attention(request))
    return {};
  if (needs_mask_function(request))
    return "needs FlashAttention with Ulysses, which Transformers cannot give this mask";
  return "needs FlashAttention for a window, softcap or packed documents with Ulysses";
}

Refusal why_quantized_model_cannot_load(const AdviceRequest& request) {
  // Whole weights are already counted in every stage but the third.
  if (request.options.finetune != Finetune::qlora || request.options.zero < 3) return {};
  if (!request.model.size || request.memory_bytes == 0) return {};
  // NF4 takes four bits and a byte of scale for each 64 values. The rest stays at two bytes.
  const ModelSize& size = *request.model.size;
  const double unquantized = size.embedding + size.output + size.other;
  const double bytes = (size.parameters() - unquantized) * (0.5 + 1.0 / 64) + 2 * unquantized;
  if (bytes <= request.memory_limit()) return {};
  return "loads all the quantised weights on each GPU before it shards them, and they are too "
         "large";
}

std::vector<std::string> transformers_caveats(const AdviceRequest& request,
                                              const Candidate& candidate) {
  std::vector<std::string> caveats;
  if (request.phase != ModelPhase::train) {
    caveats.emplace_back(
        "the settings are used for evaluation only, since training needs more memory");
    if (uses_ulysses(candidate) && request.framework->runs_on_deepspeed(request, candidate)) {
      caveats.emplace_back(
          "your own loop runs the model in training mode without gradients, since DeepSpeed's "
          "Ulysses is off in evaluation");
    }
  }
  if (request.model.weights != WeightFormat::bf16)
    caveats.emplace_back(
        "the model is given as a bf16 checkpoint, not the quantised one that its config describes");
  return caveats;
}

int64_t launched_nodes(const AdviceRequest& request) {
  int64_t processes = std::min(request.gpus, request.gpus_per_node);
  while (request.gpus % processes != 0) --processes;
  return request.gpus / processes;
}

void append_lines(std::vector<std::string>& lines, const std::vector<std::string>& more) {
  lines.insert(lines.end(), more.begin(), more.end());
}

std::vector<std::string> torchrun_flags(const AdviceRequest& request) {
  const int64_t nodes = launched_nodes(request);
  std::vector<std::string> flags = {text("--nnodes {}", nodes),
                                    text("--nproc_per_node {}", request.gpus / nodes)};
  if (nodes > 1) append_lines(flags, {"--node_rank $NODE_RANK", "--master_addr $MASTER_ADDR"});
  return flags;
}

SettingsBlock deepspeed_json_block(const AdviceRequest& request, const Candidate& candidate) {
  return {.title = "ds_config.json",
          .format = SettingsFormat::json,
          .lines = deepspeed_config(request, candidate, DeepSpeedGroups::from_caller)};
}

}  // namespace ringbench
