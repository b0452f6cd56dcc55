#include "tool/advise/frameworks.hpp"

#include <algorithm>
#include <array>

#include "tool/advise/step_time.hpp"
#include "tool/base/text.hpp"

namespace ringbench {
namespace {

using Objection = Framework::Objection;
using Lines = std::vector<std::string>;

Objection unless_zigzag_divides(const Case& c) {
  if (c.seq_len % (int64_t{2} * c.ranks) == 0) return {};
  return "needs a length that twice the size divides";
}

// With a setting for tensor parallelism in front, where there is any.
Lines beside_tensor_parallel(const AdviceRequest& q, std::string_view key, Lines lines) {
  if (q.tensor_parallel > 1) lines.insert(lines.begin(), text("{}{}", key, q.tensor_parallel));
  return lines;
}

Objection megatron_objection(const AdviceRequest& /*request*/, const Case& c) {
  const int64_t group = ulysses_group(c);
  if (c.heads % group != 0 || c.kv_heads % group != 0) {
    return text("needs a2a's size to divide both the {} and the {} of a GPU",
                counted(c.heads, "head"), counted(c.kv_heads, "KV head"));
  }
  if (c.window > 0 && (c.algorithm == "zigzag" || c.algorithm == "hybrid"))
    return "has no sliding window with p2p";
  return unless_zigzag_divides(c);
}

Lines megatron_settings(const AdviceRequest& q, const Case& c) {
  Lines lines = {text("--context-parallel-size {}", c.ranks)};
  if (c.ranks > 1) {
    lines.push_back(text("--cp-comm-type {}", c.algorithm == "zigzag"    ? "p2p"
                                              : c.algorithm == "ulysses" ? "a2a"
                                              : c.algorithm == "hybrid"  ? "a2a+p2p"
                                                                         : "all_gather"));
  }
  if (c.ranks > 1 && c.algorithm == "hybrid") {
    lines.push_back(text("--hierarchical-context-parallel-sizes {} {}", c.ulysses_size,
                         c.ranks / c.ulysses_size));
  }
  return beside_tensor_parallel(q, "--tensor-model-parallel-size ", lines);
}

Objection deepspeed_objection(const AdviceRequest& /*request*/, const Case& c) {
  if (c.heads % c.ranks != 0)
    return text("needs a size that divides the {} of a GPU", counted(c.heads, "head"));
  if (c.kv_heads % c.ranks != 0 && c.ranks % c.kv_heads != 0)
    return text("needs a divisor or a multiple of the {} of a GPU", counted(c.kv_heads, "KV head"));
  if (c.seq_len % c.ranks != 0) return "needs a length that the size divides";
  return {};
}

Lines deepspeed_settings(const AdviceRequest& /*request*/, const Case& c) {
  return {text("sequence_parallel_size: {}", c.ranks)};
}

Objection axolotl_objection(const AdviceRequest& /*request*/, const Case& c) {
  return c.window > 0 ? Objection("has no sliding window in its ring") : std::nullopt;
}

Lines axolotl_settings(const AdviceRequest& q, const Case& c) {
  Lines lines = {text("context_parallel_size: {}", c.ranks)};
  if (c.ranks > 1) lines.emplace_back("ring_attn_func: batch_ring");
  return beside_tensor_parallel(q, "tensor_parallel_size: ", lines);
}

Objection accelerate_objection(const AdviceRequest& q, const Case& c) {
  if (c.algorithm == "ulysses") return deepspeed_objection(q, c);
  if (c.window > 0) return "has no sliding window with cp_size";
  return unless_zigzag_divides(c);
}

// As `accelerate launch` takes them. Its alltoall is a ring.
Lines accelerate_settings(const AdviceRequest& q, const Case& c) {
  const bool ulysses = c.algorithm == "ulysses";
  Lines lines = {text("--parallelism_config_{}_size {}", ulysses ? "sp" : "cp", c.ranks)};
  if (c.ranks > 1 && !ulysses) {
    lines.push_back(text("--parallelism_config_cp_comm_strategy {}",
                         c.algorithm == "zigzag" ? "alltoall" : "allgather"));
  }
  lines = beside_tensor_parallel(q, "--parallelism_config_tp_size ", lines);
  lines.insert(lines.begin(), "--use_parallelism_config");
  return lines;
}

Objection torchtitan_objection(const AdviceRequest& /*request*/, const Case& c) {
  return unless_zigzag_divides(c);
}

Lines torchtitan_settings(const AdviceRequest& q, const Case& c) {
  return beside_tensor_parallel(q, "parallelism.tensor_parallel_degree = ",
                                {text("parallelism.context_parallel_degree = {}", c.ranks)});
}

// Its decode shares out the copies of a KV head that tensor parallelism would otherwise keep.
Objection vllm_objection(const AdviceRequest& q, const Case& c) {
  if (q.phase != ModelPhase::decode) return {};
  const int64_t kv_heads = q.model.latent_dim > 0 ? 1 : q.model.kv_heads;
  if (c.ranks > q.tensor_parallel / kv_heads) {
    return text("needs a decode size of at most --tensor-parallel {} over the {}",
                q.tensor_parallel, counted(kv_heads, "KV head"));
  }
  if (q.tensor_parallel / kv_heads % c.ranks != 0)
    return "needs a decode size that divides the copies of a KV head";
  return {};
}

Lines vllm_settings(const AdviceRequest& q, const Case& c) {
  const char* phase = q.phase == ModelPhase::decode ? "decode" : "prefill";
  return beside_tensor_parallel(q, "--tensor-parallel-size ",
                                {text("--{}-context-parallel-size {}", phase, c.ranks)});
}

}  // namespace

std::span<const Framework> frameworks() {
  constexpr bool kTrains = false;
  constexpr bool kServes = true;
  static constexpr std::array kTable = {
      Framework{"Megatron-LM", "megatron", kTrains, "zigzag,allgather,ulysses,hybrid",
                megatron_objection, megatron_settings},
      Framework{"DeepSpeed", "deepspeed-ulysses", kTrains, "ulysses", deepspeed_objection,
                deepspeed_settings},
      Framework{"Axolotl", "", kTrains, "ring", axolotl_objection, axolotl_settings},
      Framework{"Accelerate", "", kTrains, "zigzag,allgather,ulysses", accelerate_objection,
                accelerate_settings},
      Framework{"torchtitan", "torch-titan", kTrains, "allgather", torchtitan_objection,
                torchtitan_settings},
      Framework{"vLLM", "", kServes, "allgather,tree", vllm_objection, vllm_settings, true},
  };
  return kTable;
}

bool offers(const Framework* framework, std::string_view algorithm) {
  return framework == nullptr ||
         std::ranges::count(split(framework->algorithms, ','), algorithm) > 0;
}

Objection objection_to(const AdviceRequest& request, const Case& c) {
  const Framework* framework = request.framework;
  if (framework == nullptr) return {};
  if (!offers(framework, c.algorithm)) return text("{} has no such algorithm", framework->name);
  if (c.ranks == 1) return {};
  Objection objection = framework->objection(request, c);
  if (!objection && ranks_available(request) % c.ranks != 0)
    objection = "needs a size that divides the GPUs";
  if (objection) objection = text("{} {}", framework->name, *objection);
  return objection;
}

}  // namespace ringbench
