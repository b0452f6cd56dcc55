// This is SGLang's row. tests/peers/frameworks/check_sglang.py holds it to SGLang's own checks. Its
// --tp-size counts all the GPUs of a stage, of which attention takes those that a prefill's split
// leaves.
#include <algorithm>
#include <array>
#include <cmath>

#include "tool/advise/frameworks/rules.hpp"
#include "tool/advise/frameworks/server_command.hpp"
#include "tool/advise/frameworks/serving_rules.hpp"
#include "tool/advise/job/serving_memory.hpp"
#include "tool/base/text.hpp"

namespace ringbench {
namespace serving {
namespace {

constexpr auto kSglangAlgorithms = std::to_array<std::string_view>({"allgather", "dcp"});
// The code of other families, Llama's among them, divides the heads among all of --tp-size. SGLang
// lets those start with a split, and would then mix the tokens of different ranks.
constexpr auto kSglangPrefillFamilies = std::to_array<std::string_view>(
    {"qwen3", "qwen3-moe", "glm4-moe", "gpt-oss", "minimax-m2", "mimo-v2-flash", "deepseek-v3",
     "kimi-k2", "deepseek-v32", "glm-moe-dsa", "deepseek-v4"});
// A family needs code of its own for pipelines. Gemma 3, Llama 4 and Qwen3-Next have none.
constexpr auto kSglangPipelineFamilies = std::to_array<std::string_view>(
    {"llama",       "mistral",     "mixtral",     "qwen2",        "qwen2-moe",   "qwen3",
     "qwen3-moe",   "qwen3-5",     "qwen3-5-moe", "gemma4",       "gpt-oss",     "glm4-moe",
     "glm-moe-dsa", "deepseek-v2", "deepseek-v3", "deepseek-v32", "deepseek-v4", "kimi-k2",
     "minimax-m2",  "minimax-m3",  "nemotron-h",  "nemotron-nas"});
constexpr int64_t kSglangMostSparseRanks = 8;
// SGLang admits this many requests at once, or more, unless it is told otherwise.
constexpr int64_t kSglangDefaultRequests = 2048;

// See its layers/dcp/comm.py. Only latent attention follows --dcp-comm-backend, whose default on
// CUDA is an all-to-all, and the sparse models then default to --dcp-replicate-q-proj.
DcpStyle sglang_dcp_style(const Model& model) {
  if (!has_latent_attention(model)) return {.merge = DcpMerge::all_reduce};
  return {.merge = DcpMerge::all_to_all, .gathers_queries = !has_sparse_attention(model)};
}

Refusal why_not_sglang_request(const AdviceRequest& request) {
  const Model& model = request.model;
  if (request.dtype == DType::fp32) return "has no fp32 kernels for a GPU; use --dtype bf16";
  if (Refusal reason = why_no_server_runs(request)) return reason;
  if (model.family == "falcon") return "has no Falcon; use --framework vllm";
  if (request.dtype != DType::bf16 && has_sparse_latent_attention(model))
    return "has no sparse latent attention in fp16; use --dtype bf16";
  if (model.has_fp8_cache && request.options.kv_dtype == DType::fp16)
    return "has no setting for an fp16 cache if the checkpoint asks for fp8; use --dtype bf16";
  if (request.options.weights == WeightFormat::fp8 && has_experts(model) && lacks_fp8(request))
    return "has no fp8 experts before Ada; use --weights bf16 or int4";
  if (has_compressed_attention(model) && request.options.kv_dtype != DType::fp8)
    return "caches compressed attention only in fp8; add --kv-dtype fp8";
  return {};
}

Refusal why_sglang_cannot_split_latent_prefill(const AdviceRequest& request,
                                               const Candidate& candidate) {
  if (candidate.tensor_parallel > 1)
    return "splits a latent or sparse prefill only with a tensor size of 1";
  if (has_sparse_attention(request.model)) {
    if (candidate.ranks <= std::min(kSglangMostSparseRanks, request.gpus_per_node)) return {};
    return text("splits a sparse prefill only within a node, over at most {} GPUs",
                kSglangMostSparseRanks);
  }
  if (chip_of(request) != Chip::hopper && chip_of(request) != Chip::unknown)
    return "splits a dense latent prefill only on Hopper";
  if (has_experts(request.model) && candidate.expert_parallel != candidate.ranks)
    return "splits a dense latent prefill only with expert parallelism over the same GPUs";
  return {};
}

Refusal why_sglang_cannot_split_prefill(const AdviceRequest& request, const Candidate& candidate) {
  const Model& model = request.model;
  if (Refusal reason = why_runs_are_not_split(model)) return reason;
  if (std::ranges::count(kSglangPrefillFamilies, model.family) == 0)
    return "splits prefill only for some families of --model, such as Qwen3 and DeepSeek";
  if (has_latent_attention(model) || has_sparse_attention(model))
    return why_sglang_cannot_split_latent_prefill(request, candidate);
  const Chip chip = chip_of(request);
  if ((has_window(model) || model.has_sinks) && chip != Chip::hopper && chip != Chip::blackwell)
    return "splits a prefill with a window or sinks only on Hopper and data-centre Blackwell";
  return {};
}

Refusal why_sglang_cannot_split_decode(const AdviceRequest& request, const Candidate& candidate) {
  if (Refusal reason = why_decode_is_not_split(request, candidate)) return reason;
  if (has_sparse_attention(request.model) && chip_of(request) != Chip::blackwell)
    return "splits sparse attention's decode only on data-centre Blackwell";
  if (request.options.kv_dtype == DType::fp8 && lacks_fp8(request))
    return "does not split an fp8 cache before Ada";
  return {};
}

Refusal why_not_sglang(const AdviceRequest& request, const Candidate& candidate) {
  if (candidate.ranks > 1) {
    Refusal reason = request.phase == ModelPhase::decode
                         ? why_sglang_cannot_split_decode(request, candidate)
                         : why_sglang_cannot_split_prefill(request, candidate);
    if (reason) return reason;
  }
  if (Refusal reason = why_no_server_runs(request, candidate)) return reason;
  const std::string& family = request.model.family;
  if (candidate.pipeline_parallel > 1 && !family.empty() &&
      std::ranges::find(kSglangPipelineFamilies, family) == kSglangPipelineFamilies.end())
    return "is not known to have pipelines for this family of models";
  const int64_t stage = gpus_per_stage(request, candidate);
  const int64_t node = request.gpus_per_node;
  if (gpus_per_replica(request, candidate) > node && node % stage != 0 && stage % node != 0)
    return text("needs each stage to divide or to fill nodes of {}", counted(node, "GPU"));
  return {};
}

// Returns the attention backend to ask for, or nothing if SGLang's own choice runs the job.
std::string_view sglang_backend(const AdviceRequest& request, const Candidate& candidate) {
  const Chip chip = chip_of(request);
  // On FlashAttention-3, Gemma 3's sliding layers would cache the whole sequence.
  if (request.model.family == "gemma3" && chip == Chip::hopper) return "flashinfer";
  if (request.phase != ModelPhase::decode || candidate.ranks == 1) return {};
  // Only Triton's kernels merge the parts of a cache that is not latent. The others would attend to
  // one part alone.
  if (!has_latent_attention(request.model)) return "triton";
  if (chip == Chip::hopper || chip == Chip::blackwell) return {};
  return "flashinfer";
}

std::vector<std::string> sglang_parallel_flags(const AdviceRequest& request,
                                               const Candidate& candidate, const Servers& servers) {
  std::vector<std::string> flags = {text("--tp-size {}", gpus_per_stage(request, candidate))};
  if (request.phase == ModelPhase::decode) {
    flags.push_back(text("--dcp-size {}", candidate.ranks));
  } else if (candidate.ranks > 1) {
    flags.push_back(text("--attn-cp-size {}", candidate.ranks));
    flags.emplace_back("--enable-prefill-cp");
    flags.push_back(
        text("--cp-strategy {}", has_sparse_attention(request.model) ? "interleave" : "zigzag"));
  }
  if (candidate.pipeline_parallel > 1)
    flags.push_back(text("--pp-size {}", candidate.pipeline_parallel));
  if (servers.replicas > 1) flags.push_back(text("--dp-size {}", servers.replicas));
  if (candidate.expert_parallel > 1)
    flags.push_back(text("--ep-size {}", candidate.expert_parallel));
  if (servers.nodes > 1) {
    flags.push_back(text("--nnodes {}", servers.nodes));
    flags.emplace_back("--dist-init-addr $MASTER_ADDR:29500");
  }
  return flags;
}

// Returns the share of a GPU for the weights and the cache's pool, which SGLang allocates when it
// starts. It is what the other items leave of the limit, and is absent if they were not counted.
std::optional<double> sglang_static_share(const AdviceRequest& request,
                                          const Candidate& candidate) {
  if (!candidate.job_memory || request.reserved_bytes || request.memory_bytes == 0) return {};
  const JobMemory& memory = *candidate.job_memory;
  const double others = memory.total() - memory[MemoryItem::weights] - memory[MemoryItem::kv_cache];
  return (request.memory_limit() - others) / request.memory_bytes;
}

void add_sglang_memory_flags(std::vector<std::string>& flags, const AdviceRequest& request,
                             const Candidate& candidate) {
  const JobOptions& options = request.options;
  const Model& model = request.model;
  flags.push_back(text("--context-length {}", longest_served_length(request, /*spare_tokens=*/6)));
  if (options.batch > kSglangDefaultRequests)
    flags.push_back(text("--max-running-requests {}", options.batch));
  const auto chunk = static_cast<int64_t>(job_model::step_limits(request).tokens);
  flags.push_back(text("--chunked-prefill-size {}", chunk));
  if (const auto share = sglang_static_share(request, candidate))
    flags.push_back(text("--mem-fraction-static {:.3f}", *share));
  // Local layers have a pool of their own, by default of 80% as many tokens as the others'.
  const int64_t local_keys = std::max(model.window, model.chunk);
  if (local_keys > 0 && (model.full_layers() > 0 || has_compressed_attention(model))) {
    const double kept = local_keys + static_cast<double>(chunk) / options.batch;
    const double ratio = std::min(kept / request.length, 1.0);
    flags.push_back(text("--swa-full-tokens-ratio {:g}", std::ceil(ratio * 1e4) / 1e4));
  }
  flags.push_back(text("--dtype {}", torch_dtype_name(request.dtype)));
  if (options.kv_dtype == DType::fp8) {
    flags.emplace_back("--kv-cache-dtype fp8_e4m3");
  } else if (has_sparse_latent_attention(model) || model.has_fp8_cache) {
    // It would choose fp8 for the checkpoint, or for sparse attention on Blackwell.
    flags.emplace_back("--kv-cache-dtype bfloat16");
  }
  if (quantizes_on_loading(request)) flags.emplace_back("--quantization fp8");
}

std::vector<SettingsBlock> sglang_settings(const AdviceRequest& request,
                                           const Candidate& candidate) {
  // SGLang refuses --dp-size beside the split of a latent or sparse prefill.
  const bool splits_latent_prefill =
      request.phase == ModelPhase::prefill && candidate.ranks > 1 &&
      (has_latent_attention(request.model) || has_sparse_attention(request.model));
  const Servers servers = servers_for(request, candidate, !splits_latent_prefill);
  std::vector<std::string> flags = sglang_parallel_flags(request, candidate, servers);
  add_sglang_memory_flags(flags, request, candidate);
  if (const std::string_view backend = sglang_backend(request, candidate); !backend.empty())
    flags.push_back(text("--attention-backend {}", backend));
  return server_settings(request,
                         {.program = "sglang serve --model-path MODEL",
                          .servers = servers,
                          .flags = flags,
                          .flags_of_other_nodes = {"--node-rank $NODE_RANK"},
                          .lifts_length_limit = "SGLANG_ALLOW_OVERWRITE_LONGER_CONTEXT_LEN"});
}

}  // namespace
}  // namespace serving

// SGLang has no limit on the whole job. With 90%, --mem-fraction-static comes near its own default.
const Framework kSglang = {.name = "SGLang",
                           .version = "1.0.1",
                           .stack = Stack::sglang,
                           .serves = true,
                           .dcp_style = serving::sglang_dcp_style,
                           .algorithms = serving::kSglangAlgorithms,
                           .default_memory_utilization = 0.9,
                           .why_not_request = serving::why_not_sglang_request,
                           .why_not_candidate = serving::why_not_sglang,
                           .settings = serving::sglang_settings,
                           .caveats = serving::server_caveats};

}  // namespace ringbench
