#include "tool/run/ring_attention.hpp"

#include <cmath>

#include "tool/plan/algorithms.hpp"
#include "tool/problem/fail.hpp"
#include "tool/problem/gpu_kernels.hpp"
#include "tool/run/executor.hpp"

namespace ringbench {

class RingAttention::Implementation {
 public:
  Implementation(const Options& options, const Weights& weights, const Rank& rank)
      : options_(options), weights_(weights), rank_(rank) {
    if (!options.ring_attn) {
      rank_.index = 0;
      rank_.count = 1;
    }
    if (options.dim < 1 || options.dim > kMaxLayerDim) {
      refuse("RingAttention's dim is {}, but must be from 1 to {}", options.dim,
             grouped(kMaxLayerDim));
    }
    if (weights.norm_gain == nullptr || weights.qkv == nullptr || weights.out == nullptr) {
      refuse("RingAttention needs all of the weights norm_gain, qkv and out");
    }
    case_of(1, 1, /*backward=*/false);  // This refuses options that do not go together.
  }

  Shard shard(int64_t seq_len) const {
    return plan_of(case_of(1, seq_len, /*backward=*/false))
        .ports(rank_.index)
        .outputs.front()
        .shard;
  }

  // The buffers and tables are kept for as long as the shape stays the same.
  void prepare(int64_t batch, int64_t seq_len, bool backward) {
    const Case c = case_of(batch, seq_len, backward);
    if (executor_ && c == prepared_) return;
    const Arena::Borrowed weights = {
        {{name_of(TensorId::norm_gain)}, const_cast<void*>(weights_.norm_gain)},
        {{name_of(TensorId::w_qkv)}, const_cast<void*>(weights_.qkv)},
        {{name_of(TensorId::w_out)}, const_cast<void*>(weights_.out)}};
    executor_.emplace(c, plan_of(c), rank_, weights);
    prepared_ = c;
  }

  void copy_in(TensorId input, const void* data) {
    const Tensor own = executor_->tensor(input);
    rank_.device.copy(Queue::compute, own.data, data, own.shape.elements() * size_of(own.dtype));
  }

  void run() { executor_->run(); }

  void copy_out(TensorId output, void* data) {
    const Tensor own = executor_->tensor(output);
    rank_.device.copy_now(data, own.data, own.shape.elements() * size_of(own.dtype));
  }

 private:
  Case case_of(int64_t batch, int64_t seq_len, bool backward) const {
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
           .layer = {.dim = o.dim,
                     .rotary = o.rotary,
                     .auto_shard_seq = o.auto_shard_seq,
                     .ring_attn = o.ring_attn}};
    if (const auto reason = why_unsupported(c)) refuse("RingAttention: {}", *reason);
    const bool is_on_gpu = !rank_.device.shares_host_memory();
    if (const int64_t most = kGeneralGpuKernel.largest_backward_dim;
        backward && is_on_gpu && o.dim_head > most) {
      refuse("RingAttention's dim_head is {}, but the backward pass on a GPU takes at most {}",
             o.dim_head, most);
    }
    return c;
  }

  Options options_;
  Weights weights_;
  Rank rank_;
  Case prepared_;
  std::optional<Executor> executor_;
};

RingAttention::RingAttention(const Options& options, const Weights& weights, const Rank& rank)
    : implementation_(std::make_unique<Implementation>(options, weights, rank)) {}

RingAttention::~RingAttention() = default;

Shard RingAttention::shard(int64_t seq_len) const { return implementation_->shard(seq_len); }

void RingAttention::forward(const void* tokens, void* out, int64_t batch, int64_t seq_len) {
  Implementation& layer = *implementation_;
  layer.prepare(batch, seq_len, /*backward=*/false);
  layer.copy_in(TensorId::x, tokens);
  layer.run();
  layer.copy_out(TensorId::out, out);
}

void RingAttention::forward_backward(const void* tokens, const void* dout, void* out, void* dtokens,
                                     int64_t batch, int64_t seq_len) {
  Implementation& layer = *implementation_;
  layer.prepare(batch, seq_len, /*backward=*/true);
  layer.copy_in(TensorId::x, tokens);
  layer.copy_in(TensorId::dout, dout);
  layer.run();
  layer.copy_out(TensorId::out, out);
  layer.copy_out(TensorId::dx, dtokens);
}

}  // namespace ringbench
