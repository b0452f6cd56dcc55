#include "reference/attention.hpp"

#include <algorithm>
#include <cmath>
#include <limits>
#include <numeric>

#include "reference/vectors.hpp"

namespace ringbench::reference {
namespace {

constexpr double kInfinity = std::numeric_limits<double>::infinity();

// Keys [first, last).
struct Keys {
  int64_t first = 0;
  int64_t last = 0;

  void keep(int64_t from, int64_t to) { *this = {std::max(first, from), std::min(last, to)}; }
  bool has(int64_t key) const { return first <= key && key < last; }
};

// Who sees whom, in one batch row.
class Mask {
 public:
  Mask(const Attention& a, int64_t batch)
      : a_(a), keys_(a.lengths.empty() ? a.keys : a.lengths[batch]), queries_(a.queries) {
    if (a.queries == a.keys) queries_ = keys_;
    if (!a.query_lengths.empty()) queries_ = a.query_lengths[batch];
    std::partial_sum(a.documents.begin(), a.documents.end(), std::back_inserter(document_ends_));
  }

  // The real queries are the last positions.
  int64_t position(int64_t query) const { return keys_ - queries_ + query; }

  // Each rule takes keys away from one end or the other.
  Keys keys_of(int64_t query) const {
    if (a_.times_counted) return {0, a_.keys};
    if (query >= queries_) return {};
    const int64_t at = position(query);
    Keys keys{0, keys_};
    if (a_.causal) keys.keep(0, at + 1);
    if (a_.window > 0) keys.keep(at - a_.window + 1, at + a_.window);
    if (!document_ends_.empty()) {
      if (at < 0) return {};
      const auto end = std::ranges::upper_bound(document_ends_, at);
      keys.keep(end == document_ends_.begin() ? 0 : *(end - 1), *end);
    }
    return keys;
  }

  bool counts(const Row& query, int64_t key) const {
    return !a_.times_counted || a_.times_counted(query, key) > 0;
  }

 private:
  const Attention& a_;
  int64_t keys_;
  int64_t queries_;
  std::vector<int64_t> document_ends_;
};

struct KeyRow {
  int64_t token = 0;
  Vector k, v;
  double k_norm = 0, v_norm = 0;

  explicit KeyRow(const Attention& a) : k(a.head_dim), v(a.value_dim) {}

  void read(const Attention& a, const Row& row, bool with_value) {
    token = row.token;
    a.k(row, k);
    k_norm = norm(k);
    if (!with_value) return;
    a.v(row, v);
    v_norm = norm(v);
  }
};

struct Score {
  double value;
  double slope;  // its derivative by q.k
};

Score score(const Attention& a, const Mask& mask, const Query& query, const KeyRow& key) {
  Score s{a.scale * dot(query.q, key.k), a.scale};
  if (a.softcap > 0) {
    const double squashed = std::tanh(s.value / a.softcap);
    s = {a.softcap * squashed, a.scale * (1 - square(squashed))};
  }
  if (!a.slopes.empty()) {
    const auto distance = static_cast<double>(std::abs(mask.position(query.row.token) - key.token));
    s.value -= a.slopes[query.row.batch * a.heads + query.row.head] * distance;
  }
  if (a.times_counted) s.value += std::log(a.times_counted(query.row, key.token));
  return s;
}

double kept(const Attention& a, const Mask& mask, const Query& query, const KeyRow& key) {
  return a.dropout ? a.dropout(query.row, mask.position(query.row.token), key.token) : 1;
}

// One pair's part in the gradients.
struct Gradient {
  double weight;        // of dout in dv
  double dot;           // by q.k: the weight of k in dq, and of q in dk
  double dot_size;      // as `dot`, had nothing cancelled within it
  double dot_by_delta;  // how `dot` moves with the query's delta
};

Gradient gradient(const Attention& a, const Mask& mask, const Query& query, const KeyRow& key) {
  const Score s = score(a, mask, query, key);
  const double p = std::exp(s.value - query.lse);
  const double keep = kept(a, mask, query, key);
  const double centred = keep * dot(query.dout, key.v) - query.delta;
  const double size =
      p * std::abs(a.scale) * std::sqrt(square(centred) + square(query.delta_terms));
  return {p * keep, p * s.slope * centred, size, p * s.slope};
}

// How far underflow in the output, and in its weights, would move the query's delta.
double delta_exposure(const Query& query) {
  return norm(query.dout) * (1 + query.out.exposure / std::sqrt(query.dout.size()));
}

// Calls visit(index of the query, key) for every visible pair, key by key.
template <class Visit>
void for_each_pair(const Attention& a, const Mask& mask, const std::vector<Query>& queries,
                   bool with_values, Visit visit) {
  const Row& first = queries.front().row;
  const int64_t kv_head = first.head / (a.heads / a.kv_heads);
  std::vector<Keys> seen;
  Keys any{a.keys, 0};
  for (const Query& query : queries) {
    const Keys& keys = seen.emplace_back(mask.keys_of(query.row.token));
    if (keys.first < keys.last)
      any = {std::min(any.first, keys.first), std::max(any.last, keys.last)};
  }
  KeyRow key(a);
  for (int64_t j = any.first; j < any.last; ++j) {
    bool read = false;
    for (size_t i = 0; i < queries.size(); ++i) {
      if (!seen[i].has(j) || !mask.counts(queries[i].row, j)) continue;
      if (!read) key.read(a, {first.batch, j, kv_head}, with_values);
      read = true;
      visit(i, key);
    }
  }
}

// lse = log(sum of exp(score)), with the largest score taken out first.
void add_lse(const Attention& a, const Mask& mask, std::vector<Query>& queries) {
  Vector largest(queries.size(), -kInfinity);
  Vector sum(queries.size());
  const auto include = [&](size_t i, double s) {
    sum[i] =
        s > largest[i] ? sum[i] * std::exp(largest[i] - s) + 1 : sum[i] + std::exp(s - largest[i]);
    largest[i] = std::max(largest[i], s);
  };
  for_each_pair(a, mask, queries, false, [&](size_t i, const KeyRow& key) {
    include(i, score(a, mask, queries[i], key).value);
    queries[i].keys_seen += 1;
    queries[i].score_size = std::max(queries[i].score_size, key.k_norm);
  });
  for (size_t i = 0; i < queries.size(); ++i) {
    Query& query = queries[i];
    if (!a.sinks.empty() && a.sinks[query.row.head] > -kInfinity)
      include(i, a.sinks[query.row.head]);
    query.lse = largest[i] + std::log(sum[i]);
    if (query.keys_seen > 0) query.score_size *= std::abs(a.scale) * norm(query.q);
  }
}

// out = sum of exp(score - lse) * v
void add_output(const Attention& a, const Mask& mask, std::vector<Query>& queries) {
  Vector heaviest(queries.size());
  for_each_pair(a, mask, queries, true, [&](size_t i, const KeyRow& key) {
    Query& query = queries[i];
    const double p = std::exp(score(a, mask, query, key).value - query.lse);
    const double keep = kept(a, mask, query, key);
    add(query.out.value, p * keep, key.v);
    query.out.terms += square(p * keep * key.v_norm);
    query.out.exposure += keep * key.v_norm;
    heaviest[i] = std::max(heaviest[i], p);
    for (size_t d = 0; d < query.dout.size(); ++d) {
      query.delta_terms += square(query.dout[d] * p * keep * key.v[d]);
    }
  });
  for (size_t i = 0; i < queries.size(); ++i) {
    queries[i].out.terms = std::sqrt(queries[i].out.terms);
    queries[i].out.exposure *= heaviest[i];  // weights are stored relative to the heaviest
  }
}

void add_query_gradient(const Attention& a, const Mask& mask, std::vector<Query>& queries) {
  for (Query& query : queries) {
    if (query.keys_seen == 0) continue;
    query.delta = dot(query.dout, query.out.value);
    for (size_t d = 0; d < query.dout.size(); ++d) {
      query.delta_terms += square(query.dout[d] * query.out.value[d]);
    }
    query.delta_terms = std::sqrt(query.delta_terms);
  }
  std::vector<Vector> dq_by_delta(queries.size(), Vector(a.head_dim));
  for_each_pair(a, mask, queries, true, [&](size_t i, const KeyRow& key) {
    const Gradient g = gradient(a, mask, queries[i], key);
    add(queries[i].dq.value, g.dot, key.k);
    add(dq_by_delta[i], g.dot_by_delta, key.k);
    queries[i].dq.terms += square(g.dot_size * key.k_norm);
    queries[i].dq.exposure += square(a.scale * key.k_norm);
  });
  for (size_t i = 0; i < queries.size(); ++i) {
    Sum& dq = queries[i].dq;
    if (queries[i].keys_seen == 0) continue;
    const double by_delta = norm(dq_by_delta[i]);
    dq.terms = std::sqrt(dq.terms + square(queries[i].delta_terms * by_delta));
    dq.exposure = std::sqrt(dq.exposure + square(delta_exposure(queries[i]) * by_delta));
  }
}

}  // namespace

std::vector<Query> attend(const Attention& a, std::span<const Row> rows) {
  std::vector<Query> queries;
  for (const Row& row : rows) {
    // g++ 12 destroys an inner aggregate twice if its type is left out and a later member throws.
    Query query{.row = row, .out = Sum{Vector(a.value_dim)}, .q = Vector(a.head_dim)};
    a.q(row, query.q);
    if (a.dout) {
      query.dq.value.resize(a.head_dim);
      query.dout.resize(a.value_dim);
      a.dout(row, query.dout);
    }
    queries.push_back(std::move(query));
  }
  if (queries.empty()) return queries;
  const Mask mask(a, rows.front().batch);
  add_lse(a, mask, queries);
  add_output(a, mask, queries);
  if (a.dout) add_query_gradient(a, mask, queries);
  return queries;
}

Key key_gradients(const Attention& a, const Row& row, std::span<const Query* const> queries) {
  const Mask mask(a, row.batch);
  KeyRow key(a);
  key.read(a, row, true);
  Key result{{Vector(a.head_dim)}, {Vector(a.value_dim)}};
  for (const Query* query : queries) {
    if (!mask.keys_of(query->row.token).has(row.token) || !mask.counts(query->row, row.token))
      continue;
    const Gradient g = gradient(a, mask, *query, key);
    const double q_squared = dot(query->q, query->q);
    const double dout_squared = dot(query->dout, query->dout);
    add(result.dk.value, g.dot, query->q);
    add(result.dv.value, g.weight, query->dout);
    result.dk.terms += square(g.dot_size) * q_squared;
    result.dv.terms += square(g.weight) * dout_squared;
    result.dk.exposure +=
        (square(a.scale) + square(delta_exposure(*query) * g.dot_by_delta)) * q_squared;
    result.dv.exposure += dout_squared;
  }
  for (Sum* sum : {&result.dk, &result.dv}) {
    sum->terms = std::sqrt(sum->terms);
    sum->exposure = std::sqrt(sum->exposure);
  }
  return result;
}

}  // namespace ringbench::reference
