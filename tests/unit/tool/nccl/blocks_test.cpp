// The product's count of NCCL's blocks, against the stand-in's, which places each on its channel.
#include <gtest/gtest.h>

#include <random>

#include "tests/gpusim/nccl/channels.hpp"
#include "tool/transport/nccl_api.hpp"
#include "tool/transport/nccl_blocks.hpp"

namespace ringbench::nccl {
namespace {

constexpr int64_t kMiB = 1 << 20;
constexpr int kVersion = 22809;

// Rank 0's sends to so many ranks ahead, and its receives from as many behind.
std::vector<Message> shifts(int ranks, int distances, int64_t bytes) {
  std::vector<Message> group;
  for (int distance = 1; distance <= distances; ++distance) {
    group.push_back({TransferKind::send, distance, nullptr, bytes});
    group.push_back({TransferKind::receive, ranks - distance, nullptr, bytes});
  }
  return group;
}

int stand_ins_blocks(const std::vector<Message>& group, const gpusim::nccl::Topology& topology) {
  using Kind = gpusim::nccl::Call::Kind;
  std::vector<gpusim::nccl::Call> calls;
  calls.reserve(group.size());
  for (const Message& message : group) {
    calls.push_back({message.kind == TransferKind::send ? Kind::send : Kind::receive, nullptr,
                     nullptr, static_cast<size_t>(message.bytes), ncclUint8, message.peer});
  }
  return gpusim::nccl::blocks_of(calls, topology);
}

TEST(NcclBlocks, AreExactForRingsAndAllToAllsOnOneHost) {
  struct Row {
    int ranks;
    int distances;
    int64_t bytes;
    int blocks;
  };
  for (const Row row : {Row{8, 1, kMiB, 4}, Row{8, 1, 64 * kMiB, 4}, Row{8, 1, 64 * kMiB + 1, 8},
                        Row{8, 1, 256 * kMiB, 16}, Row{8, 1, 4096 * kMiB, 32}, Row{4, 1, kMiB, 8},
                        Row{3, 1, kMiB, 8}, Row{2, 1, kMiB, 16}, Row{2, 1, 100, 1},
                        Row{8, 7, kMiB, 28}, Row{8, 7, 128 * kMiB, 32}}) {
    SCOPED_TRACE(testing::Message() << row.ranks << " ranks, " << row.bytes << " bytes");
    const std::vector<Message> group = shifts(row.ranks, row.distances, row.bytes);
    EXPECT_EQ(blocks_for(group, {0, row.ranks}, kVersion), row.blocks);
    EXPECT_EQ(stand_ins_blocks(group, {0, std::vector<size_t>(row.ranks), kChannels}), row.blocks);
  }
}

TEST(NcclBlocks, AreNeverTooFew) {
  std::mt19937 random(1);
  const auto below = [&](int limit) { return static_cast<int>(random() % limit); };
  for (int trial = 0; trial < 2000; ++trial) {
    const int on_host = 2 + below(7);
    const int ranks = on_host * (1 + below(3));
    gpusim::nccl::Topology topology{.rank = below(ranks), .channels = kChannels};
    for (int rank = 0; rank < ranks; ++rank) topology.hosts.push_back(rank / on_host);
    std::vector<Message> group(1 + below(6));
    for (Message& message : group) {
      message = {below(2) == 0 ? TransferKind::send : TransferKind::receive,
                 (topology.rank + 1 + below(ranks - 1)) % ranks, nullptr,
                 int64_t{1 + below(1000)} << below(22)};
    }
    ASSERT_GE(blocks_for(group, {topology.rank, ranks, ranks > on_host}, kVersion),
              stand_ins_blocks(group, topology))
        << "trial " << trial;
  }
}

TEST(NcclBlocks, BetweenHostsDependOnTheVersionAndACollectiveTakesAll) {
  const std::vector<Message> send = {{TransferKind::send, 8, nullptr, 256 * kMiB}};
  EXPECT_EQ(blocks_for(send, {7, 16, true}, 22809), 2);
  EXPECT_EQ(blocks_for(send, {7, 16, true}, 22902), 4);
  const std::vector<Message> gather = {{TransferKind::all_gather, -1, nullptr, 256 * kMiB}};
  EXPECT_EQ(blocks_for(gather, {0, 8}, kVersion), kChannels);
}

}  // namespace
}  // namespace ringbench::nccl
