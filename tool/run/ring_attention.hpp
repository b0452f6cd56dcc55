// The RingAttention layer, for programs that link ringbench (docs/library.md): RMS norm, a QKV
// projection, rotary embedding, sharded attention and an output projection, without biases.
#pragma once

#include <memory>

#include "../plan/shard.hpp"
#include "../problem/errors.hpp"
#include "rank.hpp"

namespace ringbench {

class RingAttention {
 public:
  struct Options {
    int64_t dim = 0;
    int64_t dim_head = 64;
    int64_t heads = 8;
    int64_t kv_heads = 0;  // 0 means as many as `heads`.
    bool causal = false;
    // If this is on, every rank gives and gets whole sequences. If it is off, only its shard.
    bool auto_shard_seq = true;
    // If this is off, each rank computes whole sequences on its own.
    bool ring_attn = true;
    bool striped = false;
    // How many tokens are dealt to a rank at a time. 0 means one run for each rank, or 1 if
    // striped.
    int64_t ring_seq_size = 0;
    bool rotary = false;
    DType dtype = DType::bf16;
  };

  // The weights are dense, in the options' dtype and the device's memory. They are not copied.
  struct Weights {
    const void* norm_gain = nullptr;  // [dim]
    const void* qkv = nullptr;        // [(heads + 2 * kv_heads) * dim_head, dim]
    const void* out = nullptr;        // [dim, heads * dim_head]
  };

  RingAttention(const Options& options, const Weights& weights, const Rank& rank);
  ~RingAttention();

  // The tokens of a sequence that this rank gives and gets.
  Shard shard(int64_t seq_len) const;

  // Tokens are dense [batch, shard(seq_len).size(), dim]. All ranks call these together, and each
  // returns when its results are written. Bad arguments throw Error.
  void forward(const void* tokens, void* out, int64_t batch, int64_t seq_len);
  void forward_backward(const void* tokens, const void* dout, void* out, void* dtokens,
                        int64_t batch, int64_t seq_len);

 private:
  class Implementation;

  std::unique_ptr<Implementation> implementation_;
};

}  // namespace ringbench
