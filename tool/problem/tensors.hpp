// The table of tensors gives the names, role, shape and dtype of every tensor that a case or a file
// can have. To add one, add a value to TensorId and a row to tensors.cpp.
#pragma once

#include <array>
#include <optional>
#include <span>
#include <string_view>
#include <vector>

#include "kernels/tensor.hpp"
#include "tool/problem/case.hpp"

namespace ringbench {

// The outputs of attention are in the order in which they are computed and reported.
enum class TensorId {
  unknown,  // A result file from a later version may name a tensor that this one lacks.

  // Attention.
  q,
  k,
  v,
  dout,
  sinks,
  alibi_slopes,
  out,
  lse,
  dq,
  dk,
  dv,
  dsinks,

  // The paged cache.
  k_cache,
  v_cache,
  block_tables,

  // Users' files may pack several of attention's tensors into one.
  qkv,
  kv,
  dqkv,
  dkv,

  // These say which keys each query sees (docs/check-files.md).
  attn_mask,
  attention_mask,
  topk_indices,
  position_ids,
  segment_ids,
  q_segment_ids,
  kv_segment_ids,
  cu_seqlens,
  cu_seqlens_q,
  cu_seqlens_k,
  cu_seqlens_padded,
  cu_seqlens_q_padded,
  cu_seqlens_k_padded,

  token_index,  // It says which token each row of a rank's file is.

  // These multiply keys and values that are stored in 8 bits.
  k_scale,
  v_scale,

  // The layer, which also has `out` and `dout`.
  x,
  dx,
  norm_gain,
  w_qkv,
  w_out,

  // Inputs that an edited plan adds.
  constant,  // The one value that a planted fault needs.
  arrivals,  // Random numbers that stand in for a rehearsal's transfers.
};

enum class TensorRole {
  input,
  weight,      // An input that is a matrix or a vector of the layer.
  output,      // It is judged against the reference.
  cache,       // It must hold the same bits as the input that it caches.
  page_table,  // It says which pages of a cache hold each sequence.
  packed,      // It holds several other tensors side by side.
  mask,        // It says which keys each query sees.
  offsets,     // It is a mask that says where each document begins.
  index,       // It says where a rank's rows belong.
  scale,       // It multiplies a quantised input.
  internal,    // No user sees it.
};

// The length of one axis, in terms of the case.
enum class Extent {
  one,  // A file leaves such an axis out.
  batch,
  queries,
  keys,
  heads,
  kv_heads,
  head_dim,
  value_dim,
  page_size,
  layer_dim,
  qkv_width,  // The elements of one token's q, k and v, over all heads.
  out_width,  // The elements of one token's attention output, over all heads.
  varies,     // It does not follow from the case alone, such as the number of pages.
};

struct Extents {
  Extent batch = Extent::one;
  Extent rows = Extent::one;
  Extent heads = Extent::one;
  Extent dim = Extent::one;
};

enum class TensorElements { case_dtype, kv_dtype, fp32, integer };

struct TensorTraits {
  TensorId id;
  // Files and results use this name. It also keys an input's random values.
  std::string_view name;
  // Users' files may use these. Empty ones are unused. A gradient also has the names that
  // spellings_of derives.
  std::array<std::string_view, 10> other_names;
  TensorRole role = TensorRole::input;
  std::optional<TensorId> gradient_of;
  std::optional<TensorId> cache_of;
  std::span<const TensorId> packs;  // A packed tensor holds these, in this order.
  Extents extents;
  TensorElements elements = TensorElements::case_dtype;
  std::optional<Layout> fixed_layout;  // If it is unset, the tensor has the case's layout.
  bool read_from_files = true;         // Whether `check` and --inputs look for it.
};

// The rows are in the order of the enum.
std::span<const TensorTraits> tensor_table();

const TensorTraits& traits_of(TensorId tensor);

inline std::string_view name_of(TensorId tensor) { return traits_of(tensor).name; }
std::vector<std::string_view> names_of(std::span<const TensorId> tensors);

// Every name that a file may give the tensor, with its own first. A gradient is named after any
// spelling of its tensor, as in dq, d_q, grad_query and query_states_grad.
std::vector<std::string> spellings_of(TensorId tensor);

// The tensor that has this spelling, else `unknown`. Case is ignored, and '-' and '.' are read as
// '_'. A name that only ends in segment_ids counts as that.
TensorId tensor_named(std::string_view spelling);

// This holds for dout too, although it is an input.
inline bool is_gradient(TensorId tensor) { return traits_of(tensor).gradient_of.has_value(); }
inline bool is_cache(TensorId tensor) { return traits_of(tensor).role == TensorRole::cache; }
inline bool is_mask(TensorId tensor) {
  return traits_of(tensor).role == TensorRole::mask ||
         traits_of(tensor).role == TensorRole::offsets;
}

// Whether it has a row for each query, or for each key.
inline bool is_per_query(TensorId tensor) {
  return traits_of(tensor).extents.rows == Extent::queries;
}
inline bool is_per_key(TensorId tensor) { return traits_of(tensor).extents.rows == Extent::keys; }

// Whether it has one number for each head or KV head, whatever the token.
bool is_per_head(TensorId tensor);

// The cache that holds `tensor` when it is paged, if it can be.
std::optional<TensorId> cache_for(TensorId tensor);

// These are the table's, but in the layer `out` and `dout` are whole tokens, as `x` is.
Extents extents_of(const Case& c, TensorId tensor);

// The shape over all ranks. An extent that varies is 0.
Shape shape_of(const Case& c, TensorId tensor);

// The tensor must hold floating-point numbers.
DType dtype_of(const Case& c, TensorId tensor);

// How many of the tensor's rows in one batch row are not padding.
int64_t real_rows(const Case& c, TensorId tensor, int64_t batch);

}  // namespace ringbench
