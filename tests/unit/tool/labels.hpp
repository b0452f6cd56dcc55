// The numbers that the proof runs on, and what they must come to.
#pragma once

#include <cmath>
#include <string_view>

#include "kernels/random.hpp"
#include "kernels/tensor.hpp"
#include "tool/problem/tensors.hpp"

namespace ringbench::proof {

using Label = uint64_t;

struct Flaw {
  std::string what;
};

inline void require(bool condition, const char* otherwise) {
  if (!condition) throw Flaw{otherwise};
}

// The definition of the masks, written out again for one query.
class Query {
 public:
  Query(const Case& c, int64_t b, int64_t query) : c_(c), end_(c.real_keys(b)) {
    if (c.query_documents.empty()) {
      place_in_batch_row(c.real_queries(b), query);
    } else {
      place_in_own_document(query);
    }
  }

  bool sees(int64_t key) const {
    const MaskEdges& edges = c_.edges;
    const auto run = [&](int64_t position, int64_t length) {
      return std::floor(static_cast<double>(position - begin_) / static_cast<double>(length));
    };
    const auto [left, right] = edges.window_size;
    if (key < begin_ || key >= end_) return false;
    if (edges.window > 0 && std::abs(position_ - key) >= edges.window) return false;
    if (left >= 0 && key < position_ - left) return false;
    if (right >= 0 && key > position_ + right) return false;
    if (edges.chunk > 0 && run(key, edges.chunk) != run(position_, edges.chunk)) return false;
    if (edges.block_causal > 0)
      return run(key, edges.block_causal) <= run(position_, edges.block_causal);
    return !is_causal(c_.mask) || key <= position_;
  }

 private:
  bool is_top_left() const { return c_.edges.align == CausalAlign::top_left; }

  void place_in_batch_row(int64_t queries, int64_t query) {
    position_ = is_top_left() ? query : end_ - queries + query;
    const bool has_no_document = !c_.documents.empty() && (position_ < 0 || position_ >= end_);
    if (query >= queries || has_no_document) end_ = 0;
    for (const int64_t length : c_.documents) {
      if (position_ < begin_ + length) {
        end_ = std::min(end_, begin_ + length);
        return;
      }
      begin_ += length;
    }
  }

  void place_in_own_document(int64_t query) {
    size_t document = 0;
    for (; query >= c_.query_documents[document]; ++document) {
      query -= c_.query_documents[document];
      begin_ += c_.documents[document];
    }
    end_ = std::min(end_, begin_ + c_.documents[document]);
    const int64_t queries = std::min(c_.query_documents[document], end_ - begin_);
    position_ = is_top_left() ? begin_ + query : end_ - queries + query;
    if (query >= queries) end_ = 0;
  }

  const Case& c_;
  int64_t begin_ = 0;  // Its document has the real keys from this one,
  int64_t end_;        // and before this. It is 0 if the query is in none.
  int64_t position_ = 0;
};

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
      const Query defined(c, b, query);
      for (int64_t key = 0; key < c.seq_len; ++key) {
        if (!defined.sees(key)) continue;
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
