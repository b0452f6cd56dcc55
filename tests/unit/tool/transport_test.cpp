#include <gtest/gtest.h>

#include <numeric>
#include <thread>

#include "tests/support/threaded_ranks.hpp"
#include "tool/cases/worker/rank_runner.hpp"
#include "tool/plan/algorithms.hpp"
#include "tool/problem/fail.hpp"

namespace ringbench {
namespace {

using enum TransferKind;

TEST(Transport, ABlockFarLargerThanAPipeGoesRoundTheRing) {
  constexpr int64_t kBytes = 64 << 20;
  for (const int ranks : {2, 4}) {
    on_each_rank(ranks, [&](const Rank& rank) {
      const int before = (rank.index + ranks - 1) % ranks;
      std::vector<int32_t> mine(kBytes / 4);
      std::vector<int32_t> arrived(kBytes / 4);
      std::iota(mine.begin(), mine.end(), rank.index);
      rank.transport.exchange({{send, (rank.index + 1) % ranks, mine.data(), kBytes},
                               {receive, before, arrived.data(), kBytes}});
      rank.device.finish();
      std::iota(mine.begin(), mine.end(), before);
      EXPECT_TRUE(arrived == mine);
    });
  }
}

TEST(Transport, ReductionsReachEveryRank) {
  for (const int ranks : {1, 2, 3, 7, 8}) {
    on_each_rank(ranks, [&](const Rank& rank) {
      std::vector<float> sum = {1, static_cast<float>(rank.index)};
      std::vector<float> max = {kEmptyLse, static_cast<float>(-std::abs(rank.index - ranks / 2))};
      rank.transport.exchange({{all_sum, -1, sum.data(), 8}, {all_max, -1, max.data(), 8}});
      rank.device.finish();
      EXPECT_EQ(sum[0], ranks);
      EXPECT_EQ(2 * sum[1], ranks * (ranks - 1));
      EXPECT_EQ(max, (std::vector<float>{kEmptyLse, 0}));
    });
  }
}

TEST(Transport, AnAllGatherGivesEveryRankEveryPart) {
  constexpr int64_t kPart = 1001;  // bytes, which need not be whole words
  const auto byte_at = [](int64_t i) { return static_cast<uint8_t>(i % 251 + 1); };
  for (const int ranks : {1, 2, 3, 8}) {
    on_each_rank(ranks, [&](const Rank& rank) {
      std::vector<uint8_t> parts(ranks * kPart);
      for (int64_t i = rank.index * kPart; i < (rank.index + 1) * kPart; ++i) parts[i] = byte_at(i);
      rank.transport.exchange({{all_gather, -1, parts.data(), ranks * kPart}});
      rank.device.finish();
      for (int64_t i = 0; i < ranks * kPart; ++i) ASSERT_EQ(parts[i], byte_at(i)) << i;
    });
  }
}

TEST(Transport, AReduceScatterGivesEachRankTheSumOfItsPart) {
  constexpr int kPart = 301;
  for (const int ranks : {1, 2, 3, 8}) {
    on_each_rank(ranks, [&](const Rank& rank) {
      // Each rank's terms have a bit of their own, so a sum shows which ranks it has, and how
      // often.
      std::vector<float> parts(size_t{kPart} * ranks);
      for (int i = 0; i < ranks * kPart; ++i) parts[i] = static_cast<float>((i + 1) << rank.index);
      rank.transport.exchange({{reduce_scatter, -1, parts.data(), 4 * std::ssize(parts)}});
      rank.device.finish();
      for (int i = rank.index * kPart; i < (rank.index + 1) * kPart; ++i) {
        ASSERT_EQ(parts[i], (i + 1) * ((1 << ranks) - 1)) << i;
      }
    });
  }
}

TEST(Transport, AReceiveThatNothingAnswersTimesOut) {
  const auto wait_in_vain = [](const Rank& rank) {
    int word = 0;
    if (rank.index == 0) rank.transport.exchange({{receive, 1, &word, 4}});
    rank.device.finish();
  };
  EXPECT_THROW(on_each_rank(2, wait_in_vain, 0.2), Error);
}

// Holds back every group of transfers, so that the other ranks run ahead.
struct Laggard : Transport {
  explicit Laggard(Transport& wrapped) : inner(wrapped) {}
  void exchange(const std::vector<Message>& group) override {
    std::this_thread::sleep_for(std::chrono::milliseconds(3));
    inner.exchange(group);
  }
  Transport& inner;
};

std::vector<float> contents(const Tensor& tensor) {
  std::vector<float> values(tensor.shape.elements());
  for (size_t i = 0; i < values.size(); ++i) values[i] = load_element(tensor.data, tensor.dtype, i);
  return values;
}

TEST(Executor, ADelayedRankChangesNeitherResultsNorInputs) {
  for (const int ranks : {3, 4}) {
    const Case c{.algorithm = "striped",
                 .ranks = ranks,
                 .seq_len = 70,
                 .query_len = 70,
                 .head_dim = 8,
                 .value_dim = 8,
                 .backward = true};
    on_each_rank(ranks, [&](const Rank& prompt) {
      Laggard laggard(prompt.transport);
      Executor usual(c, plan_of(c), prompt);
      Executor delayed(c, plan_of(c),
                       prompt.index == 1 ? Rank{1, ranks, prompt.device, laggard} : prompt);
      std::map<TensorId, std::vector<float>> inputs;
      for (Executor* executor : {&usual, &delayed}) {
        executor->poison();
        for (const Port& port : executor->ports().inputs) {
          Staging(prompt.device)
              .write(executor->tensor(port.tensor), [&](const RowId& row, std::span<float> values) {
                for (size_t d = 0; d < values.size(); ++d)
                  values[d] = std::sin(name_of(port.tensor)[0] * port.shard.token(row.token) + d);
              });
          inputs[port.tensor] = contents(executor->tensor(port.tensor));
        }
      }
      usual.run();
      delayed.run();
      delayed.run();
      prompt.device.finish();
      for (const auto& [name, before] : inputs)
        EXPECT_EQ(contents(delayed.tensor(name)), before) << name_of(name);
      for (const Port& port : usual.ports().outputs) {
        EXPECT_EQ(contents(delayed.tensor(port.tensor)), contents(usual.tensor(port.tensor)))
            << name_of(port.tensor);
      }
    });
  }
}

}  // namespace
}  // namespace ringbench
