#include "kernels/cpu/forward_steps.hpp"

namespace ringbench::cpu {

ForwardSteps::ForwardSteps(Arena& arena, const Attend& attend, const Context& context,
                           const Chunking& chunking)
    : multiply(*context.set, attend.block.q.dtype),
      softmax(*context.set, attend.block.modifiers),
      score_space(arena.dense(kKeyTile, chunking.panel_width)),
      attend_(attend),
      block_(attend.block),
      context_(context),
      set_(*context.set),
      queries_(arena, multiply.words(block_.q.shape.dim), chunking.columns, chunking.panel_width),
      recent_(arena, block_.v.shape.dim, chunking.columns, chunking.panel_width),
      totals_(arena.dense(chunking.columns, block_.v.shape.dim)),
      staging_(arena.spaced(chunking.panel_width,
                            padded(std::max(block_.q.shape.dim, block_.v.shape.dim)))),
      keys_(arena.spaced(kKeyTile, padded(block_.k.shape.dim))),
      values_(arena.spaced(kKeyTile, padded(block_.v.shape.dim))),
      lookahead_(arena, 2) {}

void ForwardSteps::load_queries(const Chunk& chunk) {
  scale_ = score_scale(block_, chunk.group.kv_head);
  for (const Panel& panel : chunk.panels()) {
    multiply.pack_panel(block_.q, chunk.columns, panel.columns, staging_, queries_);
  }
}

void ForwardSteps::start_sums(const Chunk& chunk) {
  softmax.reset(chunk.columns.count);
  for (const Panel& panel : chunk.panels()) recent_[panel.columns].clear();
  has_totals_ = false;
}

Matrix ForwardSteps::load_keys(const Chunk& chunk, Range tile) {
  return multiply.gather_along(block_, block_.k, chunk.group, tile, keys_);
}

Matrix ForwardSteps::load_values(const Chunk& chunk, Range tile) {
  return multiply.gather_down(block_, block_.v, chunk.group, tile, values_);
}

Matrix ForwardSteps::load_values(const Chunk& chunk, Range tile, const Matrix& keys) {
  // Keys are paired along their rows, and values down their columns, so pairs are packed twice.
  if (!block_.is_latent() || multiply.paired()) return load_values(chunk, tile);
  return keys.corner(keys.rows, block_.v.shape.dim);
}

void ForwardSteps::look_ahead(const Chunk& chunk, Range tile) {
  lookahead_.add(block_, block_.k, chunk.group, tile);
  if (!block_.is_latent()) lookahead_.add(block_, block_.v, chunk.group, tile);
  multiply.prefetch(lookahead_.take());
}

void ForwardSteps::score(const Panel& panel, const Matrix& keys, const ScoreTile& scores) {
  multiply({scores.values, upright(keys), queries_[panel.columns], scale_});
  shape_scores(set_, block_.modifiers, panel, scores);
}

void ForwardSteps::add_values(const Panel& panel, const Matrix& values, const ScoreTile& scores,
                              const float* keep) {
  const Matrix weights = softmax.weigh_and_pack(scores, multiply);
  multiply({recent_[panel.columns], transposed(values), weights, 1.0F, keep});
}

void ForwardSteps::end_tile(const Chunk& chunk, int64_t index) {
  // Keys are summed by tile, tiles by stretch, and then the stretches: no sum has many terms, so
  // rounding error stays flat up to millions of keys.
  constexpr int64_t kTilesPerStretch = 64;
  if ((index + 1) % kTilesPerStretch == 0) end_stretch(chunk);
  advance_progress(context_);
}

// Moves the recent sums into the totals, which lie a column to a row, as the output does.
void ForwardSteps::end_stretch(const Chunk& chunk) {
  for (const Panel& panel : chunk.panels()) {
    const Matrix totals = totals_.sub_rows(panel.columns);
    set_.transpose(recent_[panel.columns], has_totals_ ? staging_ : totals);
    recent_[panel.columns].clear();
    for (int64_t r = 0; r < totals.rows; ++r) {
      const int64_t c = panel.columns.first + r;
      if (has_totals_) {
        const float rescale = relative_weight(totals_max_[c], softmax.max(c));
        blend(totals.row(r), rescale, staging_.row(r), 1.0F, totals.columns);
      }
      totals_max_[c] = softmax.max(c);
    }
  }
  has_totals_ = true;
}

void ForwardSteps::write_results(const Chunk& chunk) {
  end_stretch(chunk);
  const Tensor& out = attend_.result.out;
  for (int64_t c = 0; c < chunk.columns.count && !chunk.columns.filler(c); ++c) {
    // One head's rows of the output lie too far apart for the hardware to fetch them ahead.
    constexpr int64_t kAhead = 8;
    if (c + kAhead < chunk.columns.count && !chunk.columns.filler(c + kAhead)) {
      prefetch(chunk.columns.in(out, c + kAhead), out.shape.dim * size_of(out.dtype));
    }
    write_result(set_, attend_, chunk.columns, c, totals_.row(c), softmax.normalizer(c),
                 softmax.lse(c));
  }
}

void ForwardSteps::write_partials(const Chunk& chunk, const Matrix& partials) {
  end_stretch(chunk);
  for (int64_t c = 0; c < chunk.columns.count; ++c) {
    float* partial = partials.row(c);
    std::copy_n(totals_.row(c), totals_.columns, partial);
    scale(partial, softmax.normalizer(c), totals_.columns);
    partial[totals_.columns] = softmax.lse(c);
  }
}

}  // namespace ringbench::cpu
