// What is decided on the host, at sizes that no test could allocate.
#include <gtest/gtest.h>

#include "kernels/cuda/kernels.hpp"
#include "kernels/cuda/variants.hpp"

namespace ringbench::cuda {
namespace {

constexpr Context kChip{.multiprocessors = 108, .shared_bytes = 166912};

// Its pointers are never followed.
Attend attend_of(DType dtype, int64_t batch, int64_t queries, int64_t keys, int64_t dim) {
  const auto tensor = [&](int64_t rows) {
    const Shape shape{batch, rows, 8, dim};
    return Tensor{reinterpret_cast<void*>(4096), dtype, shape, dense_strides(shape)};
  };
  return {.block = {tensor(queries), tensor(keys), tensor(keys)}, .result = {tensor(queries)}};
}

TEST(Scratch, AlignedTensorsAreReadInPlace) {
  EXPECT_EQ(scratch_bytes(attend_of(DType::bf16, 2, 1 << 20, 1 << 20, 72), kChip), 0);
}

TEST(Scratch, OthersAreCopiedWithPaddedRows) {
  EXPECT_EQ(scratch_bytes(attend_of(DType::bf16, 2, 1 << 24, 1 << 24, 70), kChip),
            3 * (int64_t{2} << 24) * 8 * 72 * 2);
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
  EXPECT_EQ(run(attend_of(DType::bf16, 1, 100, 100, 264), kChip), cudaErrorNotSupported);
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

}  // namespace
}  // namespace ringbench::cuda
