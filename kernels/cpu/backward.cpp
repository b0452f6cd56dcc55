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

// Fewer than forward's, as a column keeps much more in the cache. Pairs take half the room.
int64_t chunk_columns(const Block& block, const Context& context) {
  return Multiplier(*context.set, block.q.dtype).paired() ? 512 : 256;
}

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
        keys_down_(arena.spaced(kKeyTile, padded(block_.q.shape.dim))),
        values_(arena.spaced(kKeyTile, padded(block_.v.shape.dim))),
        weights_(arena.spaced(kKeyTile, multiply_.words(chunking.columns))),
        gradients_(arena.spaced(kKeyTile, multiply_.words(chunking.columns))),
        unpaired_weights_(arena.dense(multiply_.paired() ? kKeyTile : 0, chunking.panel_width)),
        unpaired_gradients_(arena.dense(unpaired_weights_.rows, chunking.panel_width)),
        cap_derivatives_(arena.dense(kKeyTile, chunking.panel_width)),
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
    const Matrix keys = multiply_.gather_along(block_, block_.k, chunk.group, tile, keys_);
    const Matrix keys_down =
        multiply_.paired() ? multiply_.gather_down(block_, block_.k, chunk.group, tile, keys_down_)
                           : keys;
    const Matrix values = multiply_.gather_along(block_, block_.v, chunk.group, tile, values_);

    for (const Panel& panel : panels) {
      // Without pairs, P and dS are computed where the products for dV and dK will read them.
      const auto place = [&](const Matrix& whole, const Matrix& unpaired) {
        const Matrix part = multiply_.paired() ? unpaired.corner(tile.size(), panel.columns.size())
                                               : part_of(whole, tile, panel.columns);
        return ScoreTile{part, &chunk.columns, panel.columns.first, tile.first};
      };
      const ScoreTile scores = place(weights_, unpaired_weights_);
      const ScoreTile gradients = place(gradients_, unpaired_gradients_);
      multiply_({scores.values, upright(keys), queries_.panels[panel.columns], block_.scale});
      shape_scores(set_, block_.modifiers, panel, scores, cap_derivatives_);
      multiply_({gradients.values, upright(values), douts_.panels[panel.columns]});
      const Matrix ds = differentiate_scores(tile, panel, scores, gradients);
      multiply_({dq_[panel.columns], transposed(keys_down), ds, 1.0F, kKeepAll.data()});
    }

    const Range columns{panels.front().columns.first, panels.back().columns.last};
    add_to_keys(backward_.dv, chunk.group, tile, 1.0F, weights_, douts_, columns);
    add_to_keys(backward_.dk, chunk.group, tile, block_.scale, gradients_, queries_, columns);
  }

  Matrix part_of(const Matrix& whole, Range tile, Range columns) const {
    return whole.sub_rows({0, tile.size()}).sub_columns(multiply_.words(columns));
  }

  // From S and dP, fills the panel's part of weights_ and gradients_. Returns dS as a right factor.
  Matrix differentiate_scores(Range tile, const Panel& panel, const ScoreTile& scores,
                              const ScoreTile& gradients) {
    const Modifiers& modifiers = block_.modifiers;
    const BackwardTile parts{.scores = scores.values,
                             .gradients = gradients.values,
                             .lse = &lse_[panel.columns.first],
                             .delta = &delta_[panel.columns.first],
                             .weights_along = part_of(weights_, tile, panel.columns),
                             .gradients_along = part_of(gradients_, tile, panel.columns)};
    if (multiply_.paired() && modifiers.softcap == 0.0F && modifiers.dropout.threshold == 0) {
      set_.pairs.differentiate(parts);
      return parts.gradients.corner(multiply_.words(tile.size()), panel.columns.size());
    }
    PerColumn<float> unused_sums;
    set_.exponentiate(parts.scores, parts.lse, unused_sums.data());
    apply_dropout(set_, modifiers, gradients);
    set_.differentiate(parts.gradients, parts.scores, parts.delta);
    if (modifiers.softcap != 0.0F) set_.chain(parts.gradients, cap_derivatives_);
    apply_dropout(set_, modifiers, scores);
    multiply_.pack_along(parts.scores, parts.weights_along);
    multiply_.pack_along(parts.gradients, parts.gradients_along);
    return multiply_.pack_down(parts.gradients, parts.gradients);
  }

  // target[tile] += factor * left[:, columns] * right[columns]
  void add_to_keys(const Tensor& target, const Group& group, Range tile, float factor,
                   const Matrix& left, const QuerySide& right, Range columns) {
    const Matrix packed = part_of(left, tile, columns);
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
  Matrix keys_down_;
  Matrix values_;
  Matrix weights_;    // P, as a left factor
  Matrix gradients_;  // dS, as a left factor
  // These three are [keys, one panel].
  Matrix unpaired_weights_;
  Matrix unpaired_gradients_;
  Matrix cap_derivatives_;
  Matrix staging_;  // rows on their way in or out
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
        chunking_(backward.block, context, chunk_columns(backward.block, context)),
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
