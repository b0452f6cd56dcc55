#include "tool/advise/frameworks/rules.hpp"

#include <algorithm>

#include "tool/advise/frameworks/hugging_face.hpp"
#include "tool/base/text.hpp"

namespace ringbench {
namespace {

// Transformers calls one attention function for every layer, and DeepSpeed wraps it. The wrapper
// reads one shape from the config, drops the mask, and passes the other arguments on whole.
Refusal why_deepspeed_cannot_wrap_attention(const AdviceRequest& request) {
  const Model& model = request.model;
  if (Refusal reason = why_runs_are_not_split(model)) return reason;
  if (model.has_sinks) return "does not split attention sinks with Ulysses";
  if (model.linear_layers > 0) return "does not split linear attention with Ulysses";
  if (has_sparse_attention(model)) return "does not split sparse attention with Ulysses";
  if (has_latent_attention(model)) return "does not split latent attention with Ulysses";
  for (const LayerGroup& group : model.groups) {
    if (group.heads != model.heads || group.kv_heads != model.kv_heads ||
        group.head_dim != model.head_dim || group.value_dim != model.head_dim)
      return "needs the same heads and one head dim in every layer for Ulysses";
  }
  // Transformers finds the documents from the positions, and does so only in a batch of one.
  if (!request.documents.empty() && request.options.batch > 1)
    return "needs --batch 1 for packed documents with DeepSpeed's Ulysses";
  return {};
}

}  // namespace

bool has_window(const Model& model) {
  return std::ranges::any_of(model.groups,
                             [](const LayerGroup& g) { return g.window > 0 || g.window_size; });
}

bool has_runs(const Model& model) {
  return std::ranges::any_of(model.groups,
                             [](const LayerGroup& g) { return g.chunk > 0 || g.block_causal > 0; });
}

bool has_latent_attention(const Model& model) {
  return std::ranges::any_of(model.groups, &LayerGroup::has_latent_cache);
}

bool has_compressed_attention(const Model& model) {
  return std::ranges::any_of(model.groups,
                             [](const LayerGroup& group) { return group.compress_ratio > 0; });
}

bool has_sparse_attention(const Model& model) {
  return std::ranges::any_of(model.groups, [](const LayerGroup& g) {
    return g.selected_keys > 0 || g.compress_ratio > 0;
  });
}

bool has_experts(const Model& model) { return model.size && model.size->experts > 0; }

bool has_tied_embedding(const Model& model) {
  return model.size && model.size->vocabulary > 0 && model.size->output == 0;
}

int64_t global_batch(const AdviceRequest& request, const Candidate& candidate) {
  return request.options.batch * candidate.micro_batches * candidate.data_parallel;
}

std::string_view torch_dtype_name(DType dtype) {
  switch (dtype) {
    case DType::bf16:
      return "bfloat16";
    case DType::fp16:
      return "float16";
    case DType::fp32:
      return "float32";
    case DType::fp8:
      return "float8_e4m3fn";
  }
  return {};
}

bool needs_mask_function(const AdviceRequest& request) {
  if (has_runs(request.model)) return true;
  const auto has_unequal_sides = [](const LayerGroup& group) {
    return group.window_size.left != group.window_size.right;
  };
  return request.mask != Mask::causal &&
         std::ranges::any_of(request.model.groups, has_unequal_sides);
}

Refusal why_runs_are_not_split(const Model& model) {
  for (const LayerGroup& group : model.groups) {
    if (group.chunk > 0) return "does not split chunked attention";
    if (group.block_causal > 0) return "does not split block-causal attention";
  }
  return {};
}

Refusal why_trainer_cannot_prefill(const AdviceRequest& request) {
  if (request.phase != ModelPhase::prefill) return {};
  if (request.model.size && request.options.weights != WeightFormat::bf16)
    return "does not prefill with quantised weights; use --weights bf16";
  if (request.options.kv_dtype == DType::fp8)
    return "does not prefill with fp8 keys and values; leave out --kv-dtype";
  if (request.model.groups.front().latent)
    return "computes each head's own keys and values; leave out --latent";
  return {};
}

Refusal why_zigzag_is_uneven(const AdviceRequest& request, const Candidate& candidate) {
  if (candidate.ranks == 1 || request.length % (int64_t{2} * candidate.ranks) == 0) return {};
  return "needs a length that twice the size divides";
}

Refusal why_tensor_size_splits_kv_heads(const AdviceRequest& request, const Candidate& candidate) {
  for (const LayerGroup& group : request.model.groups) {
    // In training, these layers project their shared vector on every GPU.
    if (group.latent_dim > 0 || group.keys_are_values) continue;
    if (group.kv_heads % candidate.tensor_parallel != 0) {
      return text("needs a tensor-parallel size that divides the {}",
                  counted(group.kv_heads, "KV head"));
    }
  }
  return {};
}

Refusal why_ulysses_cannot_split_heads(const AdviceRequest& request, const Candidate& candidate,
                                       int64_t size) {
  if (size == 1) return {};
  const int64_t parts = candidate.tensor_parallel * size;
  for (const LayerGroup& group : request.model.groups) {
    // Latent attention makes a key and a value for each head before the exchange.
    const int64_t kv_heads = group.latent_dim > 0 ? group.heads : group.kv_heads;
    if (group.heads % parts != 0 || kv_heads % parts != 0) {
      return text(
          "needs the Ulysses size times the tensor-parallel size to divide the {} and the {}",
          counted(group.heads, "head"), counted(kv_heads, "KV head"));
    }
  }
  return {};
}

Refusal why_not_deepspeed_ulysses(const AdviceRequest& request, const Candidate& candidate) {
  if (candidate.ranks == 1) return {};
  if (candidate.tensor_parallel > 1) return "cannot combine Ulysses with tensor parallelism";
  if (Refusal reason = why_deepspeed_cannot_wrap_attention(request)) return reason;
  if (Refusal reason = why_ulysses_needs_a_mask(request, candidate)) return reason;
  const Model& model = request.model;
  if (model.heads % candidate.ranks != 0)
    return text("needs a size that divides the {}", counted(model.heads, "head"));
  if (model.kv_heads % candidate.ranks != 0 && candidate.ranks % model.kv_heads != 0)
    return text("needs a divisor or a multiple of the {}", counted(model.kv_heads, "KV head"));
  if (request.length % candidate.ranks != 0) return "needs a length that the size divides";
  return {};
}

}  // namespace ringbench
