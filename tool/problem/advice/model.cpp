#include "tool/problem/advice/model.hpp"

#include <algorithm>

namespace ringbench {
namespace {

// DeepSeek's sparse attention has fp8 formats of its own, which vLLM calls fp8_ds_mla. They keep
// the rotary part in bf16. A latent vector or an indexer's key has one fp32 scale for each 128
// values.
int64_t scaled_fp8_bytes(int64_t values) { return values + 4 * ((values + 127) / 128); }

// Where one vector is both key and value, 64 of its values are rotary, and its scales take 8 bytes.
constexpr int64_t kSharedVectorExtraBytes = 64 + 8;

bool has_scaled_fp8_cache(const LayerGroup& group, DType format) {
  if (format != DType::fp8) return false;
  return group.keys_are_values || (group.latent_dim > 0 && group.selected_keys > 0);
}

int64_t cache_entry_bytes(const LayerGroup& group, int64_t tensor_parallel, DType format) {
  const int64_t kv_heads = std::max<int64_t>(group.kv_heads / tensor_parallel, 1);
  if (has_scaled_fp8_cache(group, format)) {
    if (group.latent_dim > 0) return scaled_fp8_bytes(group.latent_dim) + 2 * group.rotary_dim;
    return kv_heads * (group.head_dim + kSharedVectorExtraBytes);
  }
  int64_t values = kv_heads * (group.head_dim + group.value_dim);
  if (group.keys_are_values || group.latent) values = kv_heads * group.head_dim;
  if (group.latent_dim > 0) values = group.latent_dim + group.rotary_dim;
  return values * size_of(format);
}

int64_t index_key_bytes(const LayerGroup& group, DType format) {
  if (has_scaled_fp8_cache(group, format)) return scaled_fp8_bytes(group.index_dim);
  return group.index_dim * size_of(format);
}

}  // namespace

int64_t LayerGroup::local_keys(int64_t length) const {
  if (window > 0) length = std::min(length, window);
  if (chunk > 0) length = std::min(length, chunk);
  return length;
}

double cached_bytes(const LayerGroup& group, int64_t length, int64_t tensor_parallel,
                    DType format) {
  if (group.shares_cache) return 0;
  int64_t entries = group.local_keys(length);
  int64_t indexed = length;
  if (group.compress_ratio > 0) {
    indexed = length / group.compress_ratio;
    entries += indexed;
  }
  return static_cast<double>(entries) *
             static_cast<double>(cache_entry_bytes(group, tensor_parallel, format)) +
         static_cast<double>(indexed) * static_cast<double>(index_key_bytes(group, format));
}

double kv_cache_bytes(const Model& model, int64_t length, DType format) {
  if (!model.causal) return 0;
  double bytes = 0;
  for (const LayerGroup& group : model.groups)
    bytes += static_cast<double>(group.count) * cached_bytes(group, length, 1, format);
  return bytes;
}

}  // namespace ringbench
