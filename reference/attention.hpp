// Attention by its definition, in fp64, for chosen rows. It shares no code with the kernels or the
// plans, and decides for itself who sees whom, so that one mistake cannot sit on both sides of a
// comparison. Inputs are read a row at a time: memory does not grow with the length.
#pragma once

#include <cstdint>
#include <functional>
#include <span>
#include <vector>

namespace ringbench::reference {

using std::int64_t;
using Vector = std::vector<double>;

struct Row {
  int64_t batch = 0;
  int64_t token = 0;
  int64_t head = 0;
};

using Reader = std::function<void(const Row&, std::span<double>)>;

// How often a query takes a key: a way to describe a mistake.
using TimesCounted = std::function<int(const Row& query, int64_t key)>;

struct Attention {
  int64_t queries = 0, keys = 0;
  int64_t heads = 1, kv_heads = 1;
  int64_t head_dim = 0, value_dim = 0;
  Reader q, k, v;
  Reader dout;  // if set, gradients are computed too

  bool causal = false;
  int64_t window = 0;                  // 0 is off
  std::vector<int64_t> lengths;        // real keys per batch row; empty: all
  std::vector<int64_t> query_lengths;  // real queries per batch row; empty: all, or as `lengths`
  std::vector<int64_t> documents;      // lengths, end to end

  double scale = 1;
  double softcap = 0;  // 0 is off
  Vector slopes;       // ALiBi, [batch, heads]; empty is off
  Vector sinks;        // [heads]; empty is off
  // What dropout multiplies a pair's probability by; unset is off.
  std::function<double(const Row& query, int64_t query_position, int64_t key_position)> dropout;
  TimesCounted times_counted;  // if set, it replaces the mask
};

// A vector that is a weighted sum of others, with the magnitudes that bound its rounding error.
struct Sum {
  Vector value;
  double terms = 0;     // root of the sum of the terms' squared norms
  double exposure = 0;  // the error if every weight were off by 1: what underflow is multiplied by
};

struct Query {
  Row row;
  Sum out;
  double lse = 0;
  int64_t keys_seen = 0;
  double score_size = 0;  // the largest |scale| * norm(q) * norm(k): no partial sum exceeds it
  Sum dq;

  // What the keys' gradients need from this query.
  Vector q, dout;
  double delta = 0;        // dout . out
  double delta_terms = 0;  // how far rounding the output by a relative 1 would move it
};

struct Key {
  Sum dk, dv;
};

// The rows must be of one batch row and one KV head, whose keys are read once a pass for all.
std::vector<Query> attend(const Attention& attention, std::span<const Row> rows);

// `queries` are all those of the key's batch row and KV head whose dout is not zero.
Key key_gradients(const Attention& attention, const Row& row,
                  std::span<const Query* const> queries);

}  // namespace ringbench::reference
