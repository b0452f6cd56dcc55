#include "tool/plan/plan.hpp"

#include <array>

namespace ringbench {
namespace {

// Q, K and V, or their gradients. `names` are those of q, k, v, kv and qkv.
std::pair<View, KeyValues> lay_out(const Case& c, const std::array<std::string_view, 5>& names,
                                   int64_t queries, int64_t keys) {
  const Shape q{c.batch, queries, c.heads, c.head_dim};
  const Shape k{c.batch, keys, c.kv_heads, c.head_dim};
  const Shape v{c.batch, keys, c.kv_heads, c.value_dim};
  const auto alone = [&](std::string_view name, const Shape& shape) {
    return dense_view({name}, c.dtype, shape, c.layout);
  };
  if (c.packing == Packing::separate) {
    return {alone(names[0], q), {alone(names[1], k), alone(names[2], v)}};
  }
  if (c.packing == Packing::kvpacked) {
    return {alone(names[0], q), packed_key_values(c, {names[3]}, c.dtype, keys)};
  }
  const auto views = packed_views({names[4]}, c.dtype, {q, k, v}, c.layout);
  return {views[0], {views[1], views[2]}};
}

}  // namespace

void prepend_step(Plan& plan, StepOfRank first) {
  plan.step = [first = std::move(first), rest = std::move(plan.step)](int rank, int64_t index) {
    return index == 0 ? first(rank) : rest(rank, index - 1);
  };
  ++plan.steps;
}

void append_step(Plan& plan, StepOfRank last) {
  plan.step = [last = std::move(last), rest = std::move(plan.step), at = plan.steps](
                  int rank, int64_t index) { return index == at ? last(rank) : rest(rank, index); };
  ++plan.steps;
}

Ports Tensors::ports() const {
  Ports ports{{{"q", q, queries},
               {"k", kv.k, keys},
               {"v", kv.v, keys},
               {"dout", dout, queries},
               {"alibi_slopes", slopes, Shard::whole(1)},
               {"sinks", sinks, Shard::whole(1)}},
              {{"out", result.out, queries},
               {"lse", result.lse, queries},
               {"dq", dq, queries},
               {"dk", dkv.k, keys},
               {"dv", dkv.v, keys}}};
  const auto absent = [](const Port& port) { return !port.view; };
  std::erase_if(ports.inputs, absent);
  std::erase_if(ports.outputs, absent);
  return ports;
}

Tensors tensors_of(const Case& c, const Shard& queries, const Shard& keys) {
  Tensors t{queries, keys};
  const Shape out{c.batch, queries.size(), c.heads, c.value_dim};
  std::tie(t.q, t.kv) = lay_out(c, {"q", "k", "v", "kv", "qkv"}, out.rows, keys.size());
  t.result = {dense_view({"out"}, c.dtype, out, c.layout), per_query_view({"lse"}, c, out.rows)};
  if (c.alibi) t.slopes = dense_view({"alibi_slopes"}, DType::fp32, {c.batch, 1, c.heads, 1});
  if (c.sinks) t.sinks = dense_view({"sinks"}, DType::fp32, {1, 1, c.heads, 1});
  if (c.backward) {
    t.dout = dense_view({"dout"}, c.dtype, out, c.layout);
    std::tie(t.dq, t.dkv) = lay_out(c, {"dq", "dk", "dv", "dkv", "dqkv"}, out.rows, keys.size());
  }
  return t;
}

KeyValues packed_key_values(const Case& c, Buffer buffer, DType dtype, int64_t rows) {
  const auto views = packed_views(
      buffer, dtype,
      {{c.batch, rows, c.kv_heads, c.head_dim}, {c.batch, rows, c.kv_heads, c.value_dim}},
      c.layout);
  return {views[0], views[1]};
}

StateView running_state(const Case& c, const Shard& queries) {
  return {dense_view({"state_out"}, DType::fp32, {c.batch, queries.size(), c.heads, c.value_dim}),
          per_query_view({"state_lse"}, c, queries.size())};
}

std::function<Shard(int)> sharding(const Case& c, int64_t length, int64_t default_chunk) {
  const int64_t chunk = std::min(c.ring_seq_size > 0 ? c.ring_seq_size : default_chunk, length);
  return [length, chunk, ranks = c.ranks](int rank) {
    return chunk > 0 ? Shard::dealt(length, chunk, ranks, rank)
                     : Shard::contiguous(length, ranks, rank);
  };
}

Plan plan_over(const Case& c, std::function<Shard(int)> queries, std::function<Shard(int)> keys) {
  Plan plan{c.ranks, visibility_of(c), std::move(queries), std::move(keys)};
  plan.ports = [c, queries = plan.queries, keys = plan.keys](int rank) {
    return tensors_of(c, queries(rank), keys(rank)).ports();
  };
  return plan;
}

}  // namespace ringbench
