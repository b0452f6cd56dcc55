// This is the row of Megatron-LM. Its attention, and the limits of that, are Transformer Engine's.
#include <algorithm>
#include <array>

#include "tool/advise/frameworks/rules.hpp"
#include "tool/advise/job/stages.hpp"
#include "tool/base/text.hpp"

namespace ringbench {
namespace {

constexpr auto kMegatronAlgorithms =
    std::to_array<std::string_view>({"zigzag", "allgather", "ulysses", "hybrid"});

std::string_view megatron_comm_type(const Candidate& candidate) {
  if (candidate.algorithm == "zigzag") return "p2p";
  if (candidate.algorithm == "allgather") return "all_gather";
  if (candidate.algorithm == "ulysses") return "a2a";
  return "a2a+p2p";
}

int64_t megatron_a2a_size(const Candidate& candidate) {
  if (candidate.algorithm == "ulysses") return candidate.ranks;
  if (candidate.algorithm == "hybrid") return candidate.ulysses_size;
  return 1;
}

Refusal why_not_megatron_request(const AdviceRequest& request) {
  if (request.phase != ModelPhase::train) return why_trainer_cannot_prefill(request);
  const JobOptions& options = request.options;
  if (options.finetune != Finetune::full) return "has no LoRA or QLoRA; use --finetune full";
  if (options.loss == Loss::chunked) return "has no chunked loss; use --loss full";
  if (options.offload_activations && options.recompute)
    return "cannot offload activations that it recomputes; leave out --recompute or --offload";
  if (options.offload_optimizer && options.zero != 1)
    return "offloads only its distributed optimiser; use --zero 1";
  return {};
}

Refusal why_not_megatron_tensor_size(const AdviceRequest& request, const Candidate& candidate) {
  const int64_t tensor = candidate.tensor_parallel;
  if (tensor == 1) return {};
  const Model& model = request.model;
  if (has_compressed_attention(model)) return "has no tensor parallelism for compressed attention";
  for (const LayerGroup& group : model.groups) {
    if (group.kv_heads % tensor != 0 && tensor % group.kv_heads != 0) {
      return text("needs a tensor-parallel size that is a divisor or a multiple of the {}",
                  counted(group.kv_heads, "KV head"));
    }
  }
  if (has_experts(model) && model.size->expert_width % tensor != 0)
    return "needs a tensor-parallel size that divides an expert's width";
  // --sequence-parallel divides a rank's tokens among its tensor-parallel GPUs.
  if (request.length % (tensor * candidate.ranks) != 0)
    return "needs a length that is a multiple of the size times the tensor-parallel size";
  return {};
}

Refusal why_not_megatron_context_size(const AdviceRequest& request, const Candidate& candidate) {
  if (candidate.ranks == 1) return {};
  const Model& model = request.model;
  const std::string_view type = megatron_comm_type(candidate);
  if (request.dtype == DType::fp32) return "has no context parallelism in fp32";
  if (Refusal reason = why_runs_are_not_split(model)) return reason;
  if (has_compressed_attention(model))
    return "splits compressed attention only in contiguous shards, which are not costed";
  if (has_sparse_attention(model) && type != "all_gather")
    return "splits sparse attention only with all_gather";
  if (model.has_sinks && type != "a2a") return "has attention sinks only with a2a";
  if (has_window(model) && type.ends_with("p2p")) return "has no sliding window with p2p";
  if (Refusal reason =
          why_ulysses_cannot_split_heads(request, candidate, megatron_a2a_size(candidate)))
    return reason;
  for (const int64_t document : request.documents) {
    if (document % (int64_t{2} * candidate.ranks) != 0)
      return "needs each document padded to a multiple of twice the size";
  }
  return why_zigzag_is_uneven(request, candidate);
}

Refusal why_not_megatron_pipeline(const AdviceRequest& request, const Candidate& candidate) {
  const int64_t pipeline = candidate.pipeline_parallel;
  if (pipeline == 1) return {};
  const Model& model = request.model;
  const int64_t stages = pipeline * candidate.virtual_stages;
  if (request.options.offload_activations) return "cannot offload activations in a pipeline";
  if (stages > model.layers + 2) return "needs a layer, the embedding or the loss in each stage";
  if (candidate.virtual_stages > 1 && candidate.micro_batches % pipeline != 0)
    return "interleaves stages only if the pipeline size divides the micro-batches";
  // The stages of a Mamba hybrid are marked in its --hybrid-layer-pattern, which is the model's.
  const bool has_pattern = model.linear_layers > 0 && !model.family.starts_with("qwen3");
  if (has_pattern && (candidate.virtual_stages > 1 || model.layers % stages != 0))
    return "takes a hybrid model's uneven or virtual stages only from its own layer pattern";
  return {};
}

Refusal why_not_megatron(const AdviceRequest& request, const Candidate& candidate) {
  if (Refusal reason = why_not_megatron_tensor_size(request, candidate)) return reason;
  if (Refusal reason = why_not_megatron_context_size(request, candidate)) return reason;
  if (request.model.linear_heads % (candidate.tensor_parallel * candidate.ranks) != 0)
    return "needs the size times the tensor-parallel size to divide the heads of linear attention";
  return why_not_megatron_pipeline(request, candidate);
}

// Returns a layout such as "Et*7|(t*8|)*14t*7L", where E is the embedding, t a layer and L the
// loss.
std::string megatron_layout(int64_t layers, int64_t stages) {
  const auto layers_of = [&](int64_t stage) { return layers_of_stage(layers, stages, stage); };
  std::string layout = text("Et*{}|", layers_of(0));
  for (int64_t first = 1, end = 1; first < stages - 1; first = end) {
    while (end < stages - 1 && layers_of(end) == layers_of(first)) ++end;
    layout += text("(t*{}|)*{}", layers_of(first), end - first);
  }
  return layout + text("t*{}L", layers_of(stages - 1));
}

void add_megatron_sizes(const AdviceRequest& request, const Candidate& candidate,
                        std::vector<std::string>& flags) {
  flags.push_back(text("--tensor-model-parallel-size {}", candidate.tensor_parallel));
  if (candidate.tensor_parallel > 1) flags.emplace_back("--sequence-parallel");

  flags.push_back(text("--context-parallel-size {}", candidate.ranks));
  if (candidate.ranks > 1)
    flags.push_back(text("--cp-comm-type {}", megatron_comm_type(candidate)));
  if (candidate.ranks > 1 && candidate.algorithm == "hybrid") {
    flags.push_back(text("--hierarchical-context-parallel-sizes {} {}", candidate.ulysses_size,
                         candidate.ranks / candidate.ulysses_size));
  }

  flags.push_back(text("--pipeline-model-parallel-size {}", candidate.pipeline_parallel));
  const int64_t layers = request.model.layers;
  const int64_t stages = candidate.pipeline_parallel * candidate.virtual_stages;
  if (layers % stages != 0) {
    flags.push_back(
        text("--pipeline-model-parallel-layout {}", shell_word(megatron_layout(layers, stages))));
  } else if (candidate.virtual_stages > 1) {
    flags.push_back(text("--num-virtual-stages-per-pipeline-rank {}", candidate.virtual_stages));
  }

  if (has_experts(request.model)) {
    flags.push_back(text("--expert-model-parallel-size {}", candidate.expert_parallel));
    // The default dispatcher gathers the tokens of the whole group on each GPU.
    flags.emplace_back("--moe-token-dispatcher-type alltoall");
    flags.emplace_back("--moe-grouped-gemm");
  }
}

void add_megatron_batch(const AdviceRequest& request, const Candidate& candidate,
                        std::vector<std::string>& flags) {
  flags.push_back(text("--seq-length {}", request.length));
  flags.push_back(text("--max-position-embeddings {}", request.length));
  flags.push_back(text("--micro-batch-size {}", request.options.batch));
  flags.push_back(text("--global-batch-size {}", global_batch(request, candidate)));
  // Otherwise each sample comes with a mask of the length squared.
  flags.emplace_back("--no-create-attention-mask-in-dataloader");
  if (!request.documents.empty()) flags.emplace_back("--dataloader-inter-document-masking");
  if (request.dtype == DType::bf16) flags.emplace_back("--bf16");
  if (request.dtype == DType::fp16) flags.emplace_back("--fp16");
  flags.emplace_back("--cross-entropy-loss-fusion");
}

bool uses_megatron_fsdp(const AdviceRequest& request) { return request.options.zero >= 2; }

void add_megatron_training(const AdviceRequest& request, std::vector<std::string>& flags) {
  const JobOptions& options = request.options;
  flags.emplace_back("--overlap-grad-reduce");
  if (options.zero >= 1) {
    flags.emplace_back("--use-distributed-optimizer");
    flags.emplace_back("--overlap-param-gather");
  }
  if (uses_megatron_fsdp(request)) {
    flags.emplace_back("--use-megatron-fsdp");
    flags.push_back(text("--data-parallel-sharding-strategy {}",
                         options.zero == 2 ? "optim_grads" : "optim_grads_params"));
    flags.emplace_back("--megatron-fsdp-main-grads-dtype fp32");
    flags.emplace_back("--ckpt-format fsdp_dtensor");
    // Otherwise each GPU builds the whole model before it shards it.
    flags.emplace_back("--init-model-with-meta-device");
  }
  if (options.recompute) {
    flags.emplace_back("--recompute-granularity full");
    flags.emplace_back("--recompute-method uniform");
    flags.emplace_back("--recompute-num-layers 1");
  }
  if (options.offload_optimizer) {
    flags.emplace_back("--optimizer-cpu-offload");
    flags.emplace_back("--use-precision-aware-optimizer");
  }
  // The last layer's activations are needed at once, and Megatron refuses to offload them.
  if (options.offload_activations)
    flags.push_back(text("--cpu-offloading-num-layers {}", request.model.layers - 1));
}

// Before Blackwell, tensor and context parallelism insist on one connection. FSDP refuses that.
std::vector<std::string> megatron_environment(const AdviceRequest& request,
                                              const Candidate& candidate) {
  if (uses_megatron_fsdp(request)) return {"unset CUDA_DEVICE_MAX_CONNECTIONS"};
  const bool is_blackwell = request.hardware && request.hardware->capability >= 100;
  if (is_blackwell || candidate.tensor_parallel * candidate.ranks == 1) return {};
  return {"export CUDA_DEVICE_MAX_CONNECTIONS=1"};
}

std::vector<SettingsBlock> megatron_settings(const AdviceRequest& request,
                                             const Candidate& candidate) {
  std::vector<std::string> flags;
  add_megatron_sizes(request, candidate, flags);
  add_megatron_batch(request, candidate, flags);
  if (request.phase == ModelPhase::train) {
    add_megatron_training(request, flags);
  } else {
    flags.emplace_back("--skip-train");
  }
  std::string title =
      text("Flags of pretrain_gpt.py on {}, beside those of your model, data and learning rate",
           counted(request.gpus, "GPU"));
  if (request.mask != Mask::causal) title += ". Its GPT is causal, so use a script of your own";
  std::vector<SettingsBlock> blocks = {{.title = title, .lines = flags}};
  const std::vector<std::string> environment = megatron_environment(request, candidate);
  if (!environment.empty())
    blocks.push_back({.title = "In the shell that starts each node's ranks", .lines = environment});
  return blocks;
}

}  // namespace

const Framework kMegatron = {.name = "Megatron-LM",
                             .alias = "megatron",
                             .version = "0.21.0",
                             .stack = Stack::megatron,
                             .algorithms = kMegatronAlgorithms,
                             .default_zero = 1,
                             .default_loss = Loss::full,
                             .why_not_request = why_not_megatron_request,
                             .why_not_candidate = why_not_megatron,
                             .settings = megatron_settings};

}  // namespace ringbench
