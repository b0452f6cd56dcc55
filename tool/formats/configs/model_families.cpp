#include "tool/formats/configs/model_families.hpp"

#include <algorithm>
#include <array>

#include "tool/base/text.hpp"

namespace ringbench {
namespace {

// tests/peers/model_sizes.py checks these against Transformers' classes.
constexpr auto kModelFamilies = std::to_array<ModelFamily>({
    // These are decoders with gated MLPs.
    {.types =
         "aria axk1 baichuan bailing-moe bamba bitnet chatglm cwm deci deepseek deepseek-v2 "
         "deepseek-v3 deepseek-v32 diffllama dots1 exaone exaone-moe falcon-h1 flex-olmo "
         "glm-moe-dsa "
         "glm4-moe glm4-moe-lite glm4v glm4v-moe granite granitemoe granitemoehybrid "
         "granitemoeshared "
         "helium hunyuan-v1-dense hunyuan-v1-moe hy-v3 hyperclovax internlm internlm2 internlm3 "
         "iquestcoder jamba kimi-k2 kimi-linear kolibri1 laguna llama mellum mimo minimax "
         "minimax-m1 "
         "minimax-m2 minimax-m3 minimax-m3-vl minimax-text-01 ministral ministral3 nemotron-nas "
         "olmo "
         "olmo-hybrid olmo2 olmoe orion qwen qwen2 qwen2-5-omni qwen2-5-vl qwen2-moe qwen2-vl "
         "qwen3-omni-moe qwen3-vl qwen3-vl-moe sarvam-mla sarvam-moe seed-oss solar-open stablelm "
         "step3p7"},
    {.types = "cohere cohere2-moe ernie4-5 ernie4-5-moe lara-mini lfm2 lfm2-moe minicpm minicpm3 "
              "param2moe smollm3 youtu",
     .ties_output = true},
    {.types = "afmoe axk2 beam minicpm5-moe qwen3-5 qwen3-5-moe", .gates_output = true},
    {.types = "hy-v4", .gates_output = true, .has_sinks = true},
    {.types = "cohere2", .ties_output = true, .full_period = 4},
    {.types = "dbrx", .kv_heads = 1},
    {.types = "deepseek-ref deepseek-v4", .full_period = 0, .has_sinks = true},
    {.types = "exaone4 olmo3", .full_period = 4},
    {.types = "gemma", .kv_heads = 16, .head_dim = 256, .ties_output = true},
    {.types = "gemma2 vaultgemma",
     .kv_heads = 4,
     .head_dim = 256,
     .query_scalar = 256,
     .ties_output = true,
     .full_period = 2},
    {.types = "gemma3",
     .heads = 8,
     .kv_heads = 4,
     .head_dim = 256,
     .vocabulary = 262208,
     .query_scalar = 256,
     .ties_output = true,
     .full_period = 6},
    {.types = "gemma3n", .ties_output = true, .full_period = 5},
    {.types = "gemma4 gemma4-unified", .ties_output = true, .full_period = 6},
    {.types = "glm glm4", .kv_heads = 2, .head_dim = 128},
    {.types = "gpt-oss", .kv_heads = 8, .head_dim = 64, .full_period = 2, .has_sinks = true},
    {.types = "flint granite-swa granitemoe-swa mimo-v2-flash", .has_sinks = true},
    {.types = "llama4", .kv_heads = 8, .head_dim = 128, .full_period = 4},
    {.types = "mistral mixtral", .kv_heads = 8, .full_period = 0},
    {.types = "phi3 phi3-v phi4-multimodal phimoe qwen3-moe", .full_period = 0},
    {.types = "qwen3", .head_dim = 128},
    {.types = "qwen3-next", .kv_heads = 2, .head_dim = 256, .gates_output = true},

    // These denoise one block of tokens after another.
    {.types = "llada2-moe", .block_size = 32},
    {.types = "sdar sdar-moe", .head_dim = 128, .block_size = 4},

    // These are decoders whose MLPs have two matrices.
    {.types = "apertus apertus1p5 arcee gpt-neox jais2 nanochat nemotron nemotron-h persimmon phi",
     .gated_mlp = false},
    {.types = "bloom mpt", .mlp_ratio = 4, .ties_output = true, .gated_mlp = false},
    {.types = "codegen gptj phi-msft", .mlp_ratio = 4, .gated_mlp = false},
    {.types = "falcon",
     .mlp_ratio = 4,
     .multi_query = true,
     .ties_output = true,
     .gated_mlp = false},
    {.types = "biogpt gpt-neo gpt2 openai-gpt opt",
     .mlp_ratio = 4,
     .ties_output = true,
     .gated_mlp = false,
     .learns_positions = true},
    {.types = "gpt-bigcode",
     .mlp_ratio = 4,
     .multi_query = true,
     .ties_output = true,
     .gated_mlp = false,
     .learns_positions = true},
    {.types = "starcoder2",
     .kv_heads = 2,
     .ties_output = true,
     .full_period = 0,
     .gated_mlp = false},

    // These are encoders, and language models that denoise a whole sequence.
    {.types = "bert camembert data2vec distilbert ernie megatron-bert mpnet roberta "
              "roberta-prelayernorm xlm-roberta xlm-roberta-xl",
     .ties_output = true,
     .gated_mlp = false,
     .learns_positions = true,
     .is_encoder = true},
    {.types = "modernbert nomic-bert", .ties_output = true, .is_encoder = true},
    {.types = "dream eurobert", .is_encoder = true},
    {.types = "albert deberta deberta-v2 electra esm hubert llada mobilebert rembert roc-bert "
              "roformer wav2vec2 wavlm xlm xmod",
     .support = FamilySupport::attention_only,
     .is_encoder = true},

    {.types = "moshi recurrent-gemma", .support = FamilySupport::attention_only},
    {.types = "big-bird falcon-mamba jetmoe longcat-flash longformer mamba mamba2 reformer rwkv "
              "rwkv7 xlnet xlstm zamba zamba2",
     .support = FamilySupport::none},
});

bool lists_family(std::string_view types, std::string_view type) {
  return std::ranges::count(split(types, ' '), type) > 0;
}

}  // namespace

ModelFamily model_family(std::string_view type) {
  for (const ModelFamily& family : kModelFamilies) {
    if (lists_family(family.types, type)) return family;
  }
  return {.support = FamilySupport::unlisted};
}

bool family_does_not_scale_scores(std::string_view type) {
  return lists_family("diffusion-gemma gemma3n gemma4 gemma4-unified gpt-neo longt5 mt5 t5 umt5",
                      type);
}

bool family_has_alibi(std::string_view type) { return lists_family("bloom mpt", type); }

bool family_has_qk_norm(std::string_view type) {
  return type.starts_with("qwen3") ||
         lists_family(
             "afmoe apertus dots1 exaone4 gemma3 gemma3n gemma4 gemma4-unified "
             "hunyuan-v1-dense hunyuan-v1-moe lfm2 lfm2-moe minimax-m2 minimax-m3 "
             "minimax-m3-vl olmo-hybrid olmo2 olmo3 olmoe sdar sdar-moe step3p7",
             type);
}

int64_t family_norms_per_layer(std::string_view type) {
  return lists_family("afmoe gemma2 gemma3 gemma3n gemma4 gemma4-unified glm4", type) ? 4 : 2;
}

}  // namespace ringbench
