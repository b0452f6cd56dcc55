// The attention kernels that are compiled, and what each is launched with.
#pragma once

#include "kernels/attention.hpp"
#include "kernels/cuda/kernel.hpp"

namespace ringbench::cuda {

// The order in which a one-dimensional grid visits the tiles of every head of every batch row.
// Heads go in sections, few enough to keep their keys in L2. Within a section tiles go from the
// last to the first, which under a causal mask leaves the shortest to fill the gaps at the end.
struct Schedule {
  struct Task {
    int batch;
    int head;
    int tile;
  };

  uint32_t heads = 0;
  uint32_t all_heads = 0;  // batch * heads
  uint32_t tiles = 0;      // per head
  uint32_t section = 0;    // heads

  RINGBENCH_HOST_DEVICE int64_t blocks() const { return int64_t{all_heads} * tiles; }

  // Counting from the end puts the one incomplete section first, where its long tiles do no harm.
  RINGBENCH_HOST_DEVICE Task task(uint32_t block) const {
    const uint32_t from_end = all_heads * tiles - 1 - block;
    const uint32_t first = from_end / (section * tiles) * section;
    const uint32_t count = all_heads - first < section ? all_heads - first : section;
    const uint32_t within = from_end - first * tiles;
    const uint32_t head = first + within % count;
    return {static_cast<int>(head / heads), static_cast<int>(head % heads),
            static_cast<int>(within / count)};
  }
};

struct ForwardArguments {
  Attend attend;
  Schedule schedule;  // of query tiles
  volatile uint32_t* progress;
};

// For the decode kernel and the large one. Split s of batch row b writes batch row s * batch + b of
// the result.
struct DecodeArguments {
  struct Task {
    int batch;
    int split;
    int kv_head;
    int row_tile;
  };

  Attend attend;
  uint32_t row_tiles;  // per KV head
  uint32_t kv_heads;
  uint32_t splits;
  volatile uint32_t* progress;

  // Neighbouring blocks read the same keys, or those of the next head, which lie beside them.
  RINGBENCH_HOST_DEVICE Task task(uint32_t block) const {
    const uint32_t head = block / row_tiles;
    const uint32_t split = head / kv_heads;
    return {static_cast<int>(split / splits), static_cast<int>(split % splits),
            static_cast<int>(head % kv_heads), static_cast<int>(block % row_tiles)};
  }
};

// The largest magnitudes over the rows whose intervals are not empty. They bound dS.
struct Magnitudes {
  float dout_squared;  // norm of a row
  float value_squared;
  float delta;
};

struct BackwardArguments {
  AttendBackward backward;
  Schedule schedule;             // of key tiles
  const Magnitudes* magnitudes;  // fp16 only
  volatile uint32_t* progress;
};

struct Tiling {
  int dim;  // head and value dims are padded to this
  int queries;
  int keys;
  // A general variant takes modifiers, pages and a scale that is not positive, behind branches that
  // all threads take alike. A plain variant has no code for them.
  bool general;
};

template <class Arguments>
struct Variant {
  Tiling tiling;
  KernelPair<Arguments> kernels;
};

// The constants that every kernel's own build on.
template <int kPaddedDim, int kTileQueries, int kTileKeys, int kBlockWarps, bool kIsGeneral>
struct Tiles {
  static constexpr int kDim = kPaddedDim;
  static constexpr int kQueries = kTileQueries;
  static constexpr int kKeys = kTileKeys;
  static constexpr int kWarps = kBlockWarps;
  static constexpr int kThreads = 32 * kWarps;
  static constexpr bool kGeneral = kIsGeneral;
  static constexpr Tiling kTiling{kDim, kQueries, kKeys, kGeneral};
};

template <class Constants, class Arguments>
Variant<Arguments> variant_of(void (*bf16)(Arguments), void (*fp16)(Arguments),
                              Chips chips = Chips::all) {
  return {Constants::kTiling,
          {{bf16, Constants::kThreads, Constants::kSharedBytes, chips},
           {fp16, Constants::kThreads, Constants::kSharedBytes, chips}}};
}

extern const Variant<ForwardArguments> kForward64, kForward128, kForward256;
extern const Variant<ForwardArguments> kSmallForward128, kSmallForward256;
extern const Variant<ForwardArguments> kGeneralForward64, kGeneralForward128, kGeneralForward256;
extern const Variant<ForwardArguments> kFp8Forward64, kFp8Forward128, kFp8Forward256;
extern const Variant<DecodeArguments> kDecode64, kDecode128, kDecode256;
extern const Variant<DecodeArguments> kCompactDecode64, kCompactDecode128, kCompactDecode256;
extern const Variant<DecodeArguments> kShortLarge, kLarge;
extern const Variant<BackwardArguments> kBackward64, kBackward128, kBackward256;
extern const Variant<BackwardArguments> kGeneralBackward64, kGeneralBackward128,
    kGeneralBackward256;

}  // namespace ringbench::cuda
