#include "tool/problem/tensors.hpp"

#include <algorithm>
#include <map>

#include "tool/base/text.hpp"
#include "tool/problem/fail.hpp"

namespace ringbench {
namespace {

constexpr Extents kLikeQ{Extent::batch, Extent::queries, Extent::heads, Extent::head_dim};
constexpr Extents kLikeK{Extent::batch, Extent::keys, Extent::kv_heads, Extent::head_dim};
constexpr Extents kLikeV{Extent::batch, Extent::keys, Extent::kv_heads, Extent::value_dim};
constexpr Extents kLikeOut{Extent::batch, Extent::queries, Extent::heads, Extent::value_dim};
constexpr Extents kLikeX{Extent::batch, Extent::queries, Extent::one, Extent::layer_dim};

constexpr std::array kInQkv = {TensorId::q, TensorId::k, TensorId::v};
constexpr std::array kInKv = {TensorId::k, TensorId::v};
constexpr std::array kInDqkv = {TensorId::dq, TensorId::dk, TensorId::dv};
constexpr std::array kInDkv = {TensorId::dk, TensorId::dv};

constexpr std::array kTensorTable = {
    TensorTraits{.id = TensorId::unknown,
                 .name = "unknown",
                 .role = TensorRole::internal,
                 .read_from_files = false},

    TensorTraits{.id = TensorId::q,
                 .name = "q",
                 .other_names = {"query", "queries", "query_states", "query_layer", "xq"},
                 .extents = kLikeQ},
    TensorTraits{.id = TensorId::k,
                 .name = "k",
                 .other_names = {"key", "keys", "key_states", "key_layer", "xk"},
                 .extents = kLikeK,
                 .elements = TensorElements::kv_dtype},
    TensorTraits{.id = TensorId::v,
                 .name = "v",
                 .other_names = {"value", "values", "value_states", "value_layer", "xv"},
                 .extents = kLikeV,
                 .elements = TensorElements::kv_dtype},
    TensorTraits{
        .id = TensorId::dout, .name = "dout", .gradient_of = TensorId::out, .extents = kLikeOut},
    TensorTraits{.id = TensorId::sinks,
                 .name = "sinks",
                 .other_names = {"sink", "attention_sinks", "attn_sink", "learnable_sink", "s_aux",
                                 "softmax_offset"},
                 .extents = {.heads = Extent::heads},
                 .elements = TensorElements::fp32},
    TensorTraits{.id = TensorId::alibi_slopes,
                 .name = "alibi_slopes",
                 .extents = {.batch = Extent::batch, .heads = Extent::heads},
                 .elements = TensorElements::fp32},
    TensorTraits{.id = TensorId::out,
                 .name = "out",
                 .other_names = {"output", "o", "outputs", "attn_output", "attn_out",
                                 "attention_output", "context", "context_layer", "core_attn_out"},
                 .role = TensorRole::output,
                 .extents = kLikeOut},
    TensorTraits{.id = TensorId::lse,
                 .name = "lse",
                 .other_names = {"softmax_lse", "logsumexp", "log_sumexp", "log_sum_exp"},
                 .role = TensorRole::output,
                 .extents = {Extent::batch, Extent::queries, Extent::heads, Extent::one},
                 .elements = TensorElements::fp32,
                 .fixed_layout = Layout::bhsd},
    TensorTraits{.id = TensorId::dq,
                 .name = "dq",
                 .role = TensorRole::output,
                 .gradient_of = TensorId::q,
                 .extents = kLikeQ},
    TensorTraits{.id = TensorId::dk,
                 .name = "dk",
                 .role = TensorRole::output,
                 .gradient_of = TensorId::k,
                 .extents = kLikeK},
    TensorTraits{.id = TensorId::dv,
                 .name = "dv",
                 .role = TensorRole::output,
                 .gradient_of = TensorId::v,
                 .extents = kLikeV},
    TensorTraits{.id = TensorId::dsinks,
                 .name = "dsinks",
                 .role = TensorRole::output,
                 .gradient_of = TensorId::sinks,
                 .extents = {.heads = Extent::heads},
                 .elements = TensorElements::fp32},

    // A cache's first axis is its pages.
    TensorTraits{.id = TensorId::k_cache,
                 .name = "k_cache",
                 .other_names = {"key_cache"},
                 .role = TensorRole::cache,
                 .cache_of = TensorId::k,
                 .extents = {Extent::varies, Extent::page_size, Extent::kv_heads, Extent::head_dim},
                 .elements = TensorElements::kv_dtype,
                 .fixed_layout = Layout::bshd},
    TensorTraits{
        .id = TensorId::v_cache,
        .name = "v_cache",
        .other_names = {"value_cache"},
        .role = TensorRole::cache,
        .cache_of = TensorId::v,
        .extents = {Extent::varies, Extent::page_size, Extent::kv_heads, Extent::value_dim},
        .elements = TensorElements::kv_dtype,
        .fixed_layout = Layout::bshd},
    TensorTraits{.id = TensorId::block_tables,  // [sequences, pages a sequence]
                 .name = "block_tables",
                 .other_names = {"block_table", "page_table"},
                 .role = TensorRole::page_table,
                 .extents = {.batch = Extent::varies, .rows = Extent::varies},
                 .elements = TensorElements::integer},

    TensorTraits{.id = TensorId::qkv, .name = "qkv", .role = TensorRole::packed, .packs = kInQkv},
    TensorTraits{.id = TensorId::kv, .name = "kv", .role = TensorRole::packed, .packs = kInKv},
    TensorTraits{.id = TensorId::dqkv,
                 .name = "dqkv",
                 .role = TensorRole::packed,
                 .gradient_of = TensorId::qkv,
                 .packs = kInDqkv},
    TensorTraits{.id = TensorId::dkv,
                 .name = "dkv",
                 .role = TensorRole::packed,
                 .gradient_of = TensorId::kv,
                 .packs = kInDkv},

    // No case has these, so their readers in tool/check/reading/ know their shapes and types.
    TensorTraits{.id = TensorId::attn_mask,
                 .name = "attn_mask",
                 .other_names = {"attn_bias"},
                 .role = TensorRole::mask},
    TensorTraits{
        .id = TensorId::attention_mask, .name = "attention_mask", .role = TensorRole::mask},
    TensorTraits{.id = TensorId::topk_indices, .name = "topk_indices", .role = TensorRole::mask},
    TensorTraits{.id = TensorId::position_ids, .name = "position_ids", .role = TensorRole::mask},
    TensorTraits{.id = TensorId::segment_ids, .name = "segment_ids", .role = TensorRole::mask},
    TensorTraits{.id = TensorId::q_segment_ids,
                 .name = "q_segment_ids",
                 .other_names = {"query_segment_ids", "segment_ids_q"},
                 .role = TensorRole::mask},
    TensorTraits{
        .id = TensorId::kv_segment_ids,
        .name = "kv_segment_ids",
        .other_names = {"k_segment_ids", "key_segment_ids", "segment_ids_kv", "segment_ids_k"},
        .role = TensorRole::mask},
    TensorTraits{.id = TensorId::cu_seqlens,
                 .name = "cu_seqlens",
                 .other_names = {"cu_seq_lens"},
                 .role = TensorRole::offsets},
    TensorTraits{.id = TensorId::cu_seqlens_q,
                 .name = "cu_seqlens_q",
                 .other_names = {"cu_seq_lens_q", "cu_seq_q"},
                 .role = TensorRole::offsets},
    TensorTraits{.id = TensorId::cu_seqlens_k,
                 .name = "cu_seqlens_k",
                 .other_names = {"cu_seqlens_kv", "cu_seq_lens_k", "cu_seq_k"},
                 .role = TensorRole::offsets},
    TensorTraits{.id = TensorId::cu_seqlens_padded,
                 .name = "cu_seqlens_padded",
                 .role = TensorRole::offsets},
    TensorTraits{.id = TensorId::cu_seqlens_q_padded,
                 .name = "cu_seqlens_q_padded",
                 .role = TensorRole::offsets},
    TensorTraits{.id = TensorId::cu_seqlens_k_padded,
                 .name = "cu_seqlens_k_padded",
                 .other_names = {"cu_seqlens_kv_padded"},
                 .role = TensorRole::offsets},
    TensorTraits{.id = TensorId::token_index, .name = "token_index", .role = TensorRole::index},
    TensorTraits{.id = TensorId::k_scale,
                 .name = "k_scale",
                 .other_names = {"k_descale"},
                 .role = TensorRole::scale,
                 .extents = {.heads = Extent::kv_heads},
                 .elements = TensorElements::fp32},
    TensorTraits{.id = TensorId::v_scale,
                 .name = "v_scale",
                 .other_names = {"v_descale"},
                 .role = TensorRole::scale,
                 .extents = {.heads = Extent::kv_heads},
                 .elements = TensorElements::fp32},

    TensorTraits{.id = TensorId::x, .name = "x", .extents = kLikeX, .read_from_files = false},
    // Every token of the layer is both a query and a key. A row of dx counts as a key's, because it
    // sums over all the queries that see it, as a row of dk does.
    TensorTraits{.id = TensorId::dx,
                 .name = "dx",
                 .role = TensorRole::output,
                 .gradient_of = TensorId::x,
                 .extents = {Extent::batch, Extent::keys, Extent::one, Extent::layer_dim},
                 .read_from_files = false},
    TensorTraits{.id = TensorId::norm_gain,
                 .name = "norm_gain",
                 .role = TensorRole::weight,
                 .extents = {.dim = Extent::layer_dim},
                 .read_from_files = false},
    TensorTraits{.id = TensorId::w_qkv,
                 .name = "w_qkv",
                 .role = TensorRole::weight,
                 .extents = {.rows = Extent::qkv_width, .dim = Extent::layer_dim},
                 .read_from_files = false},
    TensorTraits{.id = TensorId::w_out,
                 .name = "w_out",
                 .role = TensorRole::weight,
                 .extents = {.rows = Extent::layer_dim, .dim = Extent::out_width},
                 .read_from_files = false},

    TensorTraits{.id = TensorId::constant,
                 .name = "constant",
                 .role = TensorRole::internal,
                 .elements = TensorElements::fp32,
                 .read_from_files = false},
    TensorTraits{.id = TensorId::arrivals,
                 .name = "arrivals",
                 .role = TensorRole::internal,
                 .extents = {.rows = Extent::varies, .dim = Extent::varies},
                 .elements = TensorElements::fp32,
                 .read_from_files = false},
};

constexpr bool tensors_are_in_enum_order() {
  for (size_t i = 0; i < kTensorTable.size(); ++i) {
    if (static_cast<size_t>(kTensorTable[i].id) != i) return false;
  }
  return true;
}
static_assert(tensors_are_in_enum_order());

int64_t length_of(const Case& c, Extent extent) {
  switch (extent) {
    case Extent::one:
      return 1;
    case Extent::batch:
      return c.batch;
    case Extent::queries:
      return c.query_len;
    case Extent::keys:
      return c.seq_len;
    case Extent::heads:
      return c.heads;
    case Extent::kv_heads:
      return c.kv_heads;
    case Extent::head_dim:
      return c.head_dim;
    case Extent::value_dim:
      return c.value_dim;
    case Extent::page_size:
      return c.page_size;
    case Extent::layer_dim:
      return c.layer.dim;
    case Extent::qkv_width:
      return (c.heads + c.kv_heads) * c.head_dim + c.kv_heads * c.value_dim;
    case Extent::out_width:
      return c.heads * c.value_dim;
    case Extent::varies:
      break;
  }
  return 0;
}

std::map<std::string, TensorId> tensors_by_spelling() {
  std::map<std::string, TensorId> tensors;
  for (const TensorTraits& row : kTensorTable) {
    for (const std::string& spelling : spellings_of(row.id)) tensors.emplace(spelling, row.id);
  }
  return tensors;
}

}  // namespace

std::span<const TensorTraits> tensor_table() { return kTensorTable; }

const TensorTraits& traits_of(TensorId tensor) {
  return kTensorTable.at(static_cast<size_t>(tensor));
}

std::vector<std::string_view> names_of(std::span<const TensorId> tensors) {
  std::vector<std::string_view> names;
  for (const TensorId tensor : tensors) names.push_back(name_of(tensor));
  return names;
}

std::vector<std::string> spellings_of(TensorId tensor) {
  const TensorTraits& row = traits_of(tensor);
  std::vector<std::string> spellings = {std::string(row.name)};
  for (const std::string_view other : row.other_names) {
    if (!other.empty()) spellings.emplace_back(other);
  }
  if (!row.gradient_of) return spellings;
  for (const std::string& base : spellings_of(*row.gradient_of)) {
    for (const char* prefix : {"d", "d_", "grad_"}) spellings.push_back(prefix + base);
    for (const char* suffix : {"_grad", "_gradient"}) spellings.push_back(base + suffix);
  }
  return spellings;
}

TensorId tensor_named(std::string_view spelling) {
  static const std::map<std::string, TensorId> tensors = tensors_by_spelling();
  std::string name = canonical(spelling);
  for (char& letter : name) {
    if (letter == '-' || letter == '.') letter = '_';
  }
  if (const auto found = tensors.find(name); found != tensors.end()) return found->second;
  if (name.ends_with(name_of(TensorId::segment_ids))) return TensorId::segment_ids;
  return TensorId::unknown;
}

bool is_per_head(TensorId tensor) {
  const Extents& extents = traits_of(tensor).extents;
  return extents.heads != Extent::one && extents.rows == Extent::one;
}

std::optional<TensorId> cache_for(TensorId tensor) {
  for (const TensorTraits& row : kTensorTable) {
    if (row.cache_of == tensor) return row.id;
  }
  return {};
}

Extents extents_of(const Case& c, TensorId tensor) {
  if (c.layer && (tensor == TensorId::out || tensor == TensorId::dout)) return kLikeX;
  return traits_of(tensor).extents;
}

Shape shape_of(const Case& c, TensorId tensor) {
  const Extents extents = extents_of(c, tensor);
  return {.batch = length_of(c, extents.batch),
          .rows = length_of(c, extents.rows),
          .heads = length_of(c, extents.heads),
          .dim = length_of(c, extents.dim)};
}

DType dtype_of(const Case& c, TensorId tensor) {
  switch (traits_of(tensor).elements) {
    case TensorElements::case_dtype:
      return c.dtype;
    case TensorElements::kv_dtype:
      return c.dtype_of_kv();
    case TensorElements::fp32:
      return DType::fp32;
    case TensorElements::integer:
      break;
  }
  fail("{} holds integers", name_of(tensor));
}

int64_t real_rows(const Case& c, TensorId tensor, int64_t batch) {
  const Extent rows = traits_of(tensor).extents.rows;
  if (rows == Extent::keys) return c.real_keys(batch);
  if (rows == Extent::queries) return c.real_queries(batch);
  return length_of(c, rows);
}

}  // namespace ringbench
