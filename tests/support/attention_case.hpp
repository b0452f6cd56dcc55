// A few numbers that describe a block of attention, and the block that they stand for.
#pragma once

#include "tests/support/trial.hpp"

namespace ringbench::test {

enum class Intervals {
  all,
  causal,     // aligned bottom right, so that early rows may be empty
  window,     // causal, over a quarter of the keys
  ragged,     // both ends rise at random
  documents,  // with empty rows, and keys that nobody sees, between them
};

enum class Prior { none, separate, in_place };

struct AttentionCase {
  uint64_t seed = 0;
  DType dtype = DType::bf16;
  int64_t batch = 1;
  int64_t queries = 1;
  int64_t keys = 1;
  int64_t heads = 1;
  int32_t first_head = 0;  // splits a group, unless it is a multiple of one
  int32_t group = 1;
  int64_t dim = 64;
  int64_t value_dim = 64;
  Intervals intervals = Intervals::all;
  bool padded = false;  // each batch row ends in some queries and keys of NaN
  Layout layout = Layout::bshd;
  float sharpness = 1.0F;  // the scale is this over sqrt(dim)
  float softcap = 0.0F;
  bool alibi = false;
  float dropout = 0.0F;

  // Forward only:
  int64_t page_size = 0;
  Prior prior = Prior::none;
  bool sinks = false;
  bool fp32_result = false;  // an in-place prior implies it
  bool fp8 = false;          // K and V are, with a scale of either sign for each KV head
  bool latent = false;       // V is the first `value_dim` columns of K
};

// What a drawn case may have.
struct Variety {
  int64_t most_dim = 256;
  int64_t most_value_dim = 256;
  bool fp8 = false;
  bool latent = false;
};

constexpr Variety kFullVariety{kMaxHeadDim, kMaxValueDim, true, true};

// Draws everything else, for at most that many queries and keys.
AttentionCase draw_case(uint64_t seed, const std::vector<DType>& dtypes, int64_t most_queries,
                        int64_t most_keys, const Variety& variety = {});

std::string describe(const AttentionCase& c);

struct MadeBlock {
  Block block;
  const Interval* transposed = nullptr;
};

MadeBlock make_block(Trial& trial, const AttentionCase& c);

// The same block with K and V in shuffled pages.
Block with_pages(Trial& trial, const Block& block, int64_t page_size, Layout layout);

}  // namespace ringbench::test
