#include <gtest/gtest.h>

#include <array>
#include <cmath>
#include <random>

#include "reference/attention.hpp"
#include "reference/vectors.hpp"
#include "tool/verify/inputs.hpp"

namespace ringbench::reference {
namespace {

// One batch row of attention with two query heads on one KV head, and tensors that can be nudged.
struct Problem {
  enum Which { kQ, kK, kV, kDout };
  static constexpr int64_t kHeads = 2, kDim = 3, kLength = 24;

  Problem() {
    std::mt19937 random(7);
    for (const Which which : {kQ, kK, kV, kDout}) {
      tensors[which].resize(kLength * kHeads * kDim);
      for (double& value : tensors[which]) value = std::normal_distribution()(random);
    }
    a.q = reader(kQ);
    a.k = reader(kK);
    a.v = reader(kV);
    a.dout = reader(kDout);
  }

  double& at(Which which, const Row& row, size_t d) {
    return tensors[which][(row.token * kHeads + row.head) * kDim + d];
  }

  Reader reader(Which which) {
    return [this, which](const Row& row, std::span<double> values) {
      for (size_t d = 0; d < values.size(); ++d) values[d] = at(which, row, d);
    };
  }

  std::vector<Query> solve() {
    std::vector<Row> rows(rules.queries * kHeads);
    for (int64_t i = 0; i < std::ssize(rows); ++i) rows[i] = {0, i / kHeads, i % kHeads};
    a.mask = mask_of(rules);
    std::vector<Query> queries = attend(a, rows);
    add_query_gradients(a, queries);
    return queries;
  }

  // The derivative of sum(out * dout), by central differences.
  double slope(Which which, const Row& row, size_t d) { return slope(at(which, row, d)); }
  double slope(double& input) {
    constexpr double kStep = 1e-5;
    double difference = 0;
    for (const double sign : {1, -1}) {
      input += sign * kStep;
      for (const Query& query : solve()) difference += sign * dot(query.dout, query.out.value);
      input -= sign * kStep;
    }
    return difference / (2 * kStep);
  }

  std::array<Vector, 4> tensors;
  MaskRules rules{.queries = kLength, .keys = kLength};
  Attention a{.heads = kHeads, .head_dim = kDim, .value_dim = kDim, .scale = 0.7};
};

void expect_gradients_match_differences(Problem& p) {
  const std::vector<Query> queries = p.solve();
  std::vector<const Softmax*> all;
  for (const Query& query : queries) {
    all.push_back(&query.softmax);
    EXPECT_NEAR(query.dq.value[1], p.slope(Problem::kQ, query.softmax.row, 1), 1e-7);
  }
  for (Row row; row.token < p.rules.keys; ++row.token) {
    const Key key = key_gradients(p.a, std::array{row}, all).front();
    EXPECT_NEAR(key.dk.value[0], p.slope(Problem::kK, row, 0), 1e-7);
    EXPECT_NEAR(key.dv.value[2], p.slope(Problem::kV, row, 2), 1e-7);
  }
}

TEST(Reference, GradientsMatchFiniteDifferences) {
  Problem p;
  expect_gradients_match_differences(p);
}

TEST(Reference, GradientsMatchFiniteDifferencesWithEveryModifier) {
  Problem p;
  p.rules.queries = 20;
  p.rules.causal = true;
  p.rules.window = 9;
  p.rules.lengths = {18};
  p.rules.pack({5, 19});
  p.a.softcap = 1.5;
  p.a.slopes = {0.25, 0.0625};
  p.a.sinks = {0.3, -1};
  p.a.dropout = [](const Row& query, int64_t position, int64_t key) {
    return (query.head + position + key) % 3 == 0 ? 0 : 1.5;
  };
  expect_gradients_match_differences(p);
}

TEST(Reference, GradientsMatchFiniteDifferencesUnderRunsAndCachedPrefixes) {
  for (const bool top_left : {false, true}) {
    Problem p;
    p.rules.queries = 13;
    p.rules.window_left = 5;
    p.rules.window_right = 1;
    p.rules.chunk = 7;
    p.rules.block_causal = 3;
    p.rules.top_left = top_left;
    p.rules.pack({5, 19}, {2, 11});
    p.a.slopes = {0.25, 0.0625};
    expect_gradients_match_differences(p);
  }
}

TEST(Reference, GradientsMatchFiniteDifferencesUnderAnyPattern) {
  Problem p;
  p.rules.pattern = [](const Row& query, int64_t first, std::span<double> bias) {
    for (int64_t i = 0; i < std::ssize(bias); ++i) {
      const int64_t mixed = query.token * 7 + (first + i) * 3 + query.head;
      bias[i] += mixed % 4 == 0 ? kHidden : static_cast<double>(mixed % 5) / 4;
    }
  };
  p.rules.real_keys = {std::vector(Problem::kLength, true)};
  p.rules.real_keys[0][5] = false;
  expect_gradients_match_differences(p);
}

TEST(Reference, TheSinksGradientMatchesFiniteDifferences) {
  Problem p;
  p.rules.causal = true;
  p.a.sinks = {0.3, -1};
  const std::vector<Query> queries = p.solve();
  std::vector<const Softmax*> of_head;
  for (const Query& query : queries) {
    if (query.softmax.row.head == 1) of_head.push_back(&query.softmax);
  }
  EXPECT_NEAR(sink_gradient(p.a, 1, of_head).value[0], p.slope(p.a.sinks[1]), 1e-7);
}

TEST(Reference, QueriesAreTheLastPositions) {
  Problem p;
  p.rules.keys = 13;
  p.rules.queries = 3;
  p.rules.causal = true;
  const std::vector<Query> queries = p.solve();
  for (int64_t i = 0; i < 3; ++i) EXPECT_EQ(queries[2 * i].softmax.keys_seen, 11 + i);
}

TEST(Reference, ARowThatSeesNothingIsEmpty) {
  Problem p;
  p.rules.keys = 2;
  p.rules.queries = 3;
  p.rules.causal = true;
  const Query first = p.solve().front();
  EXPECT_EQ(first.out.value, Vector(3));
  EXPECT_EQ(first.dq.value, Vector(3));
  EXPECT_EQ(first.softmax.lse, -INFINITY);
}

TEST(Alibi, SlopesAreThePapers) {
  EXPECT_DOUBLE_EQ(alibi_slope(0, 8), 0.5);
  EXPECT_DOUBLE_EQ(alibi_slope(7, 8), 1.0 / 256);
  EXPECT_DOUBLE_EQ(alibi_slope(7, 12), 1.0 / 256);
  EXPECT_DOUBLE_EQ(alibi_slope(8, 12), std::pow(2, -0.5));
  EXPECT_DOUBLE_EQ(alibi_slope(11, 12), std::pow(2, -3.5));
}

}  // namespace
}  // namespace ringbench::reference
