// The two calls that other programs use.
#include <gtest/gtest.h>

#include <array>

#include "tests/support/threaded_ranks.hpp"
#include "tool/plan/algorithms.hpp"
#include "tool/problem/fail.hpp"
#include "tool/run/ring_attention.hpp"
#include "tool/run/tree_attn_decode.hpp"
#include "tool/verify/expected.hpp"

namespace ringbench {
namespace {

using Floats = std::vector<float>;

constexpr int64_t kBatch = 2, kLength = 16, kDim = 12;

Floats rows_of(const InputTensor& source, const Shard& shard) {
  Floats values(source.shape.batch * shard.size() * source.shape.dim);
  for (int64_t i = 0; i < source.shape.batch * shard.size(); ++i) {
    source.read({i / shard.size(), shard.token(i % shard.size()), 0},
                std::span(values).subspan(i * source.shape.dim, source.shape.dim));
  }
  return values;
}

void expect_rows(const Floats& actual, const std::vector<ExpectedRow>& expected,
                 const Shard& shard) {
  ASSERT_EQ(std::ssize(actual), kBatch * shard.size() * kDim);
  for (int64_t i = 0; i < std::ssize(actual); ++i) {
    const int64_t row = i / kDim;
    const ExpectedRow& wanted =
        expected[row / shard.size() * kLength + shard.token(row % shard.size())];
    ASSERT_NEAR(actual[i], wanted.value[i % kDim], wanted.bound) << i;
  }
}

TEST(RingAttentionLayer, MatchesTheReferenceHoweverItIsSharded) {
  const Job job{{.seq_len = kLength,
                 .query_len = kLength,
                 .batch = kBatch,
                 .heads = 4,
                 .kv_heads = 2,
                 .head_dim = 4,
                 .value_dim = 4,
                 .dtype = DType::fp32,
                 .scale = 0.5,
                 .backward = true,
                 .packing = Packing::qkvpacked,
                 .layer = {kDim, true}}};
  const Plan plan = plan_of(job.c);
  const Sample sample = sample_of(job, plan);
  const Inputs inputs = inputs_of(job, plan, sample, Pattern::random);
  ParallelFor parallel(1);
  const Expected expected = expected_of(job.c, sample, inputs, parallel);
  const auto whole = [&](TensorId name) {
    return rows_of(inputs.at(name), Shard::whole(inputs.at(name).shape.rows));
  };
  const Floats gain = whole(TensorId::norm_gain), qkv = whole(TensorId::w_qkv),
               out_weights = whole(TensorId::w_out);

  for (int bits = 0; bits < 16; ++bits) {
    const RingAttention::Options options{.dim = kDim,
                                         .dim_head = 4,
                                         .heads = 4,
                                         .kv_heads = 2,
                                         .causal = true,
                                         .auto_shard_seq = (bits & 1) != 0,
                                         .ring_attn = (bits & 2) != 0,
                                         .striped = (bits & 4) != 0,
                                         .ring_seq_size = (bits & 8) != 0 ? 3 : 0,
                                         .rotary = true,
                                         .dtype = DType::fp32};
    on_each_rank(2, [&](const Rank& rank) {
      RingAttention layer(options, {gain.data(), qkv.data(), out_weights.data()}, rank);
      const Shard shard = layer.shard(kLength);
      EXPECT_EQ(shard.size() == kLength, options.auto_shard_seq || !options.ring_attn);
      const Floats x = rows_of(inputs.at(TensorId::x), shard),
                   dout = rows_of(inputs.at(TensorId::dout), shard);
      Floats out(x.size()), again(x.size()), dx(x.size());
      layer.forward(x.data(), out.data(), kBatch, kLength);
      layer.forward_backward(x.data(), dout.data(), again.data(), dx.data(), kBatch, kLength);
      expect_rows(out, expected.at(TensorId::out), shard);
      expect_rows(dx, expected.at(TensorId::dx), shard);
      EXPECT_EQ(again, out);
    });
  }
}

std::string refusal(const std::function<void(const Rank&)>& call) {
  try {
    on_each_rank(1, call);
  } catch (const Error& error) {
    return error.what();
  }
  return "";
}

TEST(RingAttentionLayer, RefusesOptionsThatDoNotGoTogether) {
  const float weight = 0;
  EXPECT_EQ(refusal([&](const Rank& rank) {
              RingAttention({.dim = 8, .kv_heads = 3}, {&weight, &weight, &weight}, rank);
            }),
            "RingAttention: --kv-heads 3 does not divide --heads 8; use 1, 2, 4 or 8");
}

Tensor column(Floats& values, int64_t batch = 1) {
  const Shape shape{batch, std::ssize(values) / batch, 1, 1};
  return {values.data(), DType::fp32, shape, dense_strides(shape)};
}

TEST(TreeAttnDecode, WeighsShardsByTheirSoftmaxSums) {
  on_each_rank(3, [](const Rank& rank) {  // sums of 2, 8 and 0; a base-2 mix-up would give 7.233
    const size_t keys = std::array{2, 8, 0}[rank.index];
    Floats q = {0}, k(keys, 1), v(keys, rank.index == 1 ? 10 : 0), out = {NAN};
    tree_attn_decode(rank, column(q), column(k), column(v), column(out));
    EXPECT_NEAR(out[0], 8, 1e-5);
  });
}

TEST(TreeAttnDecode, TakesALengthForEachSequence) {
  on_each_rank(2, [](const Rank& rank) {
    Floats q = {0, 0}, k = {1, 1, 1, 1}, out = {NAN, NAN};
    Floats v = rank.index == 0 ? Floats{1, 2, NAN, NAN} : Floats{6, NAN, 7, 9};
    const std::vector<int64_t> lengths =
        rank.index == 0 ? std::vector<int64_t>{2, 0} : std::vector<int64_t>{1, 2};
    tree_attn_decode(rank, column(q, 2), column(k, 2), column(v, 2), column(out, 2),
                     {.lengths = lengths});
    EXPECT_NEAR(out[0], 3, 1e-5);
    EXPECT_NEAR(out[1], 8, 1e-5);
  });
}

TEST(TreeAttnDecode, RefusesTensorsThatDisagreeByName) {
  Floats q = {0}, k = {1, 1}, v = {1, 1, 1}, out = {0};
  EXPECT_EQ(refusal([&](const Rank& rank) {
              tree_attn_decode(rank, column(q), column(k), column(v), column(out));
            }),
            "tree_attn_decode: k and v disagree in length: 2 against 3");
}

}  // namespace
}  // namespace ringbench
