// Attention by its definition, in fp64, for chosen rows. It shares no code with the kernels or the
// plans, and decides for itself who sees whom, so that one mistake cannot sit on both sides of a
// comparison. Inputs are read a row at a time: memory does not grow with the length.
#pragma once

#include "reference/mask.hpp"

namespace ringbench::reference {

using Vector = std::vector<double>;
using Reader = std::function<void(const Row&, std::span<double>)>;

struct Attention {
  int64_t heads = 1, kv_heads = 1;
  int64_t head_dim = 0, value_dim = 0;
  Reader q, k, v;
  Reader dout;  // It is needed only for gradients.
  Mask mask;

  double scale = 1;
  double softcap = 0;  // 0 is off.
  Vector slopes;       // ALiBi's, as [batch, heads]. It is off if this is empty.
  Vector sinks;        // One for each head. They are off if this is empty.
  // What dropout multiplies a pair's probability by. It is off if this is unset.
  std::function<double(const Row& query, int64_t query_position, int64_t key_position)> dropout;
};

// A vector that is a weighted sum of others, with the magnitudes that bound its rounding error.
struct Sum {
  Vector value;
  double terms = 0;       // The root of the sum of the terms' squared norms.
  double exposure = 0;    // The error if every weight were off by 1. Underflow is multiplied by it.
  double from_delta = 0;  // The part of `terms` that is the same error for all of a query's keys.
  double products = 0;    // `terms` of dq or dk, had nothing cancelled within each dout . v.
  double noise = 0;       // A sum over queries has the mean of their noise, weighted by its terms.
  int64_t count = 0;      // The number of terms.
  int64_t span = 0;       // The tokens from that of the first term to that of the last.
};

// What the forward pass leaves to the backward pass, for one query.
struct Softmax {
  Row row;
  double lse = 0;
  int64_t keys_seen = 0;
  double score_size = 0;  // The largest |scale| * norm(q) * norm(k). No partial sum exceeds it.
  double top_score = 0;
  double noise = 0;  // The caller may set this to the relative error of the query's weights.

  double dout_norm = 0;
  double delta = 0;           // dout . out
  double delta_terms = 0;     // How far rounding the output by a relative 1 would move delta.
  double delta_exposure = 0;  // How far underflow in the output and its weights would move it.
};

struct Query {
  Softmax softmax;
  Sum out, dq;
  Vector q, dout;  // `dout` is empty if it is zero.
};

struct Key {
  Sum dk, dv;
};

// One pair's part in one row of a result, which is `weight` times `vector`.
struct Term {
  enum class Of { out, dq, dk, dv };
  Of of;
  size_t row;     // It indexes the rows that were asked for.
  int64_t token;  // The other side of the pair: a key for out and dq, and else a query.
  double weight;
  std::span<const double> vector;
  double norm;  // It is the vector's.
};

// If it is set, it is shown every term.
using Trace = std::function<void(const Term&)>;

// In these three, all rows must be of one batch row and one KV head. Each is fastest if its rows
// are neighbours.
std::vector<Query> attend(const Attention& attention, std::span<const Row> rows,
                          const Trace& trace = {});

// This fills in `dq`.
void add_query_gradients(const Attention& attention, std::span<Query> queries,
                         const Trace& trace = {});

// `queries` are in the order of their tokens. They must include each one whose dout is not zero and
// that sees one of the keys.
std::vector<Key> key_gradients(const Attention& attention, std::span<const Row> keys,
                               std::span<const Softmax* const> queries, const Trace& trace = {});

// `queries` are all those of the head whose dout is not zero.
Sum sink_gradient(const Attention& attention, int64_t head,
                  std::span<const Softmax* const> queries);

}  // namespace ringbench::reference
