// The backward pass, in five products for each tile of keys. P and dS are [keys, columns]:
//
//   P   = exp(K * Q^T - lse)            dV   += P * dO
//   dS  = P . (V * dO^T - delta)        dK   += dS * Q
//                                       dQ^T += K^T * dS
//
// A task owns a chunk's rows of dQ, so the forward intervals are all that it needs.
#include <numeric>

#include "kernels/cpu/chunks.hpp"
#include "kernels/cpu/execute.hpp"
#include "kernels/cpu/factors.hpp"
#include "kernels/cpu/softmax.hpp"

namespace ringbench::cpu {
namespace {

// Half of forward's, as a column keeps over twice as much in the cache.
constexpr int64_t kChunkColumns = 256;

// Every `step`th tile of keys, or chunk of columns, from `first` on.
struct Share {
  int64_t first;
  int64_t step;

  int64_t first_from(int64_t index) const { return index + (first + step - index % step) % step; }
};

// Q or dO, as the right factor of both products that it is in.
struct QuerySide {
  QuerySide(Arena& arena, const Tensor& tensor, const Multiplier& multiply,
            const Chunking& chunking)
      : tensor(tensor),
        panels(arena, multiply.words(tensor.shape.dim), chunking.columns, chunking.panel_width),
        storage(arena.spaced(chunking.columns, padded(tensor.shape.dim))) {}

  const Tensor& tensor;
  Panels panels;  // [dim, columns]
  Matrix storage;
  Matrix rows;  // [columns, dim]
};

class BackwardWorker {
 public:
  BackwardWorker(Arena& arena, const AttendBackward& backward, const Context& context,
                 const Chunking& chunking)
      : backward_(backward),
        block_(backward.block),
        context_(context),
        set_(*context.set),
        multiply_(set_, block_.q.dtype),
        queries_(arena, block_.q, multiply_, chunking),
        douts_(arena, backward.dout, multiply_, chunking),
        dq_(arena, block_.q.shape.dim, chunking.columns, chunking.panel_width),
        keys_(arena.spaced(kKeyTile, padded(block_.q.shape.dim))),
        paired_keys_(arena.spaced(kKeyTile / 2, padded(block_.q.shape.dim))),
        values_(arena.spaced(kKeyTile, padded(block_.v.shape.dim))),
        weights_(arena.spaced(kKeyTile, chunking.columns)),
        gradients_(arena.spaced(kKeyTile, chunking.columns)),
        spare_(arena.dense(kKeyTile, chunking.panel_width)),
        staging_(arena.spaced(std::max(kKeyTile, chunking.panel_width),
                              padded(std::max(block_.q.shape.dim, block_.v.shape.dim)))),
        lookahead_(arena, 4) {}

  void differentiate(const Chunk& chunk, Share share) {
    const Range tiles = chunk.reach.tiles(kKeyTile);
    if (share.first_from(tiles.first) >= tiles.last) return;
    load_columns(chunk);
    for (int64_t t = share.first_from(tiles.first); t < tiles.last; t += share.step) {
      const Range tile = chunk.reach.tile(t, kKeyTile);
      look_ahead(chunk.group, tile, chunk.reach.tile(t + share.step, kKeyTile));
      differentiate_tile(chunk, tile);
      advance_progress(context_);
    }
    add_dq(chunk);
  }

 private:
  void load_columns(const Chunk& chunk) {
    const Columns& columns = chunk.columns;
    for (QuerySide* side : {&queries_, &douts_}) {
      for (const Panel& panel : chunk.panels()) {
        multiply_.pack_panel(side->tensor, columns, panel.columns, staging_, side->panels);
      }
      const Matrix rows = gather(set_, side->tensor, columns, columns.all(), side->storage);
      side->rows = multiply_.pack_down(rows, rows);
    }
    for (const Panel& panel : chunk.panels()) dq_[panel.columns].clear();
    for (int64_t c = 0; c < columns.count; ++c) {
      // Against an infinite LSE, an idle column's weights are zero with or without a mask.
      const int64_t index = columns.index(block_.q.shape, c);
      lse_[c] = columns.idle(c) ? -kEmptyLse : backward_.lse[index];
      delta_[c] = columns.idle(c) ? 0.0F : backward_.delta[index];
    }
  }

  void look_ahead(const Group& group, Range tile, Range next) {
    lookahead_.add(block_, backward_.dv, group, tile);
    lookahead_.add(block_, backward_.dk, group, tile);
    lookahead_.add(block_, block_.k, group, next);
    lookahead_.add(block_, block_.v, group, next);
    multiply_.prefetch(lookahead_.take());
  }

  void differentiate_tile(const Chunk& chunk, Range tile) {
    const std::span<const Panel> panels = chunk.panels_seeing(tile);
    if (panels.empty()) return;
    const Matrix key_rows = gather(set_, block_, block_.k, chunk.group, tile, keys_);
    const Matrix keys_down = multiply_.pack_down(key_rows, paired_keys_);
    const Matrix keys = multiply_.pack_along(key_rows);
    const Matrix values = multiply_.gather_along(block_, block_.v, chunk.group, tile, values_);

    for (const Panel& panel : panels) {
      const auto part_of = [&](const Matrix& matrix) {
        return ScoreTile{matrix.sub_rows({0, tile.size()}).sub_columns(panel.columns),
                         &chunk.columns, panel.columns.first, tile.first};
      };
      const ScoreTile weights = part_of(weights_);
      const ScoreTile gradients = part_of(gradients_);
      recompute_weights(panel, keys, weights);
      differentiate_scores(panel, values, weights, gradients);
      apply_dropout(set_, block_.modifiers, weights);
      multiply_({dq_[panel.columns], transposed(keys_down),
                 multiply_.pack_down(gradients.values, spare_), 1.0F, kKeepAll.data()});
    }

    const Range columns{panels.front().columns.first, panels.back().columns.last};
    add_to_keys(backward_.dv, chunk.group, tile, 1.0F, weights_, douts_, columns);
    add_to_keys(backward_.dk, chunk.group, tile, block_.scale, gradients_, queries_, columns);
  }

  // Leaves the soft cap's derivatives in spare_.
  void recompute_weights(const Panel& panel, const Matrix& keys, const ScoreTile& weights) {
    multiply_({weights.values, upright(keys), queries_.panels[panel.columns], block_.scale});
    shape_scores(set_, block_.modifiers, panel, weights, spare_);
    PerColumn<float> unused_sums;
    set_.exponentiate(weights.values, &lse_[panel.columns.first], unused_sums.data());
  }

  void differentiate_scores(const Panel& panel, const Matrix& values, const ScoreTile& weights,
                            const ScoreTile& gradients) {
    multiply_({gradients.values, upright(values), douts_.panels[panel.columns]});
    apply_dropout(set_, block_.modifiers, gradients);
    set_.differentiate(gradients.values, weights.values, &delta_[panel.columns.first]);
    if (block_.modifiers.softcap != 0.0F) set_.chain(gradients.values, spare_);
  }

  // target[tile] += factor * left[:, columns] * right[columns]
  void add_to_keys(const Tensor& target, const Group& group, Range tile, float factor,
                   const Matrix& left, const QuerySide& right, Range columns) {
    const Matrix packed =
        multiply_.pack_along(left.sub_rows({0, tile.size()}).sub_columns(columns));
    const Matrix rows = right.rows.sub_rows(multiply_.words(columns));
    const Matrix totals{static_cast<float*>(target.row(group.batch, tile.first, group.kv_head)),
                        tile.size(), target.shape.dim, target.strides.row};
    if (totals.columns == rows.columns) {
      return multiply_({totals, upright(packed), rows, factor, kKeepAll.data()});
    }
    // A product writes whole vectors, which would overrun these rows.
    multiply_({staging_.corner(tile.size(), rows.columns), upright(packed), rows});
    for (int64_t r = 0; r < totals.rows; ++r) {
      add_scaled(totals.row(r), factor, staging_.row(r), totals.columns);
    }
  }

  void add_dq(const Chunk& chunk) {
    for (const Panel& panel : chunk.panels()) {
      set_.transpose(dq_[panel.columns], staging_);
      for (int64_t c = panel.columns.first; c < panel.columns.last; ++c) {
        if (chunk.columns.idle(c)) continue;
        add_scaled(static_cast<float*>(chunk.columns.in(backward_.dq, c)), block_.scale,
                   staging_.row(c - panel.columns.first), block_.q.shape.dim);
      }
    }
  }

  const AttendBackward& backward_;
  const Block& block_;
  const Context& context_;
  const InstructionSet& set_;
  Multiplier multiply_;
  QuerySide queries_;
  QuerySide douts_;
  Panels dq_;  // [dim, columns]
  Matrix keys_;
  Matrix paired_keys_;
  Matrix values_;
  Matrix weights_;    // P
  Matrix gradients_;  // dS
  Matrix spare_;      // [keys, one panel]
  Matrix staging_;    // rows on their way in or out
  Lookahead lookahead_;
  PerColumn<float> lse_;
  PerColumn<float> delta_;
};

// With fewer groups than threads, a group's chunks and its tiles are each dealt into shares. In
// round r, chunk share i meets tile share i + r: no two tasks add to the same row, and every sum
// has a fixed order.
class Backward {
 public:
  Backward(Arena& arena, const AttendBackward& backward, const Context& context)
      : backward_(backward),
        context_(context),
        chunking_(backward.block, context, kChunkColumns),
        workspaces_(arena, context.threads, backward, context, chunking_) {}

  void run() const {
    const Block& block = backward_.block;
    const int64_t shares = count_shares();
    for (int64_t round = 0; round < shares; ++round) {
      parallel_for(context_, chunking_.groups * shares, [&](int64_t task, int thread) {
        const FlushSubnormals flush;
        Arena arena = workspaces_.of(thread);
        BackwardWorker worker(arena, backward_, context_, chunking_);
        const int64_t first_chunk = task / shares * chunking_.per_group;
        for (int64_t i = task % shares; i < chunking_.per_group; i += shares) {
          worker.differentiate(Chunk(block, *context_.set, chunking_, first_chunk + i),
                               {(task + round) % shares, shares});
        }
      });
    }
  }

 private:
  // Enough for a round's tasks to divide evenly among the threads, or to outnumber them well.
  int64_t count_shares() const {
    const int64_t threads = context_.threads;
    const int64_t groups = std::max<int64_t>(chunking_.groups, 1);
    return std::min({threads / std::gcd(threads, groups),
                     ceil_div(tasks_to_balance(context_), groups), chunking_.per_group,
                     ceil_div(backward_.block.key_rows(), kKeyTile)});
  }

  const AttendBackward& backward_;
  const Context& context_;
  Chunking chunking_;
  Workspaces<BackwardWorker> workspaces_;
};

}  // namespace

int64_t scratch_for(const AttendBackward& backward, const Context& context) {
  return bytes_to_construct<Backward>(backward, context);
}

void execute(const AttendBackward& backward, const Context& context) {
  Arena arena(context.scratch);
  Backward(arena, backward, context).run();
}

}  // namespace ringbench::cpu
