// The textbook baseline, on the same products as the tiled kernel. It computes the scores that a
// mask hides too, and all scores go through memory.
#include "kernels/cpu/execute.hpp"
#include "kernels/cpu/forward_steps.hpp"

namespace ringbench::cpu {
namespace {

class Naive {
 public:
  Naive(Arena& arena, const Attend& attend, const Context& context)
      : block_(attend.block),
        context_(context),
        pass_(arena, attend, context),
        scores_(arena, block_.key_rows(), pass_.chunking.count() * pass_.chunking.columns,
                pass_.chunking.panel_width) {}

  void run() {
    pass_.for_each_chunk([&](ForwardSteps& steps, const Chunk& chunk) { score(steps, chunk); });
    pass_.for_each_chunk([&](ForwardSteps& steps, const Chunk& chunk) { weigh(steps, chunk); });
  }

 private:
  void score(ForwardSteps& steps, const Chunk& chunk) const {
    const Range all = real_keys(chunk);
    steps.load_queries(chunk);
    for (int64_t t = 0; t < all.tiles(kKeyTile).last; ++t) {
      const Range tile = all.tile(t, kKeyTile);
      const Matrix keys = steps.load_keys(chunk, tile);
      for (const Panel& panel : chunk.panels())
        steps.score(panel, keys, stored(chunk, panel, tile));
      advance_progress(context_);
    }
  }

  // With the maximum of each whole row known first, nothing is ever rescaled.
  void weigh(ForwardSteps& steps, const Chunk& chunk) const {
    const Range all = real_keys(chunk);
    steps.start_sums(chunk);
    for (const Panel& panel : chunk.panels()) steps.softmax.cover(stored(chunk, panel, all));
    for (int64_t t = 0; t < all.tiles(kKeyTile).last; ++t) {
      const Range tile = all.tile(t, kKeyTile);
      const Matrix values = steps.load_values(chunk, tile);
      for (const Panel& panel : chunk.panels()) {
        steps.add_values(panel, values, stored(chunk, panel, tile), kKeepAll.data());
      }
      steps.end_tile(chunk, t);
    }
    steps.write_results(chunk);
  }

  // Keys beyond the batch row's last interval may be padding.
  Range real_keys(const Chunk& chunk) const {
    return {0, block_.intervals[(chunk.group.batch + 1) * block_.q.shape.rows - 1].last};
  }

  ScoreTile stored(const Chunk& chunk, const Panel& panel, Range keys) const {
    const int64_t first = chunk.index * pass_.chunking.columns + panel.columns.first;
    return {scores_[{first, first + panel.columns.size()}].sub_rows(keys), &chunk.columns,
            panel.columns.first, keys.first};
  }

  const Block& block_;
  const Context& context_;
  ForwardPass pass_;
  Panels scores_;  // [keys, the columns of every chunk]
};

}  // namespace

int64_t scratch_for(const AttendNaively& naive, const Context& context) {
  return bytes_to_construct<Naive>(naive.attend, context);
}

void execute(const AttendNaively& naive, const Context& context) {
  Arena arena(context.scratch);
  Naive(arena, naive.attend, context).run();
}

}  // namespace ringbench::cpu
