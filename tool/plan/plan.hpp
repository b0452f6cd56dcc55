// A plan: an algorithm applied to a case, as pure functions of the rank. Steps are made on demand.
#pragma once

#include <functional>

#include "tool/plan/step.hpp"
#include "tool/plan/visibility.hpp"

namespace ringbench {

// A tensor that a rank is given or must produce. Row r of the view is token shard.token(r).
struct Port {
  std::string_view name;
  View view;
  Shard shard;
};

struct Ports {
  std::vector<Port> inputs;
  std::vector<Port> outputs;
};

struct Plan {
  int ranks = 1;
  Visibility visibility;
  std::function<Shard(int rank)> queries;
  std::function<Shard(int rank)> keys;
  std::function<Ports(int rank)> ports;
  bool replicated = false;  // every rank ends with all rows of the outputs

  int64_t steps = 0;
  int64_t setup_steps = 0;  // the first ones arrange inputs that a real caller would already have
  std::function<Step(int rank, int64_t index)> step;
};

using StepOfRank = std::function<Step(int rank)>;

void prepend_step(Plan& plan, StepOfRank first);
void append_step(Plan& plan, StepOfRank last);

// One rank's attention tensors, in the case's layout and packing. Absent if the case has no use
// for them.
struct Tensors {
  Shard queries, keys;
  View q, slopes, sinks;
  KeyValues kv;
  StateView result;
  View dout, dq;
  KeyValues dkv;

  op::Pairing against(const KeyValues& block, const Shard& block_keys) const {
    return {q, block, queries, block_keys, slopes};
  }
  Ports ports() const;
};

Tensors tensors_of(const Case& c, const Shard& queries, const Shard& keys);

// Keys and values side by side in one buffer.
KeyValues packed_key_values(const Case& c, Buffer buffer, DType dtype, int64_t rows);

// The fp32 state of a query block between calls.
StateView running_state(const Case& c, const Shard& queries);

// The case's way of dividing `length` tokens: --ring-seq-size, else `default_chunk` (0: one run).
std::function<Shard(int)> sharding(const Case& c, int64_t length, int64_t default_chunk);

// A plan with its shards and ports, for an algorithm to add steps to.
Plan plan_over(const Case& c, std::function<Shard(int)> queries, std::function<Shard(int)> keys);

}  // namespace ringbench
