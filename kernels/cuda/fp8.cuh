// fp8 keys and values. They are fetched as bytes and then widened, exactly, into the 16-bit tile
// that the products read, so nothing after that knows of fp8 but for the two scales.
// K's scale joins the softmax scale, and V's joins the final division, both in fp32.
#pragma once

#include "kernels/cuda/fetch.cuh"

namespace ringbench::cuda {

// Four e4m3 numbers as two pairs of kType. sm_80 has no instruction for this. Moved to the wider
// type's places, the bits of any finite number, subnormal or not, are too small by the difference
// between the two exponent biases, which one exact product puts right.
template <DType kType>
RINGBENCH_DEVICE uint2 widen_e4m3(uint32_t bytes) {
  constexpr bool kIsBf16 = kType == DType::bf16;
  constexpr int kShift = kIsBf16 ? 4 : 7;
  constexpr uint32_t kBothHalves = 0x10001;
  constexpr uint32_t kKept = (0x8000U | 0x7fU << kShift) * kBothHalves;
  constexpr uint32_t kFactor = (kIsBf16 ? 0x7b80U : 0x5c00U) * kBothHalves;  // 2^120 or 2^8

  // Only the magnitude of NaN, 0x7f, carries into the top bit of its byte.
  const uint32_t carries = (bytes & 0x7f7f7f7fU) + 0x01010101U;
  const auto pair = [&](uint32_t sign_extended, uint32_t signs_only) {
    const uint32_t moved = ptx::permute(bytes, sign_extended) << kShift & kKept;
    return ptx::multiply_pairs<kType>(moved | ptx::permute(carries, signs_only), kFactor);
  };
  return {pair(0x9180, 0x9988), pair(0xb3a2, 0xbbaa)};
}

// The bytes of a tile before they are widened, kStart bytes into shared memory. The eight lanes
// that copy a row also widen it, so a warp waits for no other in between.
template <class Tile, int kThreads, int kStart>
struct Staging {
  static constexpr int kEnd = kStart + Tile::kRows * Tile::kColumns;
  static_assert(kStart % 128 == 0);

  int shift = 0;  // bytes; picks one of a pipeline's copies

  // Starts copying the reader's next tile, 16 bytes to a lane.
  RINGBENCH_DEVICE void fetch_next(PagedReader<Tile, kThreads>& reader) const {
    const int column = 2 * Copy::column();
    reader.template visit_next<uint8_t>([&](int pass, uint64_t row, int dim) {
#pragma unroll
      for (int c = 0; c < Tile::kColumns; c += 128) {
        if (column >= Tile::kColumns - c) continue;
        ptx::copy_async(address(pass, column, c), reinterpret_cast<const void*>(row + column + c),
                        row != 0 && column < dim - c);
      }
    });
  }

  // Every lane must have waited for its copies. The warp may start the next ones straight after.
  template <DType kType>
  RINGBENCH_DEVICE void widen_into(Tile tile) const {
    const uint32_t to = Tile::offset(Copy::row(0), Copy::column());
    __syncwarp();
#pragma unroll
    for (int pass = 0; pass < Copy::kPasses; ++pass) {
      uint2 bytes[Tile::kColumns / 64];
#pragma unroll
      for (int c = 0; c < Tile::kColumns; c += 64) {
        bytes[c / 64] = ptx::load_shared_pair(address(pass, Copy::column(), c));
      }
#pragma unroll
      for (int c = 0; c < Tile::kColumns; c += 64) {
        ptx::store_shared_chunk(tile.address(to, pass * Copy::kStep, c),
                                widen_e4m3<kType>(bytes[c / 64].x),
                                widen_e4m3<kType>(bytes[c / 64].y));
      }
    }
    __syncwarp();
  }

 private:
  using Copy = Copier<Tile, kThreads>;

  // Half a warp reads 64 bytes of each of two rows. Where those would lie in the same banks, odd
  // rows swap the halves of every 128 bytes. `step` shares no bit with `column`.
  RINGBENCH_DEVICE uint32_t address(int pass, int column, int step) const {
    const int swap = Tile::kColumns % 128 == 0 ? Copy::row(0) % 2 * 64 : 0;
    const auto base = static_cast<uint32_t>(__cvta_generic_to_shared(shared_memory()));
    return base + shift + Copy::row(0) * Tile::kColumns + (column ^ swap ^ step % 128) +
           (kStart + pass * Copy::kStep * Tile::kColumns + step / 128 * 128);
  }
};

// What multiplies the dot products of one KV head, and what multiplies its output.
struct Scales {
  float scores;
  float output = 1.0F;

  RINGBENCH_DEVICE Scales(const Block& block, int kv_head, bool is_fp8) : scores(block.scale) {
    if (!is_fp8) return;
    scores *= block.k_scales[kv_head];
    output = block.v_scales[kv_head];
  }
};

}  // namespace ringbench::cuda
