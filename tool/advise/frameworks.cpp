#include "tool/advise/frameworks.hpp"

#include <array>

#include "tool/base/text.hpp"
#include "tool/plan/algorithms.hpp"

namespace ringbench {
namespace {

using Reason = std::optional<std::string>;
using Settings = std::vector<std::string>;

// A framework's zigzag gives each rank two chunks, and all the chunks must be of one length.
Reason why_zigzag_is_uneven(const AdviceRequest& /*request*/, const Case& c) {
  if (c.seq_len % (int64_t{2} * c.ranks) == 0) return {};
  return "needs a length that twice the size divides";
}

Reason why_megatron_cannot_split_heads(const Case& c) {
  const int64_t group = ulysses_group(c);
  if (c.heads % group == 0 && c.kv_heads % group == 0) return {};
  return text("needs a2a's size to divide both the {} and the {} of a GPU",
              counted(c.heads, "head"), counted(c.kv_heads, "KV head"));
}

Reason why_not_megatron(const AdviceRequest& request, const Case& c) {
  if (auto reason = why_megatron_cannot_split_heads(c)) return reason;
  return why_zigzag_is_uneven(request, c);
}

Reason why_not_megatron_ring(const AdviceRequest& request, const Case& c) {
  if (auto reason = why_megatron_cannot_split_heads(c)) return reason;
  if (c.window > 0) return "has no sliding window with p2p";
  return why_zigzag_is_uneven(request, c);
}

Settings megatron_settings(const Case& c, std::string_view own_name) {
  Settings lines = {text("--context-parallel-size {}", c.ranks)};
  if (c.ranks == 1) return lines;
  lines.push_back(text("--cp-comm-type {}", own_name));
  if (c.ulysses_size > 0) {
    lines.push_back(text("--hierarchical-context-parallel-sizes {} {}", c.ulysses_size,
                         c.ranks / c.ulysses_size));
  }
  return lines;
}

constexpr std::array kMegatronAlgorithms = {
    OfferedAlgorithm{.name = "zigzag",
                     .own_name = "p2p",
                     .why_unsupported = why_not_megatron_ring,
                     .settings = megatron_settings},
    OfferedAlgorithm{.name = "allgather",
                     .own_name = "all_gather",
                     .why_unsupported = why_not_megatron,
                     .settings = megatron_settings},
    OfferedAlgorithm{.name = "ulysses",
                     .own_name = "a2a",
                     .why_unsupported = why_not_megatron,
                     .settings = megatron_settings},
    OfferedAlgorithm{.name = "hybrid",
                     .own_name = "a2a+p2p",
                     .why_unsupported = why_not_megatron_ring,
                     .settings = megatron_settings},
};

Reason why_not_deepspeed(const AdviceRequest& /*request*/, const Case& c) {
  if (c.heads % c.ranks != 0)
    return text("needs a size that divides the {} of a GPU", counted(c.heads, "head"));
  if (c.kv_heads % c.ranks != 0 && c.ranks % c.kv_heads != 0)
    return text("needs a divisor or a multiple of the {} of a GPU", counted(c.kv_heads, "KV head"));
  if (c.seq_len % c.ranks != 0) return "needs a length that the size divides";
  return {};
}

Settings deepspeed_settings(const Case& c, std::string_view /*own_name*/) {
  return {text("sequence_parallel_size: {}", c.ranks)};
}

constexpr std::array kDeepSpeedAlgorithms = {
    OfferedAlgorithm{
        .name = "ulysses", .why_unsupported = why_not_deepspeed, .settings = deepspeed_settings},
};

Reason why_not_axolotl(const AdviceRequest& /*request*/, const Case& c) {
  if (c.window > 0) return "has no sliding window in its ring";
  return {};
}

Settings axolotl_settings(const Case& c, std::string_view own_name) {
  Settings lines = {text("context_parallel_size: {}", c.ranks)};
  if (c.ranks > 1) lines.push_back(text("ring_attn_func: {}", own_name));
  return lines;
}

constexpr std::array kAxolotlAlgorithms = {
    OfferedAlgorithm{.name = "ring",
                     .own_name = "batch_ring",
                     .why_unsupported = why_not_axolotl,
                     .settings = axolotl_settings},
};

Reason why_not_accelerate_cp(const AdviceRequest& request, const Case& c) {
  if (c.window > 0) return "has no sliding window with cp_size";
  return why_zigzag_is_uneven(request, c);
}

Settings accelerate_cp_settings(const Case& c, std::string_view own_name) {
  Settings lines = {text("--parallelism_config_cp_size {}", c.ranks)};
  if (c.ranks > 1) lines.push_back(text("--parallelism_config_cp_comm_strategy {}", own_name));
  return lines;
}

Settings accelerate_sp_settings(const Case& c, std::string_view /*own_name*/) {
  return {text("--parallelism_config_sp_size {}", c.ranks)};
}

// The settings are flags of `accelerate launch`. What it calls alltoall is a ring, and its Ulysses
// has the limits of DeepSpeed's.
constexpr std::array kAccelerateAlgorithms = {
    OfferedAlgorithm{.name = "zigzag",
                     .own_name = "alltoall",
                     .why_unsupported = why_not_accelerate_cp,
                     .settings = accelerate_cp_settings},
    OfferedAlgorithm{.name = "allgather",
                     .own_name = "allgather",
                     .why_unsupported = why_not_accelerate_cp,
                     .settings = accelerate_cp_settings},
    OfferedAlgorithm{.name = "ulysses",
                     .why_unsupported = why_not_deepspeed,
                     .settings = accelerate_sp_settings},
};

Settings torchtitan_settings(const Case& c, std::string_view /*own_name*/) {
  return {text("parallelism.context_parallel_degree = {}", c.ranks)};
}

constexpr std::array kTorchtitanAlgorithms = {
    OfferedAlgorithm{.name = "allgather",
                     .why_unsupported = why_zigzag_is_uneven,
                     .settings = torchtitan_settings},
};

// With more tensor-parallel GPUs than KV heads, several GPUs would each cache a copy of one head.
// vLLM's decode splits that head's tokens among those GPUs instead, and can use no others.
Reason why_not_vllm_decode(const AdviceRequest& request, const Case& c) {
  const int64_t kv_heads = request.model.latent_dim > 0 ? 1 : request.model.kv_heads;
  const int64_t copies = request.tensor_parallel / kv_heads;
  if (c.ranks > copies) {
    return text("needs a decode size of at most --tensor-parallel {} over the {}",
                request.tensor_parallel, counted(kv_heads, "KV head"));
  }
  if (copies % c.ranks != 0) return "needs a decode size that divides the copies of a KV head";
  return {};
}

Settings vllm_settings(const Case& c, std::string_view own_name) {
  return {text("--{}-size {}", own_name, c.ranks)};
}

constexpr std::array kVllmAlgorithms = {
    OfferedAlgorithm{
        .name = "allgather", .own_name = "prefill-context-parallel", .settings = vllm_settings},
    OfferedAlgorithm{.name = "tree",
                     .own_name = "decode-context-parallel",
                     .why_unsupported = why_not_vllm_decode,
                     .settings = vllm_settings},
};

constexpr std::array kFrameworks = {
    Framework{.name = "Megatron-LM",
              .alias = "megatron",
              .algorithms = kMegatronAlgorithms,
              .tensor_parallel_setting = "--tensor-model-parallel-size "},
    Framework{
        .name = "DeepSpeed", .alias = "deepspeed-ulysses", .algorithms = kDeepSpeedAlgorithms},
    Framework{.name = "Axolotl",
              .algorithms = kAxolotlAlgorithms,
              .tensor_parallel_setting = "tensor_parallel_size: "},
    Framework{.name = "Accelerate",
              .algorithms = kAccelerateAlgorithms,
              .first_setting = "--use_parallelism_config",
              .tensor_parallel_setting = "--parallelism_config_tp_size "},
    Framework{.name = "torchtitan",
              .alias = "torch-titan",
              .algorithms = kTorchtitanAlgorithms,
              .tensor_parallel_setting = "parallelism.tensor_parallel_degree = "},
    Framework{.name = "vLLM",
              .serves = true,
              .decodes_within_tensor_group = true,
              .algorithms = kVllmAlgorithms,
              .tensor_parallel_setting = "--tensor-parallel-size "},
};

const OfferedAlgorithm* find_offered(const Framework& framework, std::string_view algorithm) {
  for (const OfferedAlgorithm& offered : framework.algorithms) {
    if (offered.name == algorithm) return &offered;
  }
  return nullptr;
}

}  // namespace

std::span<const Framework> frameworks() { return kFrameworks; }

bool supports_phase(const Framework& framework, ModelPhase phase) {
  switch (phase) {
    case ModelPhase::train:
      return !framework.serves;
    case ModelPhase::prefill:
      return true;
    case ModelPhase::decode:
      return framework.serves;
  }
  return false;
}

bool offers(const Framework* framework, std::string_view algorithm) {
  return framework == nullptr || find_offered(*framework, algorithm) != nullptr;
}

std::optional<std::string> why_framework_cannot_run(const AdviceRequest& request, const Case& c) {
  if (request.framework == nullptr) return {};
  const Framework& framework = *request.framework;
  const OfferedAlgorithm* offered = find_offered(framework, c.algorithm);
  if (offered == nullptr) return text("{} has no such algorithm", framework.name);
  if (c.ranks == 1) return {};
  if (offered->why_unsupported != nullptr) {
    if (const Reason reason = offered->why_unsupported(request, c))
      return text("{} {}", framework.name, *reason);
  }
  if (ranks_available(request) % c.ranks != 0)
    return text("{} needs a size that divides the GPUs", framework.name);
  return {};
}

std::vector<std::string> framework_settings(const AdviceRequest& request, const Case& c) {
  if (request.framework == nullptr) return {};
  const Framework& framework = *request.framework;
  Settings lines;
  if (!framework.first_setting.empty()) lines.emplace_back(framework.first_setting);
  if (request.tensor_parallel > 1 && !framework.tensor_parallel_setting.empty())
    lines.push_back(text("{}{}", framework.tensor_parallel_setting, request.tensor_parallel));
  const OfferedAlgorithm& offered = *find_offered(framework, c.algorithm);
  for (const std::string& line : offered.settings(c, offered.own_name)) lines.push_back(line);
  return lines;
}

}  // namespace ringbench
