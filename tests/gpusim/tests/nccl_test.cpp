// Each of NCCL's rules, kept and broken, with a process per rank.
#include <thread>

#include "tests/gpusim/nccl/abi.hpp"
#include "tests/gpusim/tests/processes.hpp"
#include "tests/gpusim/tests/support.hpp"

namespace gpusim {
namespace {

using namespace std::chrono_literals;
using Floats = std::vector<float>;

constexpr size_t kCount = 100'000;  // more than a socket holds

ncclUniqueId unique_id() {
  ncclUniqueId id;
  EXPECT_EQ(ncclGetUniqueId(&id), ncclSuccess);
  return id;
}

ncclConfig_t config_with(int blocking) {
  return {sizeof(ncclConfig_t), kNcclConfigMagic, 21700,     blocking,
          kNcclUnset,           kNcclUnset,       kNcclUnset};
}

ncclResult_t start_joining(ncclComm_t& comm, const ncclUniqueId& id, int rank, int ranks) {
  ncclConfig_t config = config_with(0);
  return ncclCommInitRankConfig(&comm, ranks, id, rank, &config);
}

ncclResult_t state_of(ncclComm_t comm) {
  ncclResult_t state = ncclInternalError;
  EXPECT_EQ(ncclCommGetAsyncError(comm, &state), ncclSuccess);
  return state;
}

ncclResult_t settle(ncclComm_t comm, ncclResult_t result) {
  for (; result == ncclInProgress; result = state_of(comm)) std::this_thread::sleep_for(200us);
  return result;
}

// A non-blocking communicator, with a buffer that holds the rank's number and one to receive into.
struct Rank {
  int rank;
  int next;
  int previous;
  ncclComm_t comm;
  Stream stream = make_stream();
  DeviceArray<float> mine{Floats(kCount, rank)};
  DeviceArray<float> received{Floats(kCount, -1)};

  ncclResult_t send(size_t count = kCount, ncclDataType_t type = ncclFloat32) const {
    return ncclSend(mine.get(), count, type, next, comm, stream.get());
  }
  ncclResult_t receive(size_t count = kCount) const {
    return ncclRecv(received.get(), count, ncclFloat32, previous, comm, stream.get());
  }
  ncclResult_t start_shift() const {
    ncclGroupStart();
    EXPECT_EQ(send(), ncclSuccess);
    EXPECT_EQ(receive(), ncclSuccess);
    return ncclGroupEnd();
  }
  void launch(ncclResult_t result) const { EXPECT_EQ(settle(comm, result), ncclSuccess); }

  // Makes the ring's connections, with messages that hold nothing.
  void connect() const {
    ncclGroupStart();
    send(0);
    receive(0);
    launch(ncclGroupEnd());
    EXPECT_EQ(cudaStreamSynchronize(stream.get()), cudaSuccess);
  }

  void expect_received(float value) const {
    EXPECT_EQ(cudaStreamSynchronize(stream.get()), cudaSuccess);
    EXPECT_TRUE(received.read() == Floats(kCount, value));
  }
  void expect_hang_until_abort() {
    std::this_thread::sleep_for(100ms);
    EXPECT_EQ(cudaStreamQuery(stream.get()), cudaErrorNotReady);
    EXPECT_EQ(ncclCommAbort(std::exchange(comm, nullptr)), ncclSuccess);
    expect_received(-1);
  }
};

void on_ranks(int ranks, const std::function<void(Rank&)>& body) {
  const ncclUniqueId id = unique_id();
  in_processes(ranks, [&](int index) {
    ncclComm_t comm = nullptr;
    ASSERT_EQ(cudaSetDevice(index), cudaSuccess);
    const ncclResult_t started = start_joining(comm, id, index, ranks);
    ASSERT_EQ(started, ncclInProgress);
    ASSERT_EQ(settle(comm, started), ncclSuccess);
    Rank rank{index, (index + 1) % ranks, (index + ranks - 1) % ranks, comm};
    body(rank);
  });
}

TEST(Nccl, GroupedSendsAndReceivesGoRoundARing) {
  for (const int ranks : {1, 2, 4}) {
    on_ranks(ranks, [](Rank& r) {
      r.launch(r.start_shift());
      r.launch(ncclCommFinalize(r.comm));
      EXPECT_EQ(ncclCommDestroy(r.comm), ncclSuccess);
      r.expect_received(r.previous);
    });
  }
}

TEST(Nccl, UngroupedSendsWorkWhenOneRankReceivesFirst) {
  on_ranks(2, [](Rank& r) {
    r.launch(r.rank == 0 ? r.send() : r.receive());
    r.launch(r.rank == 0 ? r.receive() : r.send());
    r.expect_received(r.previous);
  });
}

TEST(Nccl, UngroupedSendsBlockWhenAllSendFirstHoweverSmall) {
  on_ranks(2, [](Rank& r) {
    r.connect();
    r.launch(r.send(1));
    r.launch(r.receive(1));
    r.expect_hang_until_abort();
  });
}

TEST(Nccl, CountsAndTypesMustMatchEvenForEmptyMessages) {
  using Message = std::pair<size_t, ncclDataType_t>;
  for (const Message& sent : {Message{7, ncclFloat32}, {0, ncclFloat32}, {8, ncclInt32}}) {
    on_ranks(2, [&](Rank& r) {
      r.launch(r.rank == 0 ? r.send(sent.first, sent.second) : r.receive(8));
      EXPECT_TRUE(reported(cudaErrorLaunchFailure, "mismatch"));
      EXPECT_EQ(state_of(r.comm), ncclInvalidUsage);
      EXPECT_TRUE(contains(ncclGetLastError(r.comm), "8 elements"));
    });
  }
}

TEST(Nccl, AllReduceSumsAndTakesTheMaximumInPlace) {
  on_ranks(3, [](Rank& r) {
    float* result = r.received.get();
    r.launch(
        ncclAllReduce(r.mine.get(), result, kCount, ncclFloat32, ncclMax, r.comm, r.stream.get()));
    r.expect_received(2);
    r.launch(ncclAllReduce(result, result, kCount, ncclFloat32, ncclSum, r.comm, r.stream.get()));
    r.expect_received(6);
  });
}

TEST(Nccl, AllGatherAndReduceScatterWorkInPlaceOrApartAndNoOtherWay) {
  on_ranks(2, [](Rank& r) {
    const DeviceArray<float> whole(Floats{1.0F + r.rank, 10.0F + r.rank});
    float* own = whole.get() + r.rank;
    float* other = whole.get() + r.next;
    cudaStream_t stream = r.stream.get();
    r.launch(ncclReduceScatter(whole.get(), own, 1, ncclFloat32, ncclSum, r.comm, stream));
    r.launch(ncclAllGather(own, whole.get(), 1, ncclFloat32, r.comm, stream));
    r.launch(ncclAllGather(other, r.received.get(), 1, ncclFloat32, r.comm, stream));
    EXPECT_EQ(cudaStreamSynchronize(stream), cudaSuccess);
    EXPECT_EQ(whole.read(), (Floats{3, 21}));
    const Floats received = r.received.read();
    EXPECT_EQ(Floats(received.begin(), received.begin() + 3), (Floats{21, 3, -1}));
    EXPECT_EQ(ncclAllGather(other, whole.get(), 1, ncclFloat32, r.comm, stream),
              ncclInvalidArgument);
  });
}

TEST(Nccl, RanksMustIssueTheSameCollective) {
  on_ranks(2, [](Rank& r) {
    const ncclRedOp_t reduction = r.rank == 0 ? ncclSum : ncclMax;
    r.launch(ncclAllReduce(r.mine.get(), r.mine.get(), 4, ncclFloat32, reduction, r.comm, nullptr));
    EXPECT_TRUE(reported(cudaErrorLaunchFailure, "in an all-reduce"));
  });
}

TEST(Nccl, AGroupIsNotOnItsStreamUntilAPollSaysSo) {
  on_ranks(2, [](Rank& r) {
    ASSERT_EQ(r.start_shift(), ncclInProgress);
    r.expect_received(-1);
    EXPECT_EQ(r.send(), ncclInvalidArgument);
    EXPECT_EQ(ncclCommDestroy(r.comm), ncclInvalidArgument);
    r.launch(ncclInProgress);
    r.expect_received(r.previous);
  });
}

TEST(Nccl, ABufferInFlightMustNotBeWrittenByAnotherStream) {
  on_ranks(1, [](Rank& r) {
    r.launch(r.start_shift());
    EXPECT_EQ(cudaMemset(r.mine.get(), 0, 4), cudaSuccess);
    EXPECT_TRUE(reported(cudaErrorLaunchFailure, "stream race"));
  });
}

TEST(Nccl, BuffersAndPeersMustExist) {
  on_ranks(1, [](Rank& r) {
    EXPECT_EQ(ncclSend(r.mine.get(), 1, ncclFloat32, 1, r.comm, nullptr), ncclInvalidArgument);
    EXPECT_EQ(ncclGroupEnd(), ncclInvalidUsage);
    r.launch(r.send(kCount + 1));
    EXPECT_TRUE(reported(cudaErrorIllegalAddress, "out of bounds"));
  });
}

TEST(Nccl, APeerThatHasExitedIsAHangThatAbortEnds) {
  on_ranks(2, [](Rank& r) {
    r.connect();
    if (r.rank == 1) return;
    r.launch(r.start_shift());
    r.expect_hang_until_abort();
  });
}

TEST(Nccl, AFirstTransferWaitsOnTheHostForItsPeer) {
  on_ranks(2, [](Rank& r) {
    if (r.rank == 1) return;
    ASSERT_EQ(r.send(), ncclInProgress);
    std::this_thread::sleep_for(50ms);
    for (int poll = 0; poll < 10; ++poll) EXPECT_EQ(state_of(r.comm), ncclInProgress);
    EXPECT_EQ(ncclCommAbort(r.comm), ncclSuccess);
  });
}

TEST(Nccl, AThreadThatHasNotSelectedTheGpuOpensAStrayContext) {
  with_environment({"RINGBENCH_SIM_NCCL_VERSION=22304"}, [] {
    ASSERT_EQ(cudaSetDevice(1), cudaSuccess);
    ncclComm_t comm = nullptr;
    EXPECT_EQ(start_joining(comm, unique_id(), 0, 1), ncclUnhandledCudaError);
    EXPECT_TRUE(contains(last_report(), "stray context"));

    ASSERT_EQ(ncclCommInitRankConfig(&comm, 1, unique_id(), 0, nullptr), ncclSuccess);
    const Rank r{0, 0, 0, comm};
    EXPECT_EQ(r.start_shift(), ncclSuccess);
    std::jthread([&] { EXPECT_EQ(r.start_shift(), ncclUnhandledCudaError); }).join();
  });
}

TEST(Nccl, EachPeerOnTheHostTakes384MiB) {
  with_environment({"RINGBENCH_SIM_MEMORY=1073741824"}, [] {
    on_ranks(4, [](Rank& r) {
      const auto receive_from = [&](int peers) {
        ncclGroupStart();
        for (int peer = 1; peer <= peers; ++peer) {
          ncclRecv(r.received.get(), 1, ncclFloat32, (r.rank + peer) % 4, r.comm, r.stream.get());
        }
        return ncclGroupEnd();
      };
      EXPECT_EQ(receive_from(r.rank == 0 ? 3 : 2),
                r.rank == 0 ? ncclUnhandledCudaError : ncclInProgress);
    });
  });
}

TEST(Nccl, ADeadLinkConnectsAndDeliversNothing) {
  with_environment({"RINGBENCH_SIM_DEAD_LINK=1,0"}, [] {
    on_ranks(4, [](Rank& r) {
      r.launch(r.rank % 2 == 0 ? r.send() : r.receive());
      r.rank < 2 ? r.expect_hang_until_abort() : r.expect_received(r.rank == 3 ? 2 : -1);
    });
  });
}

TEST(Nccl, TwoRanksOnOneGpuAreRefusedWhateverTheyCallIt) {
  const ncclUniqueId id = unique_id();
  in_processes(2, [&](int rank) {
    setenv("CUDA_VISIBLE_DEVICES", rank == 0 ? "2" : "1,2", 1);
    ASSERT_EQ(cudaSetDevice(rank), cudaSuccess);
    ncclComm_t comm = nullptr;
    EXPECT_EQ(ncclCommInitRankConfig(&comm, 2, id, rank, nullptr), ncclInvalidUsage);
    EXPECT_TRUE(contains(ncclGetLastError(nullptr), "both use GPU 2"));
  });
}

TEST(Nccl, RanksWithDifferentHostIdsMayShareAGpu) {
  const ncclUniqueId id = unique_id();
  in_processes(2, [&](int rank) {
    setenv("NCCL_HOSTID", rank == 0 ? "a" : "b", 1);
    ncclComm_t comm = nullptr;
    EXPECT_EQ(ncclCommInitRankConfig(&comm, 2, id, rank, nullptr), ncclSuccess);
  });
}

TEST(Nccl, AbortEndsTheWaitForARankThatNeverJoins) {
  in_processes(1, [](int) {
    ncclComm_t comm = nullptr;
    ncclConfig_t uninitialised{};
    EXPECT_EQ(ncclCommInitRankConfig(&comm, 2, unique_id(), 0, &uninitialised),
              ncclInvalidArgument);
    ASSERT_EQ(start_joining(comm, unique_id(), 0, 2), ncclInProgress);
    for (int poll = 0; poll < 10; ++poll) EXPECT_EQ(state_of(comm), ncclInProgress);
    EXPECT_EQ(ncclCommAbort(comm), ncclSuccess);
  });
}

}  // namespace
}  // namespace gpusim
