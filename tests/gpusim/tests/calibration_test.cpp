// A simulator written beside a kernel can share its misreading of PTX; CuTe's atoms cannot.
//
// So these programs leave every layout, descriptor, tensor map and barrier to CuTe and CUTLASS, and
// their results must be exact. They cover these forms:
// - mma.sync, ldmatrix and cp.async, in two GEMMs in bf16 and fp16, with no bank conflict.
// - wgmma in bf16 and fp16, 64, 80 and 128 wide, on tiles of 64, 80 or 128 rows. The left factor is
//   in registers or in shared memory. A factor in shared memory may be transposed, except for a
//   right one that is 80 wide.
// - stmatrix.x4, plain and transposed.
// - TMA with a tensor map, also across the tensor's edges: loads and fp32 sums in four dimensions,
//   and 16-bit stores in four and five. Only the 128-byte swizzle is modelled.
// - TMA loads and stores without a tensor map. CuTe has no atom for the fp32 sum of this kind, so
//   that is tested against the PTX manual alone.
// - mapa, remote mbarrier arrivals and a block's place, in clusters of one block.
//
// The kernels' own descriptors and tile addresses must also equal CuTe's, bit for bit.
#include <numeric>
#include <random>

#include "tests/gpusim/isa/halves.hpp"
#include "tests/gpusim/tests/calibration_gemms.hpp"
#include "tests/gpusim/tests/calibration_hopper.hpp"
#include "tests/gpusim/tests/calibration_stores.hpp"
#include "tests/gpusim/tests/support.hpp"

namespace gpusim {
namespace {

constexpr int kM = 128;
constexpr int kN = 192;
constexpr int kK = 256;
constexpr int kRealRows = 101;

// Small multiples of 1/8, so that every sum is exact in any order.
template <class Format>
std::vector<uint16_t> random_matrix(int size) {
  std::mt19937 random(size);
  std::vector<uint16_t> matrix(size);
  for (uint16_t& x : matrix) x = Format::narrow(static_cast<float>(random() % 255) / 8 - 16);
  return matrix;
}

template <class Format>
void expect_exact_product(void (*launch)(const Gemm&), int b_stride_n, int b_stride_k) {
  const std::vector<uint16_t> a = random_matrix<Format>(kRealRows * kK);
  const std::vector<uint16_t> b = random_matrix<Format>(kN * kK);
  std::vector<float> expected(kM * kN);
  for (int i = 0; i < kRealRows * kN; ++i) {
    for (int k = 0; k < kK; ++k) {
      expected[i] += Format::widen(a[i / kN * kK + k]) *
                     Format::widen(b[i % kN * b_stride_n + k * b_stride_k]);
    }
  }

  const DeviceArray device_a(a);
  const DeviceArray device_b(b);
  const DeviceArray<float> c(expected.size());
  reset_counters();
  launch({device_a.get(), device_b.get(), c.get(), kM, kN, kK, kRealRows});
  EXPECT_EQ(c.read(), expected);
  ASSERT_EQ(counters().size(), 1U);
  EXPECT_EQ(counters()[0].mma_flops, 2 * kM * kN * kK);
  EXPECT_EQ(counters()[0].bank_conflicts, 0) << "CuTe's 128-byte swizzle has none";
}

TEST(Calibration, Bf16GemmOverPlainLdmatrixIsExact) {
  expect_exact_product<Bf16>(launch_bf16_gemm, kK, 1);
}

TEST(Calibration, Fp16GemmOverTransposingLdmatrixIsExact) {
  expect_exact_product<Fp16>(launch_fp16_gemm, 1, kN);
}

// The tiles a and b as floats, one after the other.
template <class Format>
std::vector<float> tiles_of(const std::vector<uint16_t>& source, const HopperGemms& gemms,
                            int tile_rows) {
  std::vector<float> tiles;
  for (int head = 0; head < 2; ++head) {
    for (int row = gemms.first_row; row < gemms.first_row + tile_rows; ++row) {
      for (int column = 0; column < kTileColumns; ++column) {
        const bool real = row >= 0 && row < gemms.rows && column < gemms.columns;
        tiles.push_back(real ? Format::widen(source[(row * 2 + head) * gemms.columns + column])
                             : 0);
      }
    }
  }
  return tiles;
}

// `sums` is [kProductRows, kTileColumns].
int count_wrong_sums(const ProductForm& form, const std::vector<float>& tiles, int tile_rows,
                     const float* sums) {
  const auto at = [](const float* tile, bool transposed, int i, int k) {
    return transposed ? tile[k * kTileColumns + i] : tile[i * kTileColumns + k];
  };
  const float* a = tiles.data();
  const float* b = a + tile_rows * kTileColumns;
  const int first_m = form.first_m(tile_rows);
  const int first_n = form.first_n(tile_rows);
  const int depth = form.depth(tile_rows);
  const bool left_transposed = form.left_transposed();
  int wrong = 0;
  for (int m = 0; m < kProductRows; ++m) {
    for (int n = 0; n < form.width; ++n) {
      float sum = 0;
      for (int k = 0; k < depth; ++k) {
        sum +=
            at(a, left_transposed, first_m + m, k) * at(b, form.right_transposed, first_n + n, k);
      }
      if (sums[m * kTileColumns + n] != sum) ++wrong;
    }
  }
  return wrong;
}

template <class Format, int kTileRows>
void expect_exact_products(HopperGemms gemms) {
  SCOPED_TRACE(testing::Message() << Format::kSuffix << " in tiles of " << kTileRows << " rows");
  constexpr int kSums = kProductRows * kTileColumns;
  const std::vector<uint16_t> source = random_matrix<Format>(gemms.rows * 2 * gemms.columns);
  const DeviceArray device_source(source);
  const DeviceArray<float> device_sums(kProductForms.size() * kSums);
  const DeviceArray differing(std::vector{0});
  gemms.source = device_source.get();
  gemms.fp16 = std::is_same_v<Format, Fp16>;
  gemms.sums = device_sums.get();
  gemms.differences = differing.get();
  reset_counters();
  launch_hopper_gemms<kTileRows>(gemms);

  const std::vector<float> sums = device_sums.read();
  const std::vector<float> tiles = tiles_of<Format>(source, gemms, kTileRows);
  int flops = 0;
  for (size_t i = 0; i < kProductForms.size(); ++i) {
    const ProductForm& form = kProductForms[i];
    if (!form.suits(kTileRows)) continue;
    EXPECT_EQ(count_wrong_sums(form, tiles, kTileRows, &sums[i * kSums]), 0) << "in form " << i;
    flops += 2 * kProductRows * form.width * form.depth(kTileRows);
  }
  EXPECT_EQ(differing.read()[0], 0);
  ASSERT_EQ(counters().size(), 1U);
  EXPECT_EQ(counters()[0].mma_flops, flops);
}

template <class Format>
void expect_exact_products(const HopperGemms& gemms) {
  expect_exact_products<Format, 64>(gemms);
  expect_exact_products<Format, 80>(gemms);
  expect_exact_products<Format, 128>(gemms);
}

TEST(Calibration, WgmmaOverCutesLayoutsIsExact) {
  expect_exact_products<Bf16>({.rows = 128, .columns = 128});
  expect_exact_products<Fp16>({.rows = 128, .columns = 128});
}

TEST(Calibration, WgmmaOverCutesTmaIsExact) {
  expect_exact_products<Bf16>({.rows = 200, .columns = 128, .first_row = 37, .by_tma = true});
}

TEST(Calibration, TmaGivesZerosOnEverySideOfATensor) {
  expect_exact_products<Fp16>({.rows = 100, .columns = 88, .first_row = -11, .by_tma = true});
}

template <class T>
std::vector<T> counting_from(T first, int count) {
  std::vector<T> values(count);
  std::iota(values.begin(), values.end(), first);
  return values;
}

TEST(Calibration, StmatrixPutsASumWhereCuteExpectsIt) {
  const auto values = counting_from<uint16_t>(0, kStoredRows * kStoredColumns);
  const DeviceArray in(values);
  for (const bool transposed : {false, true}) {
    const DeviceArray<uint16_t> out(values.size());
    reset_counters();
    launch_stmatrix(in.get(), out.get(), transposed);
    EXPECT_EQ(out.read(), values);
    const KernelCounters launch = counters().at(0);
    for (const ConflictSite& site : launch.sites) {
      EXPECT_FALSE(contains(site.instruction, "stmatrix")) << "CuTe's swizzle has no conflict";
    }
  }
}

// Every element that the tile does not cover must keep its value.
template <class T>
void expect_stored_tile(void (*launch)(const TileStore<T>&), bool adds, TileStore<T> store) {
  const std::vector<T> tile = counting_from<T>(1, kStoredRows * kStoredColumns);
  std::vector<T> expected = counting_from<T>(10000, 2 * store.rows * 2 * store.columns);
  const DeviceArray device_tile(tile);
  const DeviceArray tensor(expected);
  for (int row = 0; row < std::min(kStoredRows, store.rows - store.first_row); ++row) {
    for (int column = 0; column < std::min(kStoredColumns, store.columns); ++column) {
      T& element =
          expected[((store.rows + store.first_row + row) * 2 + 1) * store.columns + column];
      element = (adds ? element : 0) + tile[row * kStoredColumns + column];
    }
  }
  store.tile = device_tile.get();
  store.tensor = tensor.get();
  launch(store);
  EXPECT_EQ(tensor.read(), expected);
}

template <class T>
void expect_stored_tiles(void (*launch)(const TileStore<T>&), bool adds) {
  expect_stored_tile(launch, adds, {.rows = 80, .columns = 136, .first_row = 3});
  expect_stored_tile(launch, adds, {.rows = 50, .columns = 88, .first_row = 13});
}

TEST(Calibration, TmaStoresCutesTileUpToTheTensorsEnds) {
  expect_stored_tiles(launch_tma_store_4d, false);
  expect_stored_tiles(launch_tma_store_5d, false);
}

TEST(Calibration, TmaAddsCutesTileUpToTheTensorsEnds) {
  expect_stored_tiles(launch_tma_reduce_add, true);
}

TEST(Calibration, BulkCopiesKeepTheOrderOfBytes) {
  constexpr int kCount = 516;
  const std::vector<float> values = counting_from(1.0F, kCount);
  const DeviceArray in(values);
  for (const auto launch : {launch_bulk_load, launch_bulk_store}) {
    const DeviceArray<float> out(kCount);
    launch(in.get(), out.get(), kCount);
    EXPECT_EQ(out.read(), values);
  }
}

}  // namespace
}  // namespace gpusim
