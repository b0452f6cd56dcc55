// These are the facts and the limits that the rows of several frameworks share.
#pragma once

#include "tool/advise/frameworks/frameworks.hpp"

namespace ringbench {

// Each of these is true if any of the model's layers has the feature.
bool has_window(const Model& model);
bool has_runs(const Model& model);  // It has chunks, or is causal by blocks.
bool has_latent_attention(const Model& model);
// Returns true if any layer keeps one entry for several tokens, as in DeepSeek-V4.
bool has_compressed_attention(const Model& model);
bool has_sparse_attention(const Model& model);  // It compresses its keys, or selects among them.
bool has_experts(const Model& model);

// Returns true if the output layer is known to share the embedding's weights.
bool has_tied_embedding(const Model& model);

// Returns how many sequences a training step has, over all the replicas.
int64_t global_batch(const AdviceRequest& request, const Candidate& candidate);

// Returns the name of PyTorch's dtype, as in "bfloat16".
std::string_view torch_dtype_name(DType dtype);

// Transformers tells FlashAttention only of a causal edge, documents and a window with equal sides.
// This returns true if the request's mask has more.
bool needs_mask_function(const AdviceRequest& request);

// This is for context parallelism that knows neither chunks nor blocks.
Refusal why_runs_are_not_split(const Model& model);

// A trainer that runs the forward pass alone holds its weights, keys and values as in training.
Refusal why_trainer_cannot_prefill(const AdviceRequest& request);

// A framework's zigzag gives each rank two chunks, and all the chunks must be of one length.
Refusal why_zigzag_is_uneven(const AdviceRequest& request, const Candidate& candidate);

// This is for a framework whose tensor parallelism never copies a KV head.
Refusal why_tensor_size_splits_kv_heads(const AdviceRequest& request, const Candidate& candidate);

// This is for a Ulysses that never copies a KV head, in groups of `size` ranks.
Refusal why_ulysses_cannot_split_heads(const AdviceRequest& request, const Candidate& candidate,
                                       int64_t size);

// These are the limits of DeepSpeed's Ulysses for Transformers models, which Accelerate uses too.
Refusal why_not_deepspeed_ulysses(const AdviceRequest& request, const Candidate& candidate);

}  // namespace ringbench
