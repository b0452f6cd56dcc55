// The forward pass. Everything is held transposed, with queries across the lanes:
//
//   scores [keys, columns]       = K [keys, dim]         * queries [dim, columns]
//   sums   [value dim, columns] += V^T [value dim, keys] * weights [keys, columns]
#include "kernels/cpu/chunks.hpp"
#include "kernels/cpu/execute.hpp"
#include "kernels/cpu/factors.hpp"
#include "kernels/cpu/softmax.hpp"

namespace ringbench::cpu {
namespace {

// Tiles are summed in stretches of this many, and then the stretches, so that rounding error stays
// flat up to millions of keys.
constexpr int64_t kTilesPerStretch = 64;

Chunking chunk_forward(const Block& block, const Context& context) { return {block, context, 512}; }

// The steps of attention for one chunk.
class ForwardWorker {
 public:
  ForwardWorker(Arena& arena, const Attend& attend, const Context& context,
                const Chunking& chunking)
      : attend_(attend),
        block_(attend.block),
        context_(context),
        set_(*context.set),
        multiply_(set_, block_.q.dtype),
        softmax_(set_, block_.modifiers),
        dim_(block_.q.shape.dim),
        value_dim_(block_.v.shape.dim),
        queries_(arena, multiply_.words(dim_), chunking.columns, chunking.panel_width),
        recent_(arena, value_dim_, chunking.columns, chunking.panel_width),
        totals_(arena.dense(chunking.columns, value_dim_)),
        staging_(arena.spaced(chunking.panel_width, padded(std::max(dim_, value_dim_)))),
        keys_(arena.spaced(kKeyTile, padded(dim_))),
        values_(arena.spaced(kKeyTile, padded(value_dim_))),
        scores_(arena.dense(kKeyTile, chunking.panel_width)),
        lookahead_(arena, 2) {}

  void attend(const Chunk& chunk) {
    load_queries(chunk);
    start_sums(chunk);
    const Range tiles = chunk.reach.tiles(kKeyTile);
    for (int64_t t = tiles.first; t < tiles.last; ++t) {
      const Range tile = chunk.reach.tile(t, kKeyTile);
      const Matrix keys = load_keys(chunk, tile);
      const Matrix values = load_values(chunk, tile);
      look_ahead(chunk, chunk.reach.tile(t + 1, kKeyTile));
      for (const Panel& panel : chunk.panels()) {
        const Range seen = panel.reach.within(tile).counted_from(tile.first);
        if (seen.empty()) continue;
        const Range rows{multiply_.word_start(seen.first), seen.last};
        const ScoreTile scores{scores_.corner(rows.size(), panel.columns.size()), &chunk.columns,
                               panel.columns.first, tile.first + rows.first};
        score(panel, keys.sub_rows(rows), scores);
        const float* rescale = softmax_.cover(scores);
        softmax_.weigh(scores);
        add_values(panel, values.sub_rows({multiply_.words(rows.first), values.rows}), scores,
                   rescale);
      }
      end_tile(chunk, t);
    }
    write_results(chunk);
  }

  // The naive baseline's first pass: every score of the chunk, seen or not.
  void score_all(const Chunk& chunk, Range all_keys, const Panels& all_scores) {
    load_queries(chunk);
    for (int64_t t = 0; t < all_keys.tiles(kKeyTile).last; ++t) {
      const Range tile = all_keys.tile(t, kKeyTile);
      const Matrix keys = load_keys(chunk, tile);
      for (const Panel& panel : chunk.panels()) {
        score(panel, keys, stored_tile(chunk, panel, tile, all_scores));
      }
      advance_progress(context_);
    }
  }

  // Its second: the maximum of each whole row, then the weights and their product with V.
  void weigh_all(const Chunk& chunk, Range all_keys, const Panels& all_scores) {
    start_sums(chunk);
    for (const Panel& panel : chunk.panels()) {
      softmax_.cover(stored_tile(chunk, panel, all_keys, all_scores));
    }
    for (int64_t t = 0; t < all_keys.tiles(kKeyTile).last; ++t) {
      const Range tile = all_keys.tile(t, kKeyTile);
      const Matrix values = load_values(chunk, tile);
      for (const Panel& panel : chunk.panels()) {
        const ScoreTile scores = stored_tile(chunk, panel, tile, all_scores);
        softmax_.weigh(scores);
        add_values(panel, values, scores, kKeepAll.data());
      }
      end_tile(chunk, t);
    }
    write_results(chunk);
  }

 private:
  static ScoreTile stored_tile(const Chunk& chunk, const Panel& panel, Range keys,
                               const Panels& all_scores) {
    return {all_scores[panel.columns].sub_rows(keys), &chunk.columns, panel.columns.first,
            keys.first};
  }

  void load_queries(const Chunk& chunk) {
    for (const Panel& panel : chunk.panels()) {
      multiply_.pack_panel(block_.q, chunk.columns, panel.columns, staging_, queries_);
    }
  }

  Matrix load_keys(const Chunk& chunk, Range tile) {
    return multiply_.pack_along(gather(set_, block_, block_.k, chunk.group, tile, keys_));
  }

  Matrix load_values(const Chunk& chunk, Range tile) {
    return multiply_.pack_down(gather(set_, block_, block_.v, chunk.group, tile, values_), values_);
  }

  void look_ahead(const Chunk& chunk, Range tile) {
    lookahead_.add(block_, block_.k, chunk.group, tile);
    lookahead_.add(block_, block_.v, chunk.group, tile);
    multiply_.prefetch(lookahead_.take());
  }

  void start_sums(const Chunk& chunk) {
    softmax_.reset(chunk.columns.count);
    for (const Panel& panel : chunk.panels()) recent_[panel.columns].clear();
    has_totals_ = false;
  }

  void score(const Panel& panel, const Matrix& keys, const ScoreTile& scores) {
    multiply_({scores.values, upright(keys), queries_[panel.columns], block_.scale});
    shape_scores(set_, block_.modifiers, panel, scores);
  }

  void add_values(const Panel& panel, const Matrix& values, const ScoreTile& weights,
                  const float* keep) {
    const Matrix packed = multiply_.pack_down(weights.values, weights.values);
    multiply_({recent_[panel.columns], transposed(values), packed, 1.0F, keep});
  }

  void end_tile(const Chunk& chunk, int64_t tile) {
    advance_progress(context_);
    if ((tile + 1) % kTilesPerStretch == 0) end_stretch(chunk);
  }

  // Moves the recent sums into the totals, which lie a column to a row, as the output does.
  void end_stretch(const Chunk& chunk) {
    for (const Panel& panel : chunk.panels()) {
      const Matrix totals = totals_.sub_rows(panel.columns);
      set_.transpose(recent_[panel.columns], has_totals_ ? staging_ : totals);
      recent_[panel.columns].clear();
      for (int64_t r = 0; r < totals.rows; ++r) {
        const int64_t c = panel.columns.first + r;
        if (has_totals_) {
          scale(totals.row(r), relative_weight(totals_max_[c], softmax_.max(c)), value_dim_);
          add_scaled(totals.row(r), 1.0F, staging_.row(r), value_dim_);
        }
        totals_max_[c] = softmax_.max(c);
      }
    }
    has_totals_ = true;
  }

  void write_results(const Chunk& chunk) {
    end_stretch(chunk);
    for (int64_t c = 0; c < chunk.columns.count && !chunk.columns.filler(c); ++c) {
      write_result(set_, attend_, chunk.columns, c, totals_.row(c), softmax_.normalizer(c),
                   softmax_.lse(c));
    }
  }

  const Attend& attend_;
  const Block& block_;
  const Context& context_;
  const InstructionSet& set_;
  Multiplier multiply_;
  Softmax softmax_;
  int64_t dim_;
  int64_t value_dim_;
  Panels queries_;  // [dim, columns]
  Panels recent_;   // [value dim, columns]: this stretch's weighted sums of values
  Matrix totals_;   // [columns, value dim]: earlier stretches', against totals_max_
  Matrix staging_;  // a panel on its way in or out
  Matrix keys_;
  Matrix values_;
  Matrix scores_;
  Lookahead lookahead_;
  PerColumn<float> totals_max_;
  bool has_totals_ = false;
};

class Forward {
 public:
  Forward(Arena& arena, const Attend& attend, const Context& context)
      : attend_(attend),
        context_(context),
        chunking_(chunk_forward(attend.block, context)),
        schedule_(arena, chunking_),
        workspaces_(arena, context.threads, attend, context, chunking_) {}

  const Chunking& chunking() const { return chunking_; }

  // Calls body(worker, chunk, the chunk's index) for every chunk.
  template <class Body>
  void for_each_chunk(const Body& body) {
    schedule_.sort(attend_.block, context_.threads);
    parallel_for(context_, chunking_.count(), [&](int64_t task, int thread) {
      const FlushSubnormals flush;
      Arena arena = workspaces_.of(thread);
      ForwardWorker worker(arena, attend_, context_, chunking_);
      body(worker, Chunk(attend_.block, *context_.set, chunking_, schedule_[task]),
           schedule_[task]);
    });
  }

 private:
  const Attend& attend_;
  const Context& context_;
  Chunking chunking_;
  Schedule schedule_;
  Workspaces<ForwardWorker> workspaces_;
};

int64_t naive_chunk_floats(const Block& block, const Chunking& chunking) {
  return round_up(block.key_rows() * chunking.columns, kCacheLine);
}

}  // namespace

int64_t scratch_for(const Attend& attend, const Context& context) {
  if (suits_decode(attend.block, context)) return scratch_for(Decode{attend}, context);
  return bytes_to_construct<Forward>(attend, context);
}

void execute(const Attend& attend, const Context& context) {
  if (suits_decode(attend.block, context)) return execute(Decode{attend}, context);
  const bool only_adds = attend.result.out.data == attend.prior.out.data &&
                         attend.result.lse == attend.prior.lse && attend.sinks == nullptr;
  Arena arena(context.scratch);
  Forward(arena, attend, context)
      .for_each_chunk([&](ForwardWorker& worker, const Chunk& chunk, int64_t) {
        if (!chunk.reach.empty() || !only_adds) worker.attend(chunk);
      });
}

int64_t scratch_for(const AttendNaively& naive, const Context& context) {
  Arena arena;
  const Chunking chunking = Forward(arena, naive.attend, context).chunking();
  arena.take<float>(chunking.count() * naive_chunk_floats(naive.attend.block, chunking));
  return arena.used();
}

void execute(const AttendNaively& naive, const Context& context) {
  const Block& block = naive.attend.block;
  Arena arena(context.scratch);
  Forward forward(arena, naive.attend, context);
  const Chunking& chunking = forward.chunking();
  float* all = arena.take<float>(chunking.count() * naive_chunk_floats(block, chunking));
  for (const auto pass : {&ForwardWorker::score_all, &ForwardWorker::weigh_all}) {
    forward.for_each_chunk([&](ForwardWorker& worker, const Chunk& chunk, int64_t index) {
      const Range keys{0, block.intervals[(chunk.group.batch + 1) * block.q.shape.rows - 1].last};
      Arena part(all + index * naive_chunk_floats(block, chunking));
      (worker.*pass)(chunk, keys,
                     Panels(part, block.key_rows(), chunking.columns, chunking.panel_width));
    });
  }
}

}  // namespace ringbench::cpu
