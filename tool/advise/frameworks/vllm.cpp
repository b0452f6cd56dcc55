// This is vLLM's row. tests/peers/frameworks/check_vllm.py holds it to vLLM's own checks.
#include <algorithm>
#include <array>

#include "tool/advise/frameworks/rules.hpp"
#include "tool/advise/frameworks/server_command.hpp"
#include "tool/advise/frameworks/serving_rules.hpp"
#include "tool/advise/job/serving_memory.hpp"
#include "tool/base/text.hpp"

namespace ringbench {
namespace serving {
namespace {

constexpr auto kVllmAlgorithms = std::to_array<std::string_view>({"allgather", "dcp"});
// vLLM refuses these families in fp16, in which they overflow.
constexpr auto kVllmUnstableInFp16 = std::to_array<std::string_view>({"gemma2", "gemma3", "glm4"});
// From this many heads on a GPU, FlashMLA's sparse fp8 path returns no LSE for a prompt's tokens.
constexpr int64_t kVllmSparseFp8Heads = 32;

// See set_dcp_defaults in its config/parallel.py and model_executor/models/config.py.
DcpStyle vllm_dcp_style(const Model& model) {
  if (model.family == "glm-moe-dsa")
    return {.merge = DcpMerge::all_to_all, .gathers_queries = false};
  return {.merge = DcpMerge::reduce_scatter};
}

Refusal why_not_vllm_request(const AdviceRequest& request) {
  if (Refusal reason = why_no_server_runs(request)) return reason;
  const Model& model = request.model;
  if (request.dtype == DType::fp16 && std::ranges::count(kVllmUnstableInFp16, model.family) > 0)
    return text("does not run {} in fp16; use --dtype bf16", model.family);
  if (request.dtype == DType::fp32 &&
      (has_latent_attention(model) || has_sparse_attention(model) || model.linear_layers > 0))
    return "has no latent, sparse or linear attention in fp32; use --dtype bf16";
  const bool needs_fp8_cache =
      has_compressed_attention(model) ||
      (has_sparse_latent_attention(model) && chip_of(request) == Chip::rtx_blackwell);
  if (needs_fp8_cache && request.options.kv_dtype != DType::fp8)
    return "caches this model's sparse attention only in fp8; add --kv-dtype fp8";
  return {};
}

Refusal why_vllm_cannot_split_prefill(const AdviceRequest& request) {
  if (!has_latent_attention(request.model)) return "splits prefill only for latent attention";
  if (request.model.linear_layers > 0) return "does not split the prefill of linear attention";
  return why_runs_are_not_split(request.model);
}

Refusal why_vllm_cannot_split_decode(const AdviceRequest& request, const Candidate& candidate) {
  if (Refusal reason = why_decode_is_not_split(request, candidate)) return reason;
  if (request.dtype == DType::fp32) return "does not split decode in fp32";
  if (!has_sparse_attention(request.model)) return {};
  const Chip chip = chip_of(request);
  if (chip == Chip::rtx_blackwell) return "does not split sparse attention's decode on this chip";
  if (chip != Chip::blackwell && request.options.kv_dtype == DType::fp8 &&
      request.model.heads / candidate.tensor_parallel >= kVllmSparseFp8Heads) {
    return text("splits a sparse fp8 cache only with fewer than {} heads a GPU",
                kVllmSparseFp8Heads);
  }
  return {};
}

Refusal why_not_vllm(const AdviceRequest& request, const Candidate& candidate) {
  if (candidate.ranks > 1) {
    Refusal reason = request.phase == ModelPhase::decode
                         ? why_vllm_cannot_split_decode(request, candidate)
                         : why_vllm_cannot_split_prefill(request);
    if (reason) return reason;
  }
  if (Refusal reason = why_no_server_runs(request, candidate)) return reason;
  if (candidate.pipeline_parallel > 1 && request.model.family == "gemma3n")
    return "has no pipelines for Gemma 3n";
  if (candidate.expert_parallel > 1 &&
      candidate.expert_parallel != gpus_per_stage(request, candidate))
    return "has expert parallelism only over all of a stage's GPUs";
  return {};
}

std::vector<std::string> vllm_parallel_flags(const AdviceRequest& request,
                                             const Candidate& candidate, const Servers& servers) {
  std::vector<std::string> flags = {text("--tensor-parallel-size {}", candidate.tensor_parallel)};
  const bool decodes = request.phase == ModelPhase::decode;
  flags.push_back(
      text("--{}-context-parallel-size {}", decodes ? "decode" : "prefill", candidate.ranks));
  if (candidate.pipeline_parallel > 1)
    flags.push_back(text("--pipeline-parallel-size {}", candidate.pipeline_parallel));
  if (servers.replicas > 1) flags.push_back(text("--data-parallel-size {}", servers.replicas));
  if (candidate.expert_parallel > 1) flags.emplace_back("--enable-expert-parallel");
  if (servers.nodes > 1) {
    flags.push_back(text("--nnodes {}", servers.nodes));
    flags.emplace_back("--master-addr $MASTER_ADDR");
  }
  return flags;
}

void add_vllm_memory_flags(std::vector<std::string>& flags, const AdviceRequest& request) {
  const JobOptions& options = request.options;
  flags.push_back(text("--max-model-len {}", longest_served_length(request, /*spare_tokens=*/1)));
  const job_model::StepLimits limits = job_model::step_limits(request);
  const int64_t sequences = std::max(static_cast<int64_t>(limits.sequences), options.batch);
  flags.push_back(text("--max-num-seqs {}", sequences));
  flags.push_back(text("--max-num-batched-tokens {}",
                       std::max(static_cast<int64_t>(limits.tokens), sequences)));
  flags.push_back(text("--gpu-memory-utilization {:g}", options.memory_utilization));
  flags.push_back(text("--dtype {}", torch_dtype_name(request.dtype)));
  if (options.kv_dtype == DType::fp8) {
    flags.emplace_back("--kv-cache-dtype fp8");
  } else if (request.model.has_fp8_cache) {
    flags.push_back(text("--kv-cache-dtype {}", torch_dtype_name(request.dtype)));
  }
  if (quantizes_on_loading(request)) flags.emplace_back("--quantization fp8");
}

std::vector<SettingsBlock> vllm_settings(const AdviceRequest& request, const Candidate& candidate) {
  // --data-parallel-size would divide the experts among the replicas, which was not costed.
  const Servers servers = servers_for(request, candidate, !has_experts(request.model));
  std::vector<std::string> flags = vllm_parallel_flags(request, candidate, servers);
  add_vllm_memory_flags(flags, request);
  return server_settings(request, {.program = "vllm serve MODEL",
                                   .servers = servers,
                                   .flags = flags,
                                   .flags_of_other_nodes = {"--node-rank $NODE_RANK", "--headless"},
                                   .lifts_length_limit = "VLLM_ALLOW_LONG_MAX_MODEL_LEN"});
}

}  // namespace
}  // namespace serving

// By default vLLM takes all the memory that it finds free. The settings ask for 90%, which leaves
// room for what an estimate misses.
const Framework kVllm = {.name = "vLLM",
                         .version = "0.36.0",
                         .stack = Stack::vllm,
                         .serves = true,
                         .dcp_style = serving::vllm_dcp_style,
                         .algorithms = serving::kVllmAlgorithms,
                         .default_memory_utilization = 0.9,
                         .why_not_request = serving::why_not_vllm_request,
                         .why_not_candidate = serving::why_not_vllm,
                         .settings = serving::vllm_settings,
                         .caveats = serving::server_caveats};

}  // namespace ringbench
