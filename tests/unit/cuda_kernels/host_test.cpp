// What is decided on the host, at sizes that no test could allocate.
#include <gtest/gtest.h>

#include <algorithm>
#include <utility>

#include "kernels/cuda/hopper/tasks.hpp"
#include "kernels/cuda/kernels.hpp"
#include "tool/problem/gpu_kernels.hpp"

namespace ringbench::cuda {
namespace {

constexpr Context kChip{.multiprocessors = 108, .shared_bytes = 166912};

// Its pointers are never followed.
Attend attend_of(DType dtype, int64_t batch, int64_t queries, int64_t keys, int64_t dim) {
  int64_t address = 0;  // K and V at one address would be latent.
  const auto tensor = [&](int64_t rows) {
    const Shape shape{batch, rows, 8, dim};
    address += 4096;
    return Tensor{reinterpret_cast<void*>(address), dtype, shape, dense_strides(shape)};
  };
  return {.block = {tensor(queries), tensor(keys), tensor(keys)}, .result = {tensor(queries)}};
}

TEST(KernelTable, GivesTheLargestDimsThatTheKernelsTake) {
  const GpuKernel& row = kGpuKernels.front();
  const Context context{.multiprocessors = 132, .wgmma = row.mode_if_named};
  const auto block = [](int64_t dim) { return attend_of(DType::bf16, 1, 512, 512, dim).block; };
  EXPECT_TRUE(uses_wgmma(block(row.largest_forward_dim), context));
  EXPECT_FALSE(uses_wgmma(block(row.largest_forward_dim + 1), context));
  EXPECT_TRUE(uses_wgmma_backward(block(row.largest_backward_dim), context));
  EXPECT_FALSE(uses_wgmma_backward(block(row.largest_backward_dim + 1), context));
}

TEST(KernelTable, SaysThatWgmmaTakesNoFp8) {
  const GpuKernel& row = kGpuKernels.front();
  Block block = attend_of(DType::bf16, 1, 512, 512, 64).block;
  block.k.dtype = block.v.dtype = DType::fp8;
  EXPECT_EQ(uses_wgmma(block, {.multiprocessors = 132, .wgmma = row.mode_if_named}), row.takes_fp8);
}

TEST(Scratch, AlignedTensorsAreReadInPlace) {
  EXPECT_EQ(scratch_bytes(attend_of(DType::bf16, 2, 1 << 20, 1 << 20, 72), kChip), 0);
}

TEST(Scratch, OthersAreCopiedWithPaddedRows) {
  EXPECT_EQ(scratch_bytes(attend_of(DType::bf16, 2, 1 << 24, 1 << 24, 70), kChip),
            3 * (int64_t{2} << 24) * 8 * 72 * 2);
}

TEST(Scratch, AnFp8CacheIsNeverWidenedAndALatentOneIsCopiedOnce) {
  Attend attend = attend_of(DType::bf16, 2, 1 << 20, 1 << 20, 80);
  attend.block.k.dtype = attend.block.v.dtype = DType::fp8;
  EXPECT_EQ(scratch_bytes(attend, kChip), 0);

  attend = attend_of(DType::bf16, 2, 1 << 20, 1 << 20, 72);
  attend.block.k.dtype = DType::fp8;
  attend.block.v = attend.block.k;
  EXPECT_EQ(scratch_bytes(attend, kChip), (int64_t{2} << 20) * 8 * 80);
}

TEST(Scratch, DecodeSplitsOneSequenceOverTheWholeChip) {
  constexpr int64_t kPartialBytes = 129 * sizeof(float);  // one to a block here
  const int64_t blocks =
      scratch_bytes(attend_of(DType::bf16, 1, 1, 1 << 15, 128), kChip) / kPartialBytes;
  EXPECT_EQ(blocks, 2 * kChip.multiprocessors);
}

TEST(Scratch, AShortChunkOfALongSequenceIsSplitToo) {
  EXPECT_GT(scratch_bytes(attend_of(DType::bf16, 1, 100, 1 << 15, 128), kChip), 0);
  EXPECT_EQ(scratch_bytes(attend_of(DType::bf16, 16, 100, 1 << 15, 128), kChip), 0);
}

TEST(Run, RefusesWhatNoKernelTakes) {
  EXPECT_EQ(run(Project{}, kChip), cudaErrorNotSupported);
  EXPECT_EQ(run(attend_of(DType::fp32, 1, 100, 100, 64), kChip), cudaErrorNotSupported);
  EXPECT_EQ(run(attend_of(DType::fp8, 1, 100, 100, 64), kChip), cudaErrorNotSupported);
  EXPECT_EQ(run(attend_of(DType::bf16, 1, 100, 100, kMaxValueDim + 8), kChip),
            cudaErrorNotSupported);
  const int64_t too_large = kGeneralGpuKernel.largest_backward_dim + 8;
  EXPECT_EQ(run(AttendBackward{attend_of(DType::bf16, 1, 100, 100, too_large).block}, kChip),
            cudaErrorNotSupported);
  EXPECT_EQ(run(attend_of(DType::bf16, 1 << 26, 1024, 1, 8), kChip), cudaErrorInvalidConfiguration);
}

TEST(Schedule, VisitsEveryTileOnceAndEachHeadsLastFirst) {
  const Schedule schedule{.heads = 7, .all_heads = 70000, .tiles = 3, .section = 48};
  std::vector<int> left(schedule.all_heads, schedule.tiles);
  for (uint32_t block = 0; block < schedule.blocks(); ++block) {
    const Schedule::Task task = schedule.task(block);
    ASSERT_EQ(task.tile, --left.at(task.batch * schedule.heads + task.head));
  }
  EXPECT_EQ(left, std::vector<int>(schedule.all_heads, 0));
}

Schedule schedule_of(uint32_t heads, uint32_t tiles) {
  return {.heads = heads, .all_heads = heads, .tiles = tiles, .section = heads};
}

// The tiles that the busiest block multiplies, if whichever has done least takes the next entry.
int most_tiles_of_a_block(const TaskList& list, int tiles, int blocks) {
  std::vector<int> done(blocks);
  for (uint32_t entry = 0; entry < list.entries(); ++entry) {
    const Interval rows = rows_of(list.part(entry, tiles), 0, tiles, 1);
    *std::ranges::min_element(done) += rows.last - rows.first;
  }
  return std::ranges::max(done);
}

// 16 heads of 2k tokens are 256 tasks of 16 tiles. Uncut, 124 blocks would take 48 tiles each.
TEST(TaskList, AShortLastWaveIsSpreadOverTheChip) {
  const Schedule schedule = schedule_of(16, 16);
  EXPECT_EQ(most_tiles_of_a_block(cut_last_wave(schedule, 16, 124), 16, 124), 34);
  for (const int blocks : {128, 132}) {
    EXPECT_EQ(cut_last_wave(schedule, 16, blocks).cut_tasks(), 0);
  }
}

TEST(TaskList, FromTwoToEightThousandTokensNoBlockHasAFifthMoreThanItsShare) {
  for (const int blocks : {100, 116, 124, 128, 132}) {
    for (const int heads : {16, 28, 32, 64}) {
      for (int tiles = 16; tiles <= 64; ++tiles) {
        const TaskList list = cut_last_wave(schedule_of(heads, tiles), tiles, blocks);
        ASSERT_LE(most_tiles_of_a_block(list, tiles, blocks), 1.2 * heads * tiles * tiles / blocks)
            << heads << " heads of " << tiles << " tiles on " << blocks << " blocks";
      }
    }
  }
}

TEST(TaskList, PartsCoverATaskOnceAndFitTheScratchMemory) {
  constexpr int kMostBlocks = 12;
  for (uint32_t tasks = 1; tasks < 30; ++tasks) {
    for (int blocks = 1; blocks <= kMostBlocks; ++blocks) {
      const Schedule schedule = schedule_of(tasks, 1);
      const TaskList list = cut_last_wave(schedule, 40, blocks);
      ASSERT_LE(list.cut_tasks() * list.parts, most_parts(schedule, 40, kMostBlocks));
      for (const int tiles : {0, 1, 5, 40}) {
        std::vector<int> reached(tasks, 0);
        for (uint32_t entry = 0; entry < list.entries(); ++entry) {
          const Part part = list.part(entry, tiles);
          if (part.index >= part.count) continue;
          const Interval rows = rows_of(part, 0, tiles, 1);
          ASSERT_EQ(rows.first, std::exchange(reached.at(list.task(entry).head), rows.last));
        }
        ASSERT_EQ(reached, std::vector<int>(tasks, tiles));
      }
    }
  }
}

TEST(Scratch, DoesNotDependOnTheMultiprocessorsLeftToTransfers) {
  Context hopper{.multiprocessors = 132, .shared_bytes = 232448, .wgmma = WgmmaUse::always};
  const Attend attend = attend_of(DType::bf16, 2, 2048, 2048, 128);
  const int64_t alone = scratch_bytes(attend, hopper);
  hopper.spare_multiprocessors = 8;
  EXPECT_EQ(scratch_bytes(attend, hopper), alone);
}

}  // namespace
}  // namespace ringbench::cuda
