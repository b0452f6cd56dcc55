#include "tool/advise/frameworks/torchtitan_recipe.hpp"

#include <algorithm>
#include <array>
#include <map>
#include <set>

#include "tool/advise/frameworks/python_settings.hpp"
#include "tool/advise/frameworks/rules.hpp"
#include "tool/base/text.hpp"

namespace ringbench {
namespace {

// It has a definition for these values of a config's model_type.
constexpr auto kTorchtitanFamilies = std::to_array<std::string_view>(
    {"llama", "qwen3", "qwen3-moe", "qwen3-5", "qwen3-5-moe", "gpt-oss", "deepseek-v3",
     "deepseek-v4", "kimi-k2", "kimi-k25"});

void add_torchtitan_parallelism(const AdviceRequest& request, const Candidate& candidate,
                                std::vector<std::string>& lines) {
  const auto set = [&lines](std::string_view key, const auto& value) {
    lines.push_back(text("parallelism.{} = {}", key, value));
  };
  const bool shards = request.options.zero > 0;
  lines.emplace_back("parallelism = ParallelismConfig()");
  if (!shards) set("data_parallel_replicate_degree", candidate.data_parallel);
  set("data_parallel_shard_degree", shards ? candidate.data_parallel : 1);
  if (request.options.zero == 2) set("fsdp_reshard_after_forward", R"("never")");
  set("tensor_parallel_degree", candidate.tensor_parallel);
  set("context_parallel_degree", candidate.ranks);
  if (gathers_keys_in_torchtitan(candidate))
    set("context_parallel_load_balancer", "HeadTailCPLoadBalancer.Config()");
  if (has_experts(request.model))
    set("expert_parallel_degree", torchtitan_expert_degree(candidate));
  set("pipeline_parallel_degree", candidate.pipeline_parallel);
  if (candidate.pipeline_parallel == 1) return;
  const int64_t end_weight = torchtitan_end_weight(request.model, candidate);
  set("pipeline_parallel_schedule",
      candidate.virtual_stages > 1 ? R"("Interleaved1F1B")" : R"("1F1B")");
  set("pipeline_parallel_first_stage_less_layers", end_weight);
  set("pipeline_parallel_last_stage_less_layers", end_weight);
  if (candidate.virtual_stages > 2) {
    set("pipeline_parallel_layers_per_stage",
        torchtitan_layers_per_stage(request.model, candidate));
  }
  set("num_pp_microbatches", candidate.micro_batches);
}

void add_torchtitan_training(const AdviceRequest& request, const Candidate& candidate,
                             std::vector<std::string>& lines) {
  const auto set = [&lines](std::string_view key, const auto& value) {
    lines.push_back(text("training.{} = {}", key, value));
  };
  lines.emplace_back("training = TrainingConfig()");
  set("max_context_length", request.length);
  set("num_tokens_per_microbatch_per_dp_rank", torchtitan_row_tokens(request));
  // The product is left to Python, since it may not fit in 64 bits.
  set("num_tokens_per_train_step",
      text("{} * {}", global_batch(request, candidate), request.length));
  set("mixed_precision_param", text(R"("{}")", torch_dtype_name(request.dtype)));
  // A graph's memory is not counted, and it rules out the default exchange of experts' tokens.
  set("disable_cuda_graphs", "True");
  if (request.options.offload_optimizer) set("enable_cpu_offload", "True");
}

// This is the recipe's function as it is written. The recipe imports only the names that it uses.
struct TorchtitanRecipe {
  std::map<std::string, std::set<std::string>> imports;  // The keys are modules of torchtitan.
  std::vector<std::string> statements;

  std::string use(const std::string& module, const std::string& name) {
    imports[module].insert(name);
    return name;
  }
};

// The all-gather works only with FlexAttention, and so does fp32.
bool torchtitan_uses_flex(const AdviceRequest& request, const Candidate& candidate) {
  return gathers_keys_in_torchtitan(candidate) || request.dtype == DType::fp32 ||
         has_runs(request.model);
}

// Each kind of attention in the model is replaced by its context-parallel class.
void add_torchtitan_attention(const AdviceRequest& request, const Candidate& candidate,
                              TorchtitanRecipe& recipe) {
  const Model& model = request.model;
  const bool gathers = gathers_keys_in_torchtitan(candidate);
  const std::string prefix = gathers ? "AllGatherKV" : "Ulysses";
  const std::string package = "models.common.attention";
  std::vector<std::string> pairs;
  const auto replace = [&](const std::string& name) {
    pairs.push_back(text("{}: {}", recipe.use(package, name),
                         recipe.use(package + ".cp_attention", prefix + name)));
  };
  if (has_latent_attention(model)) {
    const std::string name = gathers ? "AllGatherKVMLAFlexAttention" : "UlyssesMLAAttention";
    pairs.push_back(
        text("{}: {}", recipe.use(package, "MLAAttention"), recipe.use(package + ".cp_mla", name)));
  } else if (torchtitan_uses_flex(request, candidate)) {
    replace("FlexInnerAttention");
    if (has_window(model)) replace("SlidingWindowFlexInnerAttention");
  } else {
    replace("VarlenInnerAttention");
  }
  if (model.linear_layers > 0) {
    const std::string kind = model.family.starts_with("kimi") ? "KDA" : "GDN";
    pairs.push_back(text(
        "{}: {}", recipe.use(text("{}.{}", package, canonical(kind)), "Inner" + kind),
        recipe.use(text("{}.cp_{}", package, canonical(kind)), "ContextParallelInner" + kind)));
  }
  recipe.statements.push_back(text("attention = {{\n    {},\n}}", join(pairs, ",\n    ")));
}

// Its default is every linear layer, and fails on those that each GPU holds whole, such as routers,
// and on an output layer that is tied to the embedding.
std::string_view torchtitan_lora_targets(const Model& model) {
  if (has_latent_attention(model)) return "wq_b wkv_b wo w13 w2";
  // Qwen3.5's vision encoder has a wq, a wk and a wv too, on which it fails.
  if (model.linear_layers > 0) {
    return "attention.wq attention.wk attention.wv wo in_proj_q in_proj_k in_proj_v in_proj_z "
           "out_proj w13 w2";
  }
  return "wqkv wo w13 w2";
}

void add_torchtitan_model(const AdviceRequest& request, const Candidate& candidate,
                          TorchtitanRecipe& recipe) {
  recipe.statements.push_back(
      text(R"(model = flavor(attn_backend="{}", seq_len={}, parallelism=parallelism))",
           torchtitan_uses_flex(request, candidate) ? "flex" : "varlen", request.length));
  std::vector<std::string> transforms;
  if (candidate.ranks > 1) {
    add_torchtitan_attention(request, candidate, recipe);
    transforms.push_back(recipe.use("config.transform", "ContextParallelTransform") +
                         "(inner_attention_map=attention)");
  }
  if (request.options.finetune == Finetune::lora) {
    transforms.push_back(text(R"({}(rank={}, target_modules="{}".split()))",
                              recipe.use("config.transform", "LoRATransform"), kLoraRank,
                              torchtitan_lora_targets(request.model)));
  }
  for (const std::string& transform : transforms) {
    recipe.statements.push_back(
        python_call("model = " + recipe.use("config.transform", "transform_model_config_"),
                    {"model", text("[{}]", transform)}));
  }
}

void add_torchtitan_trainer(const JobOptions& options, TorchtitanRecipe& recipe) {
  recipe.statements.push_back(text("loss = {}.Config(global_vocab_size={}(model))",
                                   recipe.use("components.loss", "CrossEntropyLoss"),
                                   recipe.use("models.common.config_utils", "decoder_vocab_size")));
  if (options.loss == Loss::chunked) {
    recipe.statements.push_back(text("loss = {}.Config(loss_fn=loss, num_chunks={})",
                                     recipe.use("components.loss", "ChunkedLossWrapper"),
                                     kTorchtitanLossChunks));
  }
  std::string remat = "None";
  if (options.recompute)
    remat = recipe.use("distributed.activation_remat", "FullActivationRematConfig") + "()";
  std::vector<std::string> arguments = {"model=model", "loss=loss", "parallelism=parallelism",
                                        "training=training", "activation_remat=" + remat};
  // Weights on the host are initialised from its generator, which needs a seed for each shard.
  if (options.offload_optimizer) {
    arguments.push_back(text(R"(debug={}(distinct_seed_mesh_axes=["pp", "dp_shard"]))",
                             recipe.use("config", "DebugConfig")));
  }
  arguments.emplace_back("**yours");
  recipe.statements.push_back(
      python_call(text("return {}.Config", recipe.use("trainer", "Trainer")), arguments));
}

std::string torchtitan_title(const AdviceRequest& request) {
  std::string title = text(
      "Python for your recipe's module, on {}. Your config function returns "
      "advised(MODEL_FLAVORS[name][0], dataloader=..., optim=...)",
      counted(request.gpus, "GPU"));
  const std::string& family = request.model.family;
  if ((!family.empty() && std::ranges::count(kTorchtitanFamilies, family) == 0) ||
      request.mask != Mask::causal)
    title += ". torchtitan has no definition of this model, so you have to write its flavor";
  return title;
}

}  // namespace

bool gathers_keys_in_torchtitan(const Candidate& candidate) {
  return candidate.ranks > 1 && candidate.algorithm == "allgather";
}

int64_t torchtitan_row_tokens(const AdviceRequest& request) {
  return request.options.batch * request.length;
}

int64_t torchtitan_expert_degree(const Candidate& candidate) {
  return candidate.tensor_parallel * candidate.expert_parallel;
}

int64_t torchtitan_end_weight(const Model& model, const Candidate& candidate) {
  return model.layers % (candidate.pipeline_parallel * candidate.virtual_stages) == 0 ? 0 : 1;
}

int64_t torchtitan_layers_per_stage(const Model& model, const Candidate& candidate) {
  return ceil_div(model.layers + 2 * torchtitan_end_weight(model, candidate),
                  candidate.pipeline_parallel * candidate.virtual_stages);
}

std::vector<SettingsBlock> torchtitan_settings(const AdviceRequest& request,
                                               const Candidate& candidate) {
  TorchtitanRecipe recipe;
  recipe.use("config", "TrainingConfig");
  recipe.use("config.parallelism", "ParallelismConfig");
  if (gathers_keys_in_torchtitan(candidate))
    recipe.use("distributed.context_parallel", "HeadTailCPLoadBalancer");
  add_torchtitan_model(request, candidate, recipe);
  add_torchtitan_trainer(request.options, recipe);

  std::vector<std::string> lines;
  lines.reserve(recipe.imports.size());
  for (const auto& [module, names] : recipe.imports)
    lines.push_back(text("from torchtitan.{} import {}", module, join(names)));
  add_torchtitan_parallelism(request, candidate, lines);
  add_torchtitan_training(request, candidate, lines);
  lines.push_back(python_function("advised(flavor, **yours)", recipe.statements));
  return {python_block(torchtitan_title(request), lines)};
}

std::vector<std::string> torchtitan_caveats(const AdviceRequest& request,
                                            const Candidate& candidate) {
  std::vector<std::string> caveats;
  if (torchtitan_uses_flex(request, candidate))
    caveats.emplace_back("torchtitan's FlexAttention is as fast as the kernel that was costed");
  if (request.phase != ModelPhase::train)
    caveats.emplace_back(
        "a loop of your own for prefill, since torchtitan's recipe trains and needs more memory");
  return caveats;
}

}  // namespace ringbench
