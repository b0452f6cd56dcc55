// The numbers that the proof runs on, and what they must come to.
#pragma once

#include <string_view>

#include "kernels/random.hpp"
#include "kernels/tensor.hpp"
#include "tool/problem/case.hpp"

namespace ringbench::proof {

using Label = uint64_t;

struct Flaw {
  std::string what;
};

inline void require(bool condition, const char* otherwise) {
  if (!condition) throw Flaw{otherwise};
}

// The interface's definition, written out again.
inline bool visible(const Case& c, int64_t b, int64_t query, int64_t key) {
  const int64_t position = c.real_keys(b) - c.real_queries(b) + query;
  if (query >= c.real_queries(b) || key >= c.real_keys(b)) return false;
  if (is_causal(c.mask) && key > position) return false;
  if (c.edges.window > 0 && std::abs(position - key) >= c.edges.window) return false;
  int64_t begin = 0;
  for (const int64_t length : c.documents) {
    if (key >= begin && key < begin + length) return position >= begin && position < begin + length;
    begin += length;
  }
  return true;
}

inline Label label(TensorId tensor, int64_t b, int64_t token, int64_t head) {
  return row_key(name_of(tensor)[0], b, token, head);
}

inline Label pair_label(Label q, Label k, Label v) { return derive(derive(q, k), v); }

template <class Visit>
void for_each_row(const Shape& shape, Visit visit) {
  for (int64_t b = 0; b < shape.batch; ++b) {
    for (int64_t row = 0; row < shape.rows; ++row) {
      for (int64_t head = 0; head < shape.heads; ++head) visit(b, row, head);
    }
  }
}

// The labels that the outputs must come to, from the definition alone. An LSE gets its output's.
class Answers {
 public:
  explicit Answers(const Case& c)
      : c_(c), by_query_(c.batch * c.query_len * c.heads), by_key_(c.batch * c.seq_len * c.heads) {
    for_each_row({c.batch, c.query_len, 1}, [&](int64_t b, int64_t query, int64_t) {
      for (int64_t key = 0; key < c.seq_len; ++key) {
        if (!visible(c, b, query, key)) continue;
        for (int64_t head = 0; head < c.heads; ++head) add(b, query, key, head);
      }
    });
  }

  Label of(TensorId tensor, int64_t b, int64_t token, int64_t head) const {
    if (is_per_key(tensor)) return by_key_.at(index(b, c_.seq_len, token, head));
    const Label sink = c_.sinks && tensor != TensorId::dq ? label(TensorId::sinks, 0, 0, head) : 0;
    return by_query_.at(index(b, c_.query_len, token, head)) + sink;
  }

 private:
  int64_t index(int64_t b, int64_t length, int64_t token, int64_t head) const {
    return (b * length + token) * c_.heads + head;
  }

  void add(int64_t b, int64_t query, int64_t key, int64_t head) {
    const int64_t kv_head = head / c_.group();
    const Label pair =
        pair_label(label(TensorId::q, b, query, head), label(TensorId::k, b, key, kv_head),
                   label(TensorId::v, b, key, kv_head));
    by_query_[index(b, c_.query_len, query, head)] += pair;
    by_key_[index(b, c_.seq_len, key, kv_head)] += pair;
  }

  const Case& c_;
  std::vector<Label> by_query_, by_key_;
};

}  // namespace ringbench::proof
