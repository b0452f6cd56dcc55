#include "reference/attention.hpp"

#include <algorithm>
#include <array>
#include <cmath>

#include "reference/vectors.hpp"

namespace ringbench::reference {
namespace {

struct KeyRow {
  int64_t token = -1;
  Vector k, v, v_squared;
  double k_norm = 0, v_norm = 0;

  explicit KeyRow(const Attention& a) : k(a.head_dim), v(a.value_dim), v_squared(a.value_dim) {}

  void read(const Attention& a, const Row& row, bool with_value) {
    token = row.token;
    a.k(row, k);
    k_norm = norm(k);
    if (!with_value) return;
    a.v(row, v);
    v_norm = norm(v);
    std::ranges::transform(v, v_squared.begin(), square);
  }
};

// A query and a key that it sees.
struct Pair {
  const Query* query = nullptr;
  const KeyRow* key = nullptr;
  size_t index = 0;      // It is the place of the query, or of the key, in the rows asked for.
  int64_t position = 0;  // It is the query's.
  double score = 0;      // It starts as the mask's bias.
  double slope = 0;      // This is the score's derivative by q . k.
  double p = 0;          // This is the probability, before dropout.
};

// Pairs are taken some at a time, and one step is done for all before the next. The processor can
// then overlap them, which is faster.
void add_scores(const Attention& a, std::span<Pair> pairs) {
  for (Pair& pair : pairs) {
    double score = a.scale * dot(pair.query->q, pair.key->k);
    pair.slope = a.scale;
    if (a.softcap > 0) {
      const double squashed = std::tanh(score / a.softcap);
      score = a.softcap * squashed;
      pair.slope = a.scale * (1 - square(squashed));
    }
    if (!a.slopes.empty()) {
      const Row& row = pair.query->softmax.row;
      const auto distance = static_cast<double>(std::abs(pair.position - pair.key->token));
      score -= a.slopes[row.batch * a.heads + row.head] * distance;
    }
    pair.score += score;
  }
}

void add_probabilities(std::span<Pair> pairs) {
  for (Pair& pair : pairs) pair.p = std::exp(pair.score - pair.query->softmax.lse);
}

double kept(const Attention& a, const Pair& pair) {
  return a.dropout ? a.dropout(pair.query->softmax.row, pair.position, pair.key->token) : 1;
}

// One pair's part in the gradients.
struct Gradient {
  double weight;        // The weight of dout in dv.
  double dot;           // The gradient by q . k, which is the weight of k in dq and of q in dk.
  double dot_squared;   // The square of `dot`, had nothing cancelled within it.
  double from_delta;    // The part of that which is delta's.
  double products;      // The most that `dot` could have from dout . v, given their norms.
  double dot_by_delta;  // How `dot` moves with the query's delta.
};

Gradient gradient(const Attention& a, const Pair& pair) {
  const Softmax& softmax = pair.query->softmax;
  const double keep = kept(a, pair);
  const double centred = keep * dot(pair.query->dout, pair.key->v) - softmax.delta;
  const double from_delta = square(pair.p * a.scale * softmax.delta_terms);
  return {.weight = pair.p * keep,
          .dot = pair.p * pair.slope * centred,
          .dot_squared = square(pair.p * a.scale * centred) + from_delta,
          .from_delta = from_delta,
          .products = pair.p * a.scale * keep * softmax.dout_norm * pair.key->v_norm,
          .dot_by_delta = pair.p * pair.slope};
}

// The keys are read a tile at a time, once for all the queries.
constexpr int64_t kTile = 32;

// The first key from `from` on that lies within any of the reaches, or INT64_MAX.
int64_t next_key_in_reach(const std::vector<Reach>& reaches, int64_t from) {
  int64_t next = INT64_MAX;
  for (const Reach& reach : reaches) {
    if (const int64_t key = std::max(from, reach.first); key < reach.last)
      next = std::min(next, key);
  }
  return next;
}

enum class Pass { scores, output, gradient };

// Calls visit(pairs) for each query's visible pairs in each tile, in the order of the keys. They
// have their scores.
template <class Visit>
void for_each_tile(const Attention& a, std::span<const Query> queries, Pass pass, Visit visit) {
  const Row& any = queries.front().softmax.row;
  const int64_t kv_head = any.head / (a.heads / a.kv_heads);
  std::vector<Reach> reaches(queries.size());
  for (size_t i = 0; i < queries.size(); ++i) {
    if (pass == Pass::gradient && queries[i].dout.empty()) continue;
    reaches[i] = a.mask.reach(any.batch, queries[i].softmax.row.token);
  }
  std::vector<KeyRow> tile(kTile, KeyRow(a));
  std::array<Pair, kTile> pairs;
  for (int64_t begin = next_key_in_reach(reaches, 0); begin < INT64_MAX;
       begin = next_key_in_reach(reaches, begin + kTile)) {
    for (size_t i = 0; i < queries.size(); ++i) {
      const int64_t first = std::max(begin, reaches[i].first);
      const int64_t last = std::min(begin + kTile, reaches[i].last);
      if (first >= last) continue;
      std::array<double, kTile> bias{};
      if (a.mask.add_bias)
        a.mask.add_bias(queries[i].softmax.row, first, std::span(bias).first(last - first));
      size_t count = 0;
      for (int64_t j = first; j < last; ++j) {
        if (bias[j - first] == kHidden) continue;
        KeyRow& key = tile[j - begin];
        if (key.token != j) key.read(a, {any.batch, j, kv_head}, pass != Pass::scores);
        pairs[count++] = {.query = &queries[i],
                          .key = &key,
                          .index = i,
                          .position = reaches[i].position,
                          .score = bias[j - first]};
      }
      if (count == 0) continue;
      add_scores(a, std::span(pairs).first(count));
      visit(std::span(pairs).first(count));
    }
  }
}

// Calls visit(pair) for every visible pair, with its probability.
template <class Visit>
void for_each_pair(const Attention& a, std::span<const Query> queries, Pass pass, Visit visit) {
  for_each_tile(a, queries, pass, [&](std::span<Pair> pairs) {
    add_probabilities(pairs);
    std::ranges::for_each(pairs, visit);
  });
}

// Adds a term's vector to its sum. The terms of a sum come in the order of their tokens, and
// `first_token` keeps the first one's.
inline void add_term(Sum& sum, int64_t& first_token, const Term& term, const Trace& trace) {
  add(sum.value, term.weight, term.vector);
  if (sum.count++ == 0) first_token = term.token;
  sum.span = term.token - first_token + 1;
  if (trace) trace(term);
}

// lse = log(sum of exp(score)), with the largest score taken out first.
void add_lse(const Attention& a, std::vector<Query>& queries) {
  Vector largest(queries.size(), kHidden);
  Vector sum(queries.size());
  const auto include = [&](size_t i, std::span<const Pair> pairs) {
    const double top = std::max(largest[i], std::ranges::max(pairs, {}, &Pair::score).score);
    if (top > largest[i]) sum[i] *= std::exp(largest[i] - top);
    largest[i] = top;
    for (const Pair& pair : pairs) sum[i] += std::exp(pair.score - top);
  };
  for_each_tile(a, queries, Pass::scores, [&](std::span<const Pair> pairs) {
    include(pairs.front().index, pairs);
    Softmax& softmax = queries[pairs.front().index].softmax;
    softmax.keys_seen += std::ssize(pairs);
    for (const Pair& pair : pairs)
      softmax.score_size = std::max(softmax.score_size, pair.key->k_norm);
  });
  for (size_t i = 0; i < queries.size(); ++i) {
    Softmax& softmax = queries[i].softmax;
    if (softmax.keys_seen > 0) {
      softmax.score_size *= std::abs(a.scale) * norm(queries[i].q);
      softmax.top_score = largest[i];
    } else {
      queries[i].dout.clear();  // It reaches no gradient, and may be padding that holds NaN.
    }
    if (!a.sinks.empty() && a.sinks[softmax.row.head] > kHidden)
      include(i, std::array{Pair{.score = a.sinks[softmax.row.head]}});
    softmax.lse = largest[i] + std::log(sum[i]);
  }
}

// out = sum of exp(score - lse) * v
void add_output(const Attention& a, std::vector<Query>& queries, const Trace& trace) {
  Vector heaviest(queries.size());
  std::vector<int64_t> first_keys(queries.size());
  std::vector<Vector> dout_squared(queries.size());
  for (size_t i = 0; i < queries.size(); ++i)
    std::ranges::transform(queries[i].dout, std::back_inserter(dout_squared[i]), square);
  for_each_pair(a, queries, Pass::output, [&](const Pair& pair) {
    const size_t i = pair.index;
    Query& query = queries[i];
    const KeyRow& key = *pair.key;
    const double p = pair.p;
    const double keep = kept(a, pair);
    add_term(query.out, first_keys[i], {Term::Of::out, i, key.token, p * keep, key.v, key.v_norm},
             trace);
    query.out.terms += square(p * keep * key.v_norm);
    query.out.exposure += keep * key.v_norm;
    heaviest[i] = std::max(heaviest[i], p);
    if (!query.dout.empty())
      query.softmax.delta_terms += square(p * keep) * dot(dout_squared[i], key.v_squared);
  });
  for (size_t i = 0; i < queries.size(); ++i) {
    queries[i].out.terms = std::sqrt(queries[i].out.terms);
    queries[i].out.exposure *= heaviest[i];  // Weights are stored relative to the heaviest.
  }
}

void add_delta(Query& query) {
  if (query.dout.empty()) return;
  Softmax& softmax = query.softmax;
  softmax.dout_norm = norm(query.dout);
  softmax.delta = dot(query.dout, query.out.value);
  for (size_t d = 0; d < query.dout.size(); ++d)
    softmax.delta_terms += square(query.dout[d] * query.out.value[d]);
  softmax.delta_terms = std::sqrt(softmax.delta_terms);
  softmax.delta_exposure =
      softmax.dout_norm * (1 + query.out.exposure / std::sqrt(query.dout.size()));
}

void read_query(const Attention& a, Query& query) {
  query.q.resize(a.head_dim);
  a.q(query.softmax.row, query.q);
  if (!a.dout) return;
  query.dout.resize(a.value_dim);
  a.dout(query.softmax.row, query.dout);
  if (std::ranges::all_of(query.dout, [](double value) { return value == 0; })) query.dout.clear();
}

// Averages the noise of a sum's terms. A few large terms decide a sum whose signs are random, and
// many small ones may decide one whose signs agree, so the larger of two means is taken.
class MeanNoise {
 public:
  void add(double term, double noise) {
    terms_ += term;
    noisy_terms_ += term * noise;
    squares_ += square(term);
    noisy_squares_ += square(term * noise);
  }
  double value() const {
    if (squares_ == 0) return 0;
    return std::max(noisy_terms_ / terms_, std::sqrt(noisy_squares_ / squares_));
  }

 private:
  double terms_ = 0, noisy_terms_ = 0, squares_ = 0, noisy_squares_ = 0;
};

// Sums the gradients of a few keys, query by query.
class KeySums {
 public:
  KeySums(const Attention& a, std::span<const Row> rows, const Trace& trace)
      : a_(a),
        rows_(rows),
        trace_(trace),
        keys_(rows.size(), KeyRow(a)),
        firsts_(rows.size()),
        dk_noise_(rows.size()),
        dv_noise_(rows.size()) {
    Key zero;
    zero.dk.value.resize(a.head_dim);
    zero.dv.value.resize(a.value_dim);
    sums_.assign(rows.size(), zero);
  }

  void add_query(const Softmax& softmax) {
    const Reach reach = a_.mask.reach(softmax.row.batch, softmax.row.token);
    pairs_.clear();
    for (size_t i = 0; i < rows_.size(); ++i) {
      if (!reach.has(rows_[i].token)) continue;
      double bias = 0;
      if (a_.mask.add_bias) a_.mask.add_bias(softmax.row, rows_[i].token, {&bias, 1});
      if (bias == kHidden) continue;
      if (keys_[i].token < 0) keys_[i].read(a_, rows_[i], true);
      pairs_.push_back({.query = &query_,
                        .key = &keys_[i],
                        .index = i,
                        .position = reach.position,
                        .score = bias});
    }
    if (pairs_.empty()) return;
    read(softmax);
    if (query_.dout.empty()) return;
    add_scores(a_, pairs_);
    add_probabilities(pairs_);
    for (const Pair& pair : pairs_) add_pair(pair);
  }

  std::vector<Key> finish() {
    for (size_t i = 0; i < sums_.size(); ++i) {
      Key& key = sums_[i];
      key.dk.noise = dk_noise_[i].value();
      key.dv.noise = dv_noise_[i].value();
      for (Sum* sum : {&key.dk, &key.dv}) {
        sum->terms = std::sqrt(sum->terms);
        sum->exposure = std::sqrt(sum->exposure);
        sum->products = std::sqrt(sum->products);
        sum->from_delta = std::sqrt(sum->from_delta);
      }
    }
    return std::move(sums_);
  }

 private:
  void read(const Softmax& softmax) {
    query_.softmax = softmax;
    read_query(a_, query_);
    q_norm_ = norm(query_.q);
    dout_norm_ = norm(query_.dout);
  }

  void add_pair(const Pair& pair) {
    const size_t i = pair.index;
    const Gradient g = gradient(a_, pair);
    const int64_t token = query_.softmax.row.token;
    auto& [dk, dv] = sums_[i];
    add_term(dk, firsts_[i], {Term::Of::dk, i, token, g.dot, query_.q, q_norm_}, trace_);
    add_term(dv, firsts_[i], {Term::Of::dv, i, token, g.weight, query_.dout, dout_norm_}, trace_);
    dk.terms += g.dot_squared * square(q_norm_);
    dk.from_delta += g.from_delta * square(q_norm_);
    dk.products += square(g.products * q_norm_);
    dv.terms += square(g.weight * dout_norm_);
    dk_noise_[i].add(std::sqrt(g.dot_squared) * q_norm_, query_.softmax.noise);
    dv_noise_[i].add(g.weight * dout_norm_, query_.softmax.noise);
    const double by_underflow = query_.softmax.delta_exposure * g.dot_by_delta;
    dk.exposure += (square(a_.scale) + square(by_underflow)) * square(q_norm_);
    dv.exposure += square(dout_norm_);
  }

  const Attention& a_;
  std::span<const Row> rows_;
  const Trace& trace_;
  std::vector<KeyRow> keys_;  // Each is read when it is first seen, since padding may hold NaN.
  std::vector<int64_t> firsts_;
  std::vector<MeanNoise> dk_noise_, dv_noise_;
  std::vector<Key> sums_;
  Query query_;
  std::vector<Pair> pairs_;
  double q_norm_ = 0, dout_norm_ = 0;
};

}  // namespace

std::vector<Query> attend(const Attention& a, std::span<const Row> rows, const Trace& trace) {
  std::vector<Query> queries(rows.size());
  for (size_t i = 0; i < rows.size(); ++i) {
    queries[i].softmax.row = rows[i];
    queries[i].out.value.resize(a.value_dim);
    read_query(a, queries[i]);
  }
  if (queries.empty()) return queries;
  add_lse(a, queries);
  add_output(a, queries, trace);
  for (Query& query : queries) add_delta(query);
  return queries;
}

void add_query_gradients(const Attention& a, std::span<Query> queries, const Trace& trace) {
  if (queries.empty()) return;
  for (Query& query : queries) query.dq.value.resize(a.head_dim);
  std::vector<Vector> dq_by_delta(queries.size(), Vector(a.head_dim));
  std::vector<int64_t> first_keys(queries.size());
  for_each_pair(a, queries, Pass::gradient, [&](const Pair& pair) {
    const Gradient g = gradient(a, pair);
    const size_t i = pair.index;
    const KeyRow& key = *pair.key;
    Sum& dq = queries[i].dq;
    add_term(dq, first_keys[i], {Term::Of::dq, i, key.token, g.dot, key.k, key.k_norm}, trace);
    add(dq_by_delta[i], g.dot_by_delta, key.k);
    dq.terms += g.dot_squared * square(key.k_norm);
    dq.products += square(g.products * key.k_norm);
    dq.exposure += square(a.scale * key.k_norm);
  });
  for (size_t i = 0; i < queries.size(); ++i) {
    Sum& dq = queries[i].dq;
    const Softmax& softmax = queries[i].softmax;
    const double by_delta = norm(dq_by_delta[i]);
    dq.terms = std::sqrt(dq.terms + square(softmax.delta_terms * by_delta));
    dq.products = std::sqrt(dq.products);
    dq.exposure = std::sqrt(dq.exposure + square(softmax.delta_exposure * by_delta));
  }
}

std::vector<Key> key_gradients(const Attention& a, std::span<const Row> keys,
                               std::span<const Softmax* const> queries, const Trace& trace) {
  KeySums sums(a, keys, trace);
  for (const Softmax* query : queries) sums.add_query(*query);
  return sums.finish();
}

// A sink is a key whose value is zero, so its score's gradient is -p * delta.
Sum sink_gradient(const Attention& a, int64_t head, std::span<const Softmax* const> queries) {
  Sum sum{.value = {0}};
  MeanNoise noise;
  for (const Softmax* query : queries) {
    const double p = std::exp(a.sinks[head] - query->lse);
    sum.value[0] -= p * query->delta;
    sum.terms += square(p * query->delta) + square(p * query->delta_terms);
    sum.exposure += square(p * query->delta_exposure);
    noise.add(p * (std::abs(query->delta) + query->delta_terms), query->noise);
  }
  sum.noise = noise.value();
  sum.terms = std::sqrt(sum.terms);
  sum.exposure = std::sqrt(sum.exposure);
  return sum;
}

}  // namespace ringbench::reference
