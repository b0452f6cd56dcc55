// A rehearsal makes no transfers, but its kernels must leave room for them as a real run's do.
#include "tool/run/turns.hpp"

#include "tests/gpusim/gpusim.hpp"
#include "tests/gpusim/tests/processes.hpp"
#include "tests/gpusim/tests/support.hpp"

namespace ringbench {
namespace {

TEST(Rehearsal, LeavesNcclsMultiprocessorsFreeOnlyBesideATransfer) {
  gpusim::with_environment({"RINGBENCH_SIM_ARCH=90", "RINGBENCH_SIM_SMS=4"}, [] {
    const Case c{.ranks = 2,
                 .seq_len = 4,
                 .query_len = 4,
                 .heads = 4,
                 .kv_heads = 4,
                 .head_dim = 64,
                 .value_dim = 64,
                 .mask = Mask::none};
    Progress progress;
    const auto device = make_cuda_device(0, cuda::WgmmaUse::always, {.board = {&progress, 1}});
    gpusim::reset_counters();
    take_turns({.c = c}, *device, 1, false);
    std::vector<int64_t> blocks;
    for (const gpusim::KernelCounters& kernel : gpusim::counters()) {
      if (kernel.mma_flops > 0) blocks.push_back(kernel.blocks);
    }
    // A small message takes one block, and the ring's second step sends nothing.
    ASSERT_GE(blocks.size(), 4);
    EXPECT_EQ(blocks[0], 3);
    EXPECT_EQ(blocks[1], 4);
  });
}

}  // namespace
}  // namespace ringbench
