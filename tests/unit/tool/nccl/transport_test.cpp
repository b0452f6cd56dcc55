// The NCCL transport as a program that uses the library sees it, with a process for each rank and
// no coordinator to end a run that hangs.
#include <numeric>
#include <set>

#include "tests/gpusim/gpusim.hpp"
#include "tests/gpusim/nccl/communicator.hpp"
#include "tests/gpusim/nccl/settings.hpp"
#include "tests/gpusim/tests/processes.hpp"
#include "tests/gpusim/tests/support.hpp"
#include "tool/device/cuda/cublas.hpp"
#include "tool/plan/algorithms.hpp"
#include "tool/problem/fail.hpp"
#include "tool/run/executor.hpp"
#include "tool/run/ring_attention.hpp"
#include "tool/transport/nccl_transport.hpp"
#include "tool/transport/shm_transport.hpp"

namespace ringbench {
namespace {

using gpusim::nccl::KernelLaunch;
using gpusim::nccl::take_kernel_launches;
using Floats = std::vector<float>;

struct Machine {
  std::vector<int> hosts;  // by rank
  std::vector<std::string> variables;
  double timeout_seconds = 30;
  cuda::WgmmaUse wgmma = cuda::WgmmaUse::never;
};

struct Member {
  int rank;
  int ranks;
  Watch watch;
  std::unique_ptr<Device> device;
  std::unique_ptr<Transport> transport;

  Memory upload(const Floats& values) const {
    Memory memory = device->allocate(std::ssize(values) * sizeof(float));
    device->copy_now(memory.get(), values.data(), std::ssize(values) * sizeof(float));
    return memory;
  }

  Floats download(const Memory& memory, int64_t count) const {
    Floats values(count);
    device->copy_now(values.data(), memory.get(), count * sizeof(float));
    return values;
  }

  // Sends each rank a float from `outgoing`, and receives one from each into `incoming`.
  std::vector<Message> all_to_all(const Memory& outgoing, const Memory& incoming) const {
    std::vector<Message> group;
    for (int peer = 0; peer < ranks; ++peer) {
      if (peer == rank) continue;
      const int64_t offset = peer * sizeof(float);
      group.push_back({TransferKind::send, peer, outgoing.get() + offset, sizeof(float)});
      group.push_back({TransferKind::receive, peer, incoming.get() + offset, sizeof(float)});
    }
    return group;
  }

  void expect_all_to_all_to_arrive() const {
    Floats sent(ranks);
    Floats expected(ranks);
    for (int peer = 0; peer < ranks; ++peer) {
      sent[peer] = 100 * rank + peer;
      expected[peer] = peer == rank ? -1 : 100 * peer + rank;
    }
    const Memory outgoing = upload(sent);
    const Memory incoming = upload(Floats(ranks, -1));
    transport->exchange(all_to_all(outgoing, incoming));
    EXPECT_EQ(download(incoming, ranks), expected);
  }
};

void on_ranks(const Machine& machine, const std::function<void(Member&)>& body) {
  gpusim::with_environment(machine.variables, [&] {
    const int ranks = static_cast<int>(machine.hosts.size());
    const nccl::Api api("");
    const nccl::Ids ids = api.make_ids(machine.hosts);
    const SharedRegion region(ranks);
    gpusim::in_processes(ranks, [&](int rank) {
      setenv("NCCL_HOSTID", std::to_string(machine.hosts[rank]).c_str(), 1);
      try {
        Member member{rank, ranks, {region.board(), rank, machine.timeout_seconds}};
        member.device = make_cuda_device(rank % 4, machine.wgmma, member.watch);
        member.transport =
            make_nccl_transport(api, ids, rank, ranks, *member.device, member.watch, 30);
        body(member);
      } catch (const Error& error) {
        ADD_FAILURE() << error.what();
      }
    });
  });
}

std::string error_of(const std::function<void()>& body) {
  try {
    body();
  } catch (const Error& error) {
    return error.what();
  }
  return "no error";
}

TEST(NcclTransport, WorksWithEveryVersionAndWhateverTheEnvironmentOverrides) {
  for (const std::vector<std::string>& variables : std::vector<std::vector<std::string>>{
           {"RINGBENCH_SIM_NCCL_VERSION=21403"},
           {"RINGBENCH_SIM_NCCL_VERSION=21701", "NCCL_MAX_CTAS=16"},
           {"RINGBENCH_SIM_NCCL_VERSION=22304"},
           {"NCCL_COMM_BLOCKING=0"}}) {
    SCOPED_TRACE(variables.front());
    on_ranks({{0, 0, 1}, variables}, [](Member& member) {
      member.expect_all_to_all_to_arrive();
      member.expect_all_to_all_to_arrive();
    });
  }
}

TEST(NcclTransport, OnceConnectedItLaunchesFromTheRanksOwnThread) {
  on_ranks({{0, 0}}, [](Member& member) {
    member.expect_all_to_all_to_arrive();
    member.expect_all_to_all_to_arrive();
    EXPECT_EQ(take_kernel_launches().back().thread, std::this_thread::get_id());
  });
}

TEST(NcclTransport, PeersOnOneHostUseTheHostsCommunicator) {
  on_ranks({{0, 1, 0, 2, 1, 0}, {}}, [](Member& member) {
    member.expect_all_to_all_to_arrive();
    std::vector<int> sizes;
    for (const KernelLaunch& launch : take_kernel_launches()) sizes.push_back(launch.ranks);
    const std::vector<std::vector<int>> expected = {{3, 6}, {2, 6}, {3, 6}, {6}, {2, 6}, {3, 6}};
    EXPECT_EQ(sizes, expected[member.rank]);
  });
}

TEST(NcclTransport, GathersAndScattersInOneGroup) {
  on_ranks({{0, 0, 1}}, [](Member& member) {
    Floats parts(6, -1);
    parts[2 * member.rank] = parts[2 * member.rank + 1] = member.rank;
    Floats terms(6);
    std::iota(terms.begin(), terms.end(), 10 * member.rank);
    const Memory gathered = member.upload(parts);
    const Memory summed = member.upload(terms);
    member.transport->exchange({{TransferKind::all_gather, -1, gathered.get(), 24},
                                {TransferKind::reduce_scatter, -1, summed.get(), 24}});
    EXPECT_EQ(member.download(gathered, 6), (Floats{0, 0, 1, 1, 2, 2}));
    const Floats sums = member.download(summed, 6);
    for (const int i : {2 * member.rank, 2 * member.rank + 1}) EXPECT_EQ(sums[i], 30 + 3 * i);
    const KernelLaunch launch = take_kernel_launches().back();
    EXPECT_EQ(launch.blocks, gpusim::nccl::Settings().channels) << "what NCCL chooses by itself";
  });
}

TEST(NcclTransport, ARankThatNeverJoinsIsATimeOut) {
  gpusim::in_processes(1, [](int) {
    Progress progress;
    const Watch watch{{&progress, 1}, 0, 0.1};
    const auto device = make_cuda_device(0, cuda::WgmmaUse::never, watch);
    const nccl::Api api("");
    const auto join = [&] { make_nccl_transport(api, api.make_id(), 0, 2, *device, watch); };
    EXPECT_TRUE(gpusim::contains(error_of(join), "while waiting for NCCL"));
    EXPECT_EQ(gpusim::last_report(), "");
  });
}

TEST(NcclTransport, APeerThatNeverConnectsIsATimeOut) {
  on_ranks({.hosts = {0, 0}, .timeout_seconds = 1}, [](Member& member) {
    if (member.rank == 1) return;
    const auto exchange = [&] { member.expect_all_to_all_to_arrive(); };
    EXPECT_TRUE(gpusim::contains(error_of(exchange), "while waiting for NCCL"));
    EXPECT_TRUE(member.watch.own().waiting);
    EXPECT_TRUE(gpusim::contains(error_of(exchange), "aborted after an earlier failure"));
    member.transport.reset();
    EXPECT_EQ(gpusim::last_report(), "");
  });
}

// The exception frees the buffers, which waits for the device. The second communicator's kernel is
// queued behind the one that is stuck.
TEST(NcclTransport, ADeadLinkIsATimeOutThatLeavesTheDeviceIdle) {
  on_ranks({{0, 1, 1}, {"RINGBENCH_SIM_DEAD_LINK=1,2"}, 1}, [](Member& member) {
    const auto exchange = [&] { member.expect_all_to_all_to_arrive(); };
    EXPECT_TRUE(gpusim::contains(error_of(exchange), "no rank made progress"));
  });
}

// Without a limit the process would outlive its deadline.
TEST(NcclTransport, AnAbortThatBlocksIsLeftBehind) {
  on_ranks({{0}, {"RINGBENCH_SIM_ABORT_SECONDS=1000"}, 2}, [](Member& member) {
    member.transport.reset();
    EXPECT_EQ(member.download(member.upload({7}), 1), Floats{7});
  });
}

TEST(NcclTransport, AFailedCallLeavesNoGroupOpen) {
  on_ranks({{0, 0}}, [](Member& member) {
    const Memory memory = member.upload({0, 0});
    const TransferKind kind = member.rank == 0 ? TransferKind::send : TransferKind::receive;
    const std::vector<Message> unequal = {{kind, 1 - member.rank, memory.get(), 4 + member.rank}};
    member.transport->exchange(unequal);
    EXPECT_TRUE(gpusim::reported(cudaErrorLaunchFailure, "mismatch"));
    const auto again = [&] { member.transport->exchange(unequal); };
    EXPECT_TRUE(gpusim::contains(error_of(again), "NCCL failed while queueing a transfer"));
    ncclGroupEnd();
    EXPECT_TRUE(gpusim::contains(gpusim::last_report(), "without ncclGroupStart"));
  });
}

constexpr int kMultiprocessors = 36;

Machine hopper(std::vector<int> hosts, std::vector<std::string> variables = {}) {
  variables.insert(variables.end(),
                   {"RINGBENCH_SIM_ARCH=90", text("RINGBENCH_SIM_SMS={}", kMultiprocessors)});
  return {std::move(hosts), std::move(variables), 30, cuda::WgmmaUse::always};
}

// The multiprocessors that the wgmma kernel leaves free beside a ring's step of so many bytes. It
// has a task for every one of them.
int left_free(const Member& member, Transport& transport, int64_t bytes) {
  const Case c{.seq_len = 2,
               .query_len = 2,
               .heads = kMultiprocessors,
               .kv_heads = kMultiprocessors,
               .head_dim = 64,
               .value_dim = 64};
  Device& device = *member.device;
  Executor executor(c, plan_of(c), {0, 1, device, transport});
  executor.poison();
  const Memory outgoing = device.allocate(bytes);
  const Memory incoming = device.allocate(bytes);
  const int next = (member.rank + 1) % member.ranks;
  const int previous = (member.rank + member.ranks - 1) % member.ranks;
  const std::vector<Message> group = {{TransferKind::send, next, outgoing.get(), bytes},
                                      {TransferKind::receive, previous, incoming.get(), bytes}};
  transport.prepare(group);
  device.finish();
  gpusim::reset_counters();
  device.order(Queue::compute, Queue::transfer);
  transport.exchange(group);
  executor.run();
  device.order(Queue::transfer, Queue::compute);
  executor.run();
  device.finish();
  const std::vector<gpusim::KernelCounters> kernels = gpusim::counters();
  EXPECT_EQ(kernels.size(), 2);
  EXPECT_EQ(kernels.back().blocks, kMultiprocessors) << "after the transfer";
  return kMultiprocessors - static_cast<int>(kernels.front().blocks);
}

constexpr int64_t kMiB = 1 << 20;

TEST(SpareMultiprocessors, AreThoseThatNcclTakesEachOnItsOwn) {
  on_ranks(hopper({0, 0}), [](Member& member) {
    EXPECT_EQ(left_free(member, *member.transport, kMiB), 16);
    const KernelLaunch launch = take_kernel_launches().back();
    EXPECT_EQ(launch.blocks, 16);
    EXPECT_EQ(launch.cluster_size, 1);
  });
}

// The sizes of the wgmma launches in a ring of two ranks, whose second step has no transfer.
std::multiset<int64_t> wgmma_blocks(Member& member, int64_t dim) {
  const Case c{.ranks = 2,
               .seq_len = 4,
               .query_len = 4,
               .heads = kMultiprocessors,
               .kv_heads = 1,
               .head_dim = dim,
               .value_dim = dim,
               .mask = Mask::none};
  Executor executor(c, plan_of(c), {member.rank, 2, *member.device, *member.transport});
  executor.poison();
  gpusim::reset_counters();
  executor.run();
  member.device->finish();
  std::multiset<int64_t> blocks;
  for (const gpusim::KernelCounters& kernel : gpusim::counters()) {
    if (kernel.name.find("hopper") != std::string::npos) blocks.insert(kernel.blocks);
  }
  return blocks;
}

TEST(SpareMultiprocessors, GoBackToTheStepsLastKernelWhenTheTransferEnds) {
  on_ranks(hopper({0, 0}, {"RINGBENCH_SPARE_SMS=3"}), [](Member& member) {
    using Blocks = std::multiset<int64_t>;
    EXPECT_EQ(wgmma_blocks(member, 8), (Blocks{kMultiprocessors - 3, 3, kMultiprocessors}));
    // With an odd head dim a merge follows, which must not have to wait for the transfer.
    EXPECT_EQ(wgmma_blocks(member, 7), (Blocks{kMultiprocessors - 3, kMultiprocessors}));
  });
}

TEST(SpareMultiprocessors, ServeTwoCommunicatorsInTurn) {
  on_ranks(hopper({0, 0, 1}), [](Member& member) {
    const int spared = left_free(member, *member.transport, kMiB);
    std::vector<int> blocks;
    for (const KernelLaunch& launch : take_kernel_launches()) blocks.push_back(launch.blocks);
    EXPECT_EQ(blocks, member.rank < 2 ? (std::vector{16, 2}) : std::vector{2});
    EXPECT_EQ(spared, member.rank < 2 ? 16 : 4);
  });
}

TEST(SpareMultiprocessors, FollowTheirOwnSettingAndNotNccls) {
  on_ranks(hopper({0, 0}, {"RINGBENCH_SPARE_SMS=30", "NCCL_MAX_CTAS=5"}),
           [](Member& member) { EXPECT_EQ(left_free(member, *member.transport, 4), 30); });
  on_ranks(hopper({0, 0}, {"NCCL_MAX_CTAS=5"}),
           [](Member& member) { EXPECT_EQ(left_free(member, *member.transport, 4), 1); });
}

TEST(SpareMultiprocessors, AreNoneForCopiesThroughTheHost) {
  const SharedRegion region(2);
  on_ranks(hopper({0, 0}, {"RINGBENCH_SPARE_SMS=30"}), [&](Member& member) {
    const auto shared_memory = make_shm_transport(region, *member.device, member.watch);
    EXPECT_EQ(left_free(member, *shared_memory, kMiB), 0);
  });
}

// The second rank has no token, so no kernel of its own would refuse the dim.
TEST(RingAttentionOnGpus, EveryRankRefusesABackwardPassAtALargeDim) {
  on_ranks({.hosts = {0, 0}, .timeout_seconds = 5}, [](Member& member) {
    const Memory zeros = member.upload(Floats(1 << 14));
    std::byte* any = zeros.get();
    RingAttention layer({.dim = 8, .dim_head = 264, .heads = 1}, {any, any, any},
                        {member.rank, member.ranks, *member.device, *member.transport});
    EXPECT_EQ(error_of([&] { layer.forward_backward(any, any, any, any, 1, 1); }),
              "RingAttention's dim_head is 264, but the backward pass on a GPU takes at most 256");
  });
}

TEST(Cublas, EitherMajorVersionServesEitherBuild) {
  EXPECT_EQ(cuda::cublas_majors(12), (std::vector{12, 13}));
  EXPECT_EQ(cuda::cublas_majors(13), (std::vector{13, 12}));
}

}  // namespace
}  // namespace ringbench
