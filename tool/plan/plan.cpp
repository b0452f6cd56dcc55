#include "tool/plan/plan.hpp"

#include <array>

namespace ringbench {
namespace {

// Q, K and V, or their gradients. `names` are those of q, k, v, kv and qkv.
std::pair<View, KeyValues> lay_out(const Case& c, const std::array<std::string_view, 5>& names,
                                   const Shape& out, int64_t keys) {
  const Shape q{c.batch, out.rows, out.heads, c.head_dim};
  const Shape k{c.batch, keys, c.kv_heads, c.head_dim};
  const Shape v{c.batch, keys, c.kv_heads, c.value_dim};
  const View q_alone = dense_view({names[0]}, c.dtype, q, c.layout);
  const View k_alone = dense_view({names[1]}, c.dtype_of_kv(), k, c.layout);
  if (c.latent) return {q_alone, KeyValues::in_keys(k_alone, c.value_dim)};
  if (c.packing == Packing::separate)
    return {q_alone, {k_alone, dense_view({names[2]}, c.dtype_of_kv(), v, c.layout)}};
  if (c.packing == Packing::kvpacked) {
    const auto kv = packed_views({names[3]}, c.dtype_of_kv(), {k, v}, c.layout);
    return {q_alone, {kv[0], kv[1]}};
  }
  const auto views = packed_views({names[4]}, c.dtype, {q, k, v}, c.layout);
  return {views[0], {views[1], views[2]}};
}

KvScales scales_of(const Case& c) {
  if (!c.has_fp8_kv()) return {};
  return {whole_view(c, TensorId::k_scale), whole_view(c, TensorId::v_scale)};
}

std::function<Shard(int)> dealing(int64_t length, int64_t chunk, int ranks) {
  return [=](int rank) { return Shard::dealt(length, std::min(chunk, length), ranks, rank); };
}

// `length` is that of the keys or of the queries.
Borders borders_of(const Case& c, int64_t length) {
  const bool has_own_documents = length != c.seq_len && !c.query_documents.empty();
  // Other queries are in the documents that hold their positions.
  int64_t border = 0;
  if (!has_own_documents && c.edges.align == CausalAlign::bottom_right) border = length - c.seq_len;
  std::vector<int64_t> tokens = {0};
  tokens.reserve(c.documents.size() + 2);
  for (const int64_t document : has_own_documents ? c.query_documents : c.documents) {
    if (border > 0 && border < length) tokens.push_back(border);
    border += document;
  }
  if (border > 0 && border < length && !c.documents.empty()) tokens.push_back(border);
  tokens.push_back(length);
  return {std::make_shared<const std::vector<int64_t>>(std::move(tokens))};
}

}  // namespace

void prepend_step(Plan& plan, StepOfRank first) {
  plan.step = [first = std::move(first), rest = std::move(plan.step)](int rank, int64_t index) {
    return index == 0 ? first(rank) : rest(rank, index - 1);
  };
  ++plan.steps;
  for (SizedSteps& sized : plan.sized_steps) ++sized.first;
}

void append_step(Plan& plan, StepOfRank last) {
  append_phase(plan, {1, [last = std::move(last)](int rank, int64_t) { return last(rank); }});
}

void append_phase(Plan& plan, Phase last) {
  plan.step = [last = std::move(last.step), rest = std::move(plan.step), at = plan.steps](
                  int rank, int64_t index) {
    return index < at ? rest(rank, index) : last(rank, index - at);
  };
  if (last.sizing) plan.sized_steps.push_back({plan.steps, last.steps, std::move(last.sizing)});
  plan.steps += last.steps;
}

Ports Tensors::ports() const {
  Ports ports{{{TensorId::q, q, queries, first_head},
               {TensorId::k, kv.k, keys},
               {TensorId::v, kv.latent ? View{} : kv.v, keys},
               {TensorId::dout, dout, queries},
               {TensorId::alibi_slopes, slopes, Shard::whole(1)},
               {TensorId::sinks, sinks, Shard::whole(1)},
               {TensorId::k_scale, scales.k, Shard::whole(1)},
               {TensorId::v_scale, scales.v, Shard::whole(1)}},
              {{TensorId::out, result.out, queries, first_head},
               {TensorId::lse, result.lse, queries, first_head},
               {TensorId::dq, dq, queries},
               {TensorId::dk, dkv.k, keys},
               {TensorId::dv, dkv.v, keys}}};
  const auto absent = [](const Port& port) { return !port.view; };
  std::erase_if(ports.inputs, absent);
  std::erase_if(ports.outputs, absent);
  return ports;
}

KeyValues Tensors::packed(Buffer buffer, DType dtype, int64_t rows) const {
  if (kv.latent) {
    return KeyValues::in_keys(dense_view(buffer, dtype, kv.k.rows(0, rows).shape, layout),
                              kv.v.shape.dim);
  }
  const auto views =
      packed_views(buffer, dtype, {kv.k.rows(0, rows).shape, kv.v.rows(0, rows).shape}, layout);
  return {views[0], views[1]};
}

StateView Tensors::running_state() const {
  return {dense_view({"state_out"}, DType::fp32, result.out.shape),
          per_query_view({"state_lse"}, q.shape)};
}

View whole_view(const Case& c, TensorId tensor) {
  return dense_view({name_of(tensor)}, dtype_of(c, tensor), shape_of(c, tensor));
}

Tensors tensors_of(const Case& c, const Shard& queries, const Shard& keys) {
  return tensors_of(c, queries, keys, {0, c.heads});
}

Tensors tensors_of(const Case& c, const Shard& queries, const Shard& keys, const Heads& heads) {
  Tensors t{.queries = queries, .keys = keys, .scales = scales_of(c), .layout = c.layout};
  t.first_head = heads.first;
  const Shape out{c.batch, queries.size(), heads.size(), c.value_dim};
  std::tie(t.q, t.kv) = lay_out(c, {"q", "k", "v", "kv", "qkv"}, out, keys.size());
  t.result = {dense_view({"out"}, c.dtype, out, c.layout), per_query_view({"lse"}, out)};
  if (c.alibi) t.slopes = whole_view(c, TensorId::alibi_slopes);
  if (c.sinks) t.sinks = whole_view(c, TensorId::sinks);
  if (c.backward) {
    t.dout = dense_view({"dout"}, c.dtype, out, c.layout);
    std::tie(t.dq, t.dkv) = lay_out(c, {"dq", "dk", "dv", "dkv", "dqkv"}, out, keys.size());
  }
  return t;
}

Tensors tensors_of_heads(const Case& c, const Shard& queries, const Shard& keys,
                         const Heads& heads) {
  Tensors t{.queries = queries, .keys = keys, .layout = Layout::sbhd, .first_head = heads.first};
  const auto per_query = [&](std::string_view name, int64_t dim) {
    return dense_view({name}, c.dtype, {c.batch, queries.size(), heads.size(), dim}, t.layout);
  };
  t.q = per_query("heads_q", c.head_dim);
  const int64_t kv_heads = heads.read(c.group()).size();
  t.kv.k.shape = {c.batch, 0, kv_heads, c.head_dim};
  t.kv.v.shape = {c.batch, 0, kv_heads, c.value_dim};
  t.kv.latent = c.latent;
  t.kv = t.packed({"heads_kv"}, c.dtype_of_kv(), keys.size());
  t.scales = scales_of(c).heads(heads.read(c.group()));
  t.result = {per_query("heads_out", c.value_dim), per_query_view({"heads_lse"}, t.q.shape)};
  if (c.alibi) {
    const Shape slopes = whole_view(c, TensorId::alibi_slopes).heads(heads).shape;
    t.slopes = dense_view({"heads_slopes"}, DType::fp32, slopes);
  }
  if (c.sinks) t.sinks = whole_view(c, TensorId::sinks).heads(heads);
  if (c.backward) {
    t.dout = per_query("heads_dout", c.value_dim);
    t.dq = t.dq_sum();
    t.dkv = t.dkv_sum();
  }
  return t;
}

std::function<Shard(int)> sharding(const Case& c, int64_t length, int64_t default_chunk) {
  const int64_t chunk = c.ring_seq_size > 0 ? c.ring_seq_size : default_chunk;
  if (chunk > 0) return dealing(length, chunk, c.ranks);
  return [length, ranks = c.ranks](int rank) { return Shard::contiguous(length, ranks, rank); };
}

std::function<Shard(int)> zigzag_sharding(const Case& c, int64_t length, int ranks) {
  if (c.ring_seq_size > 0) return dealing(length, c.ring_seq_size, ranks);
  return [borders = borders_of(c, length), ranks](int rank) {
    return Shard::zigzag(borders, ranks, rank);
  };
}

Plan plan_over(const Case& c, std::function<Shard(int)> queries, std::function<Shard(int)> keys) {
  Plan plan{c.ranks, visibility_of(c), std::move(queries), std::move(keys)};
  plan.ports = [c, queries = plan.queries, keys = plan.keys](int rank) {
    return tensors_of(c, queries(rank), keys(rank)).ports();
  };
  plan.own_heads = [heads = c.heads](int) { return Heads{0, heads}; };
  plan.heads = c.heads;
  plan.share = [queries = plan.queries, all = Shard::whole(c.seq_len), heads = c.heads](int rank) {
    return Share{queries(rank), all, {0, heads}};
  };
  return plan;
}

Plan plan_over_zigzag(const Case& c) {
  return plan_over(c, zigzag_sharding(c, c.query_len, c.ranks),
                   zigzag_sharding(c, c.seq_len, c.ranks));
}

}  // namespace ringbench
