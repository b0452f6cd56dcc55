// A CheckInput is what `check` was given, with all that is particular to files taken out: the
// inputs of attention, its mask, and the outputs that another implementation computed from them.
#pragma once

#include "reference/mask.hpp"
#include "tool/check/sharding.hpp"
#include "tool/verify/inputs.hpp"

namespace ringbench {

// What one rank's file holds of an output. An output that is whole in one file has one part.
struct OutputPart {
  int64_t rows = 0;  // The tokens that it has in each batch row.
  // The global token of one of those rows, or -1 if the row only pads the shard.
  std::function<int64_t(int64_t batch, int64_t row)> token;
  RowReader read;  // It takes the part's own row numbers.
};

struct GivenOutput {
  std::vector<OutputPart> parts;  // They are in rank order, and may share tokens.
  RowReader read;                 // It takes global tokens, and reads a token's first copy.
  DType saved_as = DType::fp32;   // fp64 counts as fp32.
};

// Whether the result depends on where the queries lie among the keys of their document.
inline bool positions_matter(const Case& c) {
  return is_causal(c.mask) || c.edges.has_window() || c.edges.has_runs() || c.alibi;
}

// Where a kernel rounds as it applies the scales of fp8 keys and values (dequantising.hpp).
enum class Dequantising { exact, rounds_products, rounds_scales_and_products };

struct CheckInput {
  // The case has the shapes, the dtype and the scores' options. It cannot describe every mask, so
  // `mask` is the one to judge by.
  Job job;
  reference::MaskRules mask;
  bool mask_is_added = false;  // A dense mask holds floats, which a kernel adds to its scores.
  bool has_model = false;      // --model brings its own mask wherever a flag is left out.
  Inputs inputs;               // Padded rows may hold anything, and all others are finite.
  Dequantising dequantising = Dequantising::exact;
  std::map<TensorId, GivenOutput> outputs;

  // It is set if the files or the flags say how the tokens were shared out among several ranks.
  std::optional<Sharding> sharding;
  bool files_are_shards = false;  // The inputs were put together from a file for each rank.
  // Under --shards partial, the outputs are this rank's, and `mask` hides all other ranks' keys.
  std::optional<int> partial_rank;

  const Case& c() const { return job.c; }
  bool has_output(TensorId tensor) const { return outputs.contains(tensor); }
  // Each output then has one part, with the ranks' heads joined.
  bool splits_heads() const { return sharding && sharding->splits_heads(); }
};

}  // namespace ringbench
