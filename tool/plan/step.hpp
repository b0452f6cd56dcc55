// A step has operations that run in order, and transfers that overlap them. The next step waits for
// both.
//
// Most operations are the kernel of the same name, with views for tensors and shards for tables.
#pragma once

#include <variant>

#include "tool/plan/shard.hpp"
#include "tool/plan/transfer_kind.hpp"
#include "tool/plan/view.hpp"

namespace ringbench {

namespace op {

// A block of queries against a block of keys.
struct Pairing {
  View q;
  KeyValues kv;
  Shard queries;
  Shard keys;
  View slopes;             // with ALiBi
  bool paged = false;      // `kv` is the rank's paged cache
  int64_t first_head = 0;  // the global number of q's first head; `kv` begins with its KV head
  KvScales scales;         // for the heads of `kv`
};

struct Attend {
  Pairing pairing;
  StateView prior;  // absent for a query block's first call
  StateView result;
  View sinks;  // in exactly one call of one rank that contributes to a row
  bool naively = false;
};

struct AttendBackward {
  Pairing pairing;
  View dout, lse, delta;
  View dq;
  KeyValues dkv;
};

struct Clear {
  Span target;
};

struct Copy {
  View target, source, addend;
};

struct MoveTokens {
  enum class Route {
    select,  // the shard's rows, out of a whole sequence
    place,   // the shard's rows, into a whole sequence
    page,    // the shard's real rows, into its paged cache
  };
  View target, source;
  Route route = Route::select;
  Shard shard;
};

struct MaxLse {
  View max_lse;
  Span lses;  // Several arrays like `max_lse`, end to end.
};

struct Weigh {
  View sums;
  StateView partial;
  View max_lse;
};

struct Normalize {
  StateView result;
  View sums, max_lse;
};

struct RowDots {
  View dots, left, right;
};

struct RmsNorm {
  View target, source, gain;
};

struct RmsNormBackward {
  View dsource, dtarget, source, gain;
};

struct Project {
  View target, source, weights;
  bool transposed = false;
};

struct Rotate {
  View target;
  Shard positions;
  bool inverse = false;
};

}  // namespace op

using Operation = std::variant<op::Attend, op::AttendBackward, op::Clear, op::Copy, op::MoveTokens,
                               op::MaxLse, op::Weigh, op::Normalize, op::RowDots, op::RmsNorm,
                               op::RmsNormBackward, op::Project, op::Rotate>;

// Between two ranks, sends meet receives in order and within the same step.
struct Transfer {
  TransferKind kind = TransferKind::send;
  int peer = -1;  // -1 for a collective
  Span span;
};

struct Step {
  std::vector<Transfer> transfers;
  std::vector<Operation> operations;

  // An empty span is posted by neither side.
  void send(int to, const Span& span) {
    if (span.count > 0) transfers.push_back({TransferKind::send, to, span});
  }
  void receive(int from, const Span& span) {
    if (span.count > 0) transfers.push_back({TransferKind::receive, from, span});
  }
};

// Adds the copies that take keys and values from one place to another.
void add_copies(Step& step, const KeyValues& target, const KeyValues& source);

// What an operation touches. Something updated in place is in both lists.
struct Accesses {
  std::vector<Span> reads;
  std::vector<Span> writes;
};

Accesses accesses_of(const Operation& operation);

}  // namespace ringbench
