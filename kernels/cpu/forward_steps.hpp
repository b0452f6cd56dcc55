// The steps of the forward pass over one chunk, which the tiled kernel and the naive baseline take
// in different orders. Everything is held transposed, with queries across the lanes:
//
//   scores [keys, columns]       = K [keys, dim]         * queries [dim, columns]
//   sums   [value dim, columns] += V^T [value dim, keys] * weights [keys, columns]
#pragma once

#include "kernels/cpu/chunks.hpp"
#include "kernels/cpu/factors.hpp"
#include "kernels/cpu/softmax.hpp"

namespace ringbench::cpu {

class ForwardSteps {
 public:
  ForwardSteps(Arena& arena, const Attend& attend, const Context& context,
               const Chunking& chunking);

  void load_queries(const Chunk& chunk);
  void start_sums(const Chunk& chunk);

  // Each result is good until the next call.
  Matrix load_keys(const Chunk& chunk, Range tile);
  Matrix load_values(const Chunk& chunk, Range tile);
  // The same straight after load_keys, whose result has the values of a latent block.
  Matrix load_values(const Chunk& chunk, Range tile, const Matrix& keys);
  void look_ahead(const Chunk& chunk, Range tile);

  void score(const Panel& panel, const Matrix& keys, const ScoreTile& scores);
  // sums = keep * sums + values * the weights of the covered scores, which are used up.
  void add_values(const Panel& panel, const Matrix& values, const ScoreTile& scores,
                  const float* keep);
  void end_tile(const Chunk& chunk, int64_t index);

  void write_results(const Chunk& chunk);
  // For a chunk that has met only a span of its keys: see Partials.
  void write_partials(const Chunk& chunk, const Matrix& partials);

  Multiplier multiply;
  Softmax softmax;
  const Matrix score_space;  // [kKeyTile, one panel]

 private:
  void end_stretch(const Chunk& chunk);

  const Attend& attend_;
  const Block& block_;
  const Context& context_;
  const InstructionSet& set_;
  Panels queries_;  // [dim, columns]
  Panels recent_;   // [value dim, columns]: the sums of this stretch of tiles
  Matrix totals_;   // [columns, value dim]: those of earlier stretches, against totals_max_
  Matrix staging_;  // a panel on its way in or out
  Matrix keys_;
  Matrix values_;
  Lookahead lookahead_;
  PerColumn<float> totals_max_;
  bool has_totals_ = false;
  float scale_ = 0.0F;  // of the scores of the queries that are loaded
};

// Spreads the chunks of a block over the threads.
class ForwardPass {
 public:
  ForwardPass(Arena& arena, const Attend& attend, const Context& context)
      : chunking(attend.block, context, kMaxColumns),
        attend_(attend),
        context_(context),
        schedule_(arena, chunking),
        workspaces_(arena, context.threads, attend, context, chunking) {}

  // Calls body(steps, chunk).
  template <class Body>
  void for_each_chunk(const Body& body) {
    schedule_.sort(attend_.block, context_.threads);
    parallel_for(context_, chunking.count(), [&](int64_t task, int thread) {
      const FlushSubnormals flush;
      Arena arena = workspaces_.of(thread);
      ForwardSteps steps(arena, attend_, context_, chunking);
      body(steps, Chunk(attend_.block, *context_.set, chunking, schedule_[task]));
    });
  }

  const Chunking chunking;

 private:
  const Attend& attend_;
  const Context& context_;
  Schedule schedule_;
  Workspaces<ForwardSteps> workspaces_;
};

}  // namespace ringbench::cpu
