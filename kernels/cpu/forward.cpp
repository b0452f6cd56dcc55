// The forward pass: a running softmax over the tiles of keys that a chunk sees.
#include "kernels/cpu/execute.hpp"
#include "kernels/cpu/forward_steps.hpp"

namespace ringbench::cpu {
namespace {

// Takes only the part of the tile that the panel sees.
void attend_panel(ForwardSteps& steps, const Chunk& chunk, const Panel& panel, Range tile,
                  const Matrix& keys, const Matrix& values) {
  const Range seen = panel.reach.within(tile).counted_from(tile.first);
  if (seen.empty()) return;
  const Range rows{steps.multiply.word_start(seen.first), seen.last};
  const ScoreTile scores{steps.score_space.corner(rows.size(), panel.columns.size()),
                         &chunk.columns, panel.columns.first, tile.first + rows.first};

  steps.score(panel, keys.sub_rows(rows), scores);
  const float* rescale = steps.softmax.cover(scores);
  steps.add_values(panel, values.sub_rows(steps.multiply.words(rows)), scores, rescale);
}

void attend_chunk(ForwardSteps& steps, const Chunk& chunk) {
  steps.load_queries(chunk);
  steps.start_sums(chunk);
  const Range tiles = chunk.reach.tiles(kKeyTile);
  for (int64_t t = tiles.first; t < tiles.last; ++t) {
    const Range tile = chunk.reach.tile(t, kKeyTile);
    const Matrix keys = steps.load_keys(chunk, tile);
    const Matrix values = steps.load_values(chunk, tile);
    steps.look_ahead(chunk, chunk.reach.tile(t + 1, kKeyTile));
    for (const Panel& panel : chunk.panels()) attend_panel(steps, chunk, panel, tile, keys, values);
    steps.end_tile(chunk, t);
  }
  steps.write_results(chunk);
}

}  // namespace

int64_t scratch_for(const Attend& attend, const Context& context) {
  if (suits_decode(attend.block, context)) return scratch_for(Decode{attend}, context);
  return bytes_to_construct<ForwardPass>(attend, context);
}

void execute(const Attend& attend, const Context& context) {
  if (suits_decode(attend.block, context)) return execute(Decode{attend}, context);
  const bool only_adds = attend.result.out.data == attend.prior.out.data &&
                         attend.result.lse == attend.prior.lse && attend.sinks == nullptr;
  Arena arena(context.scratch);
  ForwardPass(arena, attend, context).for_each_chunk([&](ForwardSteps& steps, const Chunk& chunk) {
    if (!chunk.reach.empty() || !only_adds) attend_chunk(steps, chunk);
  });
}

}  // namespace ringbench::cpu
