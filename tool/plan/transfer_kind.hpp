// The kinds of transfer between ranks. Plans and transports both use them, and only the transports'
// headers are installed.
#pragma once

namespace ringbench {

// All but `send` and `receive` are collectives: every rank takes part, with a span of the same
// size, and the result replaces the input. Those that do arithmetic take fp32.
enum class TransferKind {
  send,
  receive,
  all_max,
  all_sum,
  // The span is one equal part for each rank, in rank order. A rank gives its own part, and gets
  // all the others.
  all_gather,
  // The span is divided in the same way. A rank gives all the parts, and its own becomes the sum of
  // that part over the ranks. What the others hold afterwards is undefined.
  reduce_scatter,
};

}  // namespace ringbench
