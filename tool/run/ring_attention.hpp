// The RingAttention layer, for programs that link ringbench (docs/library.md): RMS norm, a QKV
// projection, rotary embedding, sharded attention and an output projection, without biases.
#pragma once

#include "tool/run/executor.hpp"

namespace ringbench {

class RingAttention {
 public:
  struct Options {
    int64_t dim = 0;
    int64_t dim_head = 64;
    int64_t heads = 8;
    int64_t kv_heads = 0;  // 0: as many as `heads`
    bool causal = false;
    bool auto_shard_seq = true;  // every rank gives and gets whole sequences, else only its shard
    bool ring_attn = true;       // if off, each rank computes whole sequences on its own
    bool striped = false;
    int64_t ring_seq_size = 0;  // tokens dealt to a rank at a time; 0: one run, or 1 if striped
    bool rotary = false;
    DType dtype = DType::bf16;
  };

  // Dense, in the options' dtype and the device's memory. They are not copied.
  struct Weights {
    const void* norm_gain = nullptr;  // [dim]
    const void* qkv = nullptr;        // [(heads + 2 * kv_heads) * dim_head, dim]
    const void* out = nullptr;        // [dim, heads * dim_head]
  };

  RingAttention(const Options& options, const Weights& weights, const Rank& rank);

  // The tokens of a sequence that this rank gives and gets.
  Shard shard(int64_t seq_len) const;

  // Tokens are dense [batch, shard(seq_len).size(), dim]. All ranks call these together, and each
  // returns when its results are written. Bad arguments throw Error.
  void forward(const void* tokens, void* out, int64_t batch, int64_t seq_len);
  void forward_backward(const void* tokens, const void* dout, void* out, void* dtokens,
                        int64_t batch, int64_t seq_len);

 private:
  Case case_of(int64_t batch, int64_t seq_len, bool backward) const;
  void prepare(const Case& c);
  void give(TensorId port, const void* data);
  void take(TensorId port, void* data);

  Options options_;
  Weights weights_;
  Rank rank_;
  Case prepared_;  // buffers and tables are kept for as long as the shape stays the same
  std::optional<Executor> executor_;
};

}  // namespace ringbench
