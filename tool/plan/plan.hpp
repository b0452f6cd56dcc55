// A plan is an algorithm applied to a case, as pure functions of the rank. It makes its steps on
// demand.
#pragma once

#include <functional>

#include "tool/plan/step.hpp"
#include "tool/plan/visibility.hpp"
#include "tool/problem/tensors.hpp"

namespace ringbench {

// A tensor that a rank is given or must produce. Row r of the view is token shard.token(r), and its
// head h is head first_head + h.
struct Port {
  TensorId tensor = TensorId::unknown;
  View view;
  Shard shard;
  int64_t first_head = 0;

  RowId global_row(const RowId& local) const {
    return {local.batch, shard.token(local.token), first_head + local.head};
  }
};

struct Ports {
  std::vector<Port> inputs;
  std::vector<Port> outputs;
};

// What a rank computes over all its steps: these heads of these queries, against these keys.
struct Share {
  Shard queries;
  Shard keys;
  Heads heads;
};

// What one rank's memory depends on in some consecutive steps. It spares `MemorySizer` a walk
// through all of them, which in a ring would take the square of the ranks.
struct Sizing {
  // Counted from the first. Together they name each buffer at its largest, and every move of
  // tokens.
  std::vector<int64_t> steps;
  // Two ranks with as many tokens and heads, and with equal numbers here, have equal buffers.
  std::vector<int64_t> likeness;
  // The entries for one batch row in the tables of intervals that no earlier step has made.
  int64_t intervals = 0;
};

struct SizedSteps {
  int64_t first = 0;
  int64_t count = 0;
  std::function<Sizing(int rank)> sizing;
};

struct Plan {
  int ranks = 1;
  Visibility visibility;
  std::function<Shard(int rank)> queries;
  std::function<Shard(int rank)> keys;
  std::function<Heads(int rank)> own_heads;  // the query heads that a rank is given and ends with
  std::function<Ports(int rank)> ports;
  bool replicated = false;  // every rank ends with all rows of the outputs

  int64_t steps = 0;
  int64_t setup_steps = 0;  // the first ones arrange inputs that a real caller would already have
  std::function<Step(int rank, int64_t index)> step;

  int64_t heads = 1;
  std::function<Share(int rank)> share;  // gives the balance without a walk through the steps

  // In order. In the other steps, a rank's memory depends only on how many tokens, pages and heads
  // it has.
  std::vector<SizedSteps> sized_steps;

  bool splits_heads() const { return own_heads(0).size() < heads; }
};

// Consecutive steps of a plan.
struct Phase {
  int64_t steps = 0;
  std::function<Step(int rank, int64_t index)> step;
  std::function<Sizing(int rank)> sizing = nullptr;  // A phase of a few steps needs none.
};

using StepOfRank = std::function<Step(int rank)>;

void prepend_step(Plan& plan, StepOfRank first);
void append_step(Plan& plan, StepOfRank last);
void append_phase(Plan& plan, Phase last);

// One rank's attention tensors, in the case's layout and packing. Absent if the case has no use
// for them.
struct Tensors {
  Shard queries, keys;
  View q, slopes, sinks;
  KeyValues kv;
  KvScales scales;
  StateView result;
  View dout, dq;
  KeyValues dkv;
  Layout layout = Layout::bshd;
  int64_t first_head = 0;

  op::Pairing against(const KeyValues& block, const Shard& block_keys) const {
    return {q, block, queries, block_keys, slopes, false, first_head, scales};
  }
  Ports ports() const;

  // Room for `rows` tokens with the heads of `kv`, keys and values side by side in one buffer.
  KeyValues packed(Buffer buffer, DType dtype, int64_t rows) const;

  // Working memory, all fp32: the state between calls, dout . out, and gradients before rounding.
  StateView running_state() const;
  View delta() const { return per_query_view({"delta"}, q.shape); }
  View dq_sum() const { return dense_view({"dq_sum"}, DType::fp32, q.shape, layout); }
  KeyValues dkv_sum() const { return packed({"dkv_sum"}, DType::fp32, keys.size()); }
};

// A tensor that every rank holds all of, in a buffer of the same name.
View whole_view(const Case& c, TensorId tensor);

Tensors tensors_of(const Case& c, const Shard& queries, const Shard& keys);

// The same for a rank that is given only some of the query heads, beside all the KV heads.
Tensors tensors_of(const Case& c, const Shard& queries, const Shard& keys, const Heads& heads);

// Working tensors for some of the heads, in buffers of their own. They are sbhd, so that a range of
// rows is one span, and their gradients are the fp32 sums. Only the sinks and the scales are the
// caller's own.
Tensors tensors_of_heads(const Case& c, const Shard& queries, const Shard& keys,
                         const Heads& heads);

// Deals `length` tokens to the ranks in turn, in chunks of --ring-seq-size or, if that is not
// given, of `default_chunk`. A chunk of 0 gives each rank one contiguous run.
std::function<Shard(int)> sharding(const Case& c, int64_t length, int64_t default_chunk);

// The same with a zigzag, by document, where there is no --ring-seq-size.
std::function<Shard(int)> zigzag_sharding(const Case& c, int64_t length, int ranks);

// A plan with its shards and ports, for an algorithm to add steps to. Until the algorithm says
// otherwise, a rank's share is its own queries against all keys.
Plan plan_over(const Case& c, std::function<Shard(int)> queries, std::function<Shard(int)> keys);
Plan plan_over_zigzag(const Case& c);

}  // namespace ringbench
