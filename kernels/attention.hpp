// The block-attention contract. A kernel knows nothing of masks, ranks or algorithms: it gets a
// block of queries, a block of keys and values, and the interval of keys that each query sees.
// Every pointer is in the memory of the device that runs the kernel.
#pragma once

#include "kernels/state.hpp"

namespace ringbench {

// These are the dims of DeepSeek's latent attention. A kernel may have lower limits of its own.
constexpr int64_t kMaxHeadDim = 576;
constexpr int64_t kMaxValueDim = 512;

// Rows [first, last) of the other block. From one row to the next neither end decreases, empty
// intervals included, so the rows of a tile see [first of its first row, last of its last row).
//
// Padding may hold NaN and must not reach a product. No interval's end lies beyond the real rows,
// so padding is met in two places only: at or after the `last` of a tile's last row, and in the
// tile's own rows whose intervals are empty.
struct Interval {
  int32_t first = 0;
  int32_t last = 0;
};

// Local query head h is global head `first + h`. Ranks that split heads may split a group.
struct HeadMap {
  int32_t first = 0;
  int32_t first_kv = 0;  // global number of local KV head 0
  int32_t group = 1;     // query heads per KV head

  RINGBENCH_HOST_DEVICE int64_t kv_head(int64_t head) const {
    return (first + head) / group - first_kv;
  }
};

// With a table, K and V are [pages, page size, kv heads, dim], and key row r of batch row b is row
// r % page size of page table[b * per_sequence + r / page size]. Entries for rows that no interval
// reaches are -1. The page size is any positive number.
struct Pages {
  const int32_t* table = nullptr;
  int64_t per_sequence = 0;
};

// Scales kept probabilities by `gain`, and leaves the LSE alone. See dropout_keeps.
struct Dropout {
  uint64_t key = 0;  // a query's word is the low half of row_key(key, b, position, global head)
  uint32_t threshold = 0;  // 0 is off
  float gain = 1.0F;       // 1 / (1 - probability)
};

// score = softcap * tanh(scale * q.k / softcap) - slope * |query position - key position|
struct Modifiers {
  float softcap = 0.0F;           // 0 is off
  const float* slopes = nullptr;  // ALiBi, [batch, local heads]; null is off
  Dropout dropout;
  const int32_t* query_positions = nullptr;  // [batch, queries]; set if any(); may be negative
  const int32_t* key_positions = nullptr;    // [keys]; set if any()

  RINGBENCH_HOST_DEVICE bool any() const {
    return softcap != 0.0F || slopes != nullptr || dropout.threshold != 0;
  }
};

// K and V share a dtype, which is that of Q or fp8. V may be the first columns of K. Either block
// may have no rows.
struct Block {
  Tensor q;                             // [batch, queries, heads, head dim]
  Tensor k;                             // [batch, keys, kv heads, head dim], or pages
  Tensor v;                             // [batch, keys, kv heads, value dim], or pages
  const Interval* intervals = nullptr;  // [batch, queries], of key rows
  float scale = 1.0F;                   // any finite value, zero and negative ones included
  HeadMap heads;
  Modifiers modifiers;
  Pages pages;

  // [local kv heads]. They multiply fp8 keys and values, and are null for any other dtype. A kernel
  // widens fp8 exactly and applies these in fp32. They may be any finite values.
  const float* k_scales = nullptr;
  const float* v_scales = nullptr;

  // V is the first columns of K and has its strides, so a kernel need read each row only once.
  RINGBENCH_HOST_DEVICE bool is_latent() const {
    return v.data == k.data && v.shape.dim <= k.shape.dim && v.strides.batch == k.strides.batch &&
           v.strides.row == k.strides.row && v.strides.head == k.strides.head;
  }

  // Rows of keys that a batch row has room for.
  RINGBENCH_HOST_DEVICE int64_t key_rows() const {
    return pages.table != nullptr ? pages.per_sequence * k.shape.rows : k.shape.rows;
  }
};

// result = merge(prior, attention over the block, sinks).
//
// The softmax starts from the block's own maximum and meets `prior` in the epilogue, in fp32:
// seeding the maximum with the prior's LSE would make 16-bit probabilities tiny. Every row of
// `result` is written, except that a row with nothing to add may be left when `result` is `prior`.
struct Attend {
  Block block;
  State prior;                   // fp32; absent means empty; may be the same memory as `result`
  State result;                  // fp32 or the block's dtype
  const float* sinks = nullptr;  // [local heads]: merged as the state (0, sink); null is off
};

// The same result the textbook way, as a baseline: all [batch, heads, queries, keys] scores are
// written to scratch memory, then normalised, then multiplied by V. It takes no prior and no pages.
struct AttendNaively {
  Attend attend;
};

// Adds the block's share of the gradients to dq, dk and dv. It takes no pages and no fp8. Rows with
// an empty interval gain nothing, and `dout` and `delta` of such query rows may be NaN.
struct AttendBackward {
  Block block;
  const Interval* transposed = nullptr;  // [batch, keys], of query rows: the same pairs
  Tensor dout;                           // shaped as the output, in the block's dtype
  const float* lse = nullptr;            // [batch, heads, queries], over all keys of the sequence
  const float* delta = nullptr;          // [batch, heads, queries]: dout . out
  Tensor dq;                             // fp32, shaped as q
  Tensor dk;                             // fp32, shaped as k
  Tensor dv;                             // fp32, shaped as v
};

}  // namespace ringbench
