#include "tool/run/ring_attention.hpp"

#include <cmath>

#include "tool/plan/algorithms.hpp"
#include "tool/problem/fail.hpp"

namespace ringbench {

RingAttention::RingAttention(const Options& options, const Weights& weights, const Rank& rank)
    : options_(options),
      weights_(weights),
      rank_(options.ring_attn ? rank : Rank{0, 1, rank.device, rank.transport}) {
  if (options.dim < 1 || options.dim > kMaxLayerDim) {
    refuse("RingAttention's dim is {}, but must be from 1 to {}", options.dim,
           grouped(kMaxLayerDim));
  }
  if (weights.norm_gain == nullptr || weights.qkv == nullptr || weights.out == nullptr) {
    refuse("RingAttention needs all of the weights norm_gain, qkv and out");
  }
  case_of(1, 1, false);  // refuses options that do not go together
}

Case RingAttention::case_of(int64_t batch, int64_t seq_len, bool backward) const {
  const Options& o = options_;
  Case c{.algorithm = o.striped ? "striped" : "ring",
         .ranks = rank_.count,
         .ring_seq_size = o.ring_seq_size,
         .seq_len = seq_len,
         .query_len = seq_len,
         .batch = batch,
         .heads = o.heads,
         .kv_heads = o.kv_heads > 0 ? o.kv_heads : o.heads,
         .head_dim = o.dim_head,
         .value_dim = o.dim_head,
         .dtype = o.dtype,
         .mask = o.causal ? Mask::causal : Mask::none,
         .scale = 1 / std::sqrt(o.dim_head),
         .backward = backward,
         .packing = Packing::qkvpacked,
         .layer = {o.dim, o.rotary, o.auto_shard_seq, o.ring_attn}};
  if (const auto reason = why_unsupported(c)) refuse("RingAttention: {}", *reason);
  return c;
}

Shard RingAttention::shard(int64_t seq_len) const {
  return plan_of(case_of(1, seq_len, false)).ports(rank_.index).outputs.front().shard;
}

void RingAttention::prepare(const Case& c) {
  if (executor_ && c == prepared_) return;
  executor_.emplace(c, plan_of(c), rank_,
                    Arena::Borrowed{{{"norm_gain"}, const_cast<void*>(weights_.norm_gain)},
                                    {{"w_qkv"}, const_cast<void*>(weights_.qkv)},
                                    {{"w_out"}, const_cast<void*>(weights_.out)}});
  prepared_ = c;
}

void RingAttention::give(TensorId port, const void* data) {
  const Tensor own = executor_->tensor(port);
  rank_.device.copy(Queue::compute, own.data, data, own.shape.elements() * size_of(own.dtype));
}

void RingAttention::take(TensorId port, void* data) {
  const Tensor own = executor_->tensor(port);
  rank_.device.copy_now(data, own.data, own.shape.elements() * size_of(own.dtype));
}

void RingAttention::forward(const void* tokens, void* out, int64_t batch, int64_t seq_len) {
  prepare(case_of(batch, seq_len, false));
  give(TensorId::x, tokens);
  executor_->run();
  take(TensorId::out, out);
}

void RingAttention::forward_backward(const void* tokens, const void* dout, void* out, void* dtokens,
                                     int64_t batch, int64_t seq_len) {
  prepare(case_of(batch, seq_len, true));
  give(TensorId::x, tokens);
  give(TensorId::dout, dout);
  executor_->run();
  take(TensorId::out, out);
  take(TensorId::dx, dtokens);
}

}  // namespace ringbench
