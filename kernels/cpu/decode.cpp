// Attention for few queries, which is bound by how fast keys and values can be read. A task takes a
// span of keys and several neighbouring KV heads, so it reads whole stretches of memory, once. The
// spans' partial states are then merged.
#include "kernels/cpu/execute.hpp"
#include "kernels/cpu/factors.hpp"
#include "kernels/cpu/softmax.hpp"
#include "kernels/cpu/spans.hpp"
#include "kernels/cpu/strands.hpp"

namespace ringbench::cpu {
namespace {

// Tasks are numbered by batch row, then bundle of KV heads, then span of keys.
struct Split {
  Split(const Block& block, const Context& context) {
    constexpr int64_t kLongestSpan = 16 * kDecodeTile;  // keeps sums short, and progress frequent
    const int64_t columns = Group::most_columns(block);
    group_columns = columns == 1 ? 1 : round_up(columns, kColumnsAtOnce);
    // Heads are bundled only where a key's heads lie together in memory.
    const int64_t room = kMostDecodeColumns / round_up(columns, kColumnsAtOnce);
    kv_heads =
        block.k.strides.head <= block.k.strides.row ? std::min(room, block.k.shape.heads) : 1;
    bundles = ceil_div(block.k.shape.heads, kv_heads);
    task_columns = round_up(kv_heads * group_columns, context.set->lanes);

    const int64_t keys = std::max<int64_t>(block.key_rows(), 1);
    const int64_t to_share = ceil_div(tasks_to_balance(context), block.q.shape.batch * bundles);
    spans = std::min(std::max(ceil_div(keys, kLongestSpan), to_share), ceil_div(keys, kDecodeTile));
  }

  int64_t group_columns;  // with fillers
  int64_t kv_heads;       // in a bundle
  int64_t bundles;
  int64_t task_columns;
  int64_t spans;
};

// The columns of some neighbouring KV heads, group after group.
struct Bundle {
  Bundle(const Block& block, const InstructionSet& set, const Split& split, int64_t index)
      : kv_heads(Range{0, block.k.shape.heads}.tile(index % split.bundles, split.kv_heads)) {
    for (int64_t kv_head = kv_heads.first; kv_head < kv_heads.last; ++kv_head) {
      const Group group(block, index / split.bundles, kv_head);
      columns.append(block, group, group.columns);
      columns.fill_to(block, (kv_head - kv_heads.first + 1) * split.group_columns);
    }
    columns.fill_to(block, round_up(columns.count, set.lanes));
    panel = columns.panel(columns.all());
  }

  Range kv_heads;
  Columns columns;
  Panel panel;
};

Interleaved interleaved(Arena& arena, const Split& split, int64_t dim) {
  return {.data = arena.take<float>(split.kv_heads * split.group_columns * padded(dim)),
          .at_once = std::min(split.group_columns, kColumnsAtOnce),
          .dim = padded(dim)};
}

class DecodeWorker {
 public:
  DecodeWorker(Arena& arena, const Block& block, const InstructionSet& set, const Split& split)
      : block_(block),
        set_(set),
        columns_(split.kv_heads * split.group_columns),
        softmax_(set, block.modifiers),
        keys_(arena, block, block.k, set, split.kv_heads, split.group_columns),
        values_(arena, block, block.v, set, split.kv_heads, split.group_columns),
        paired_(keys_.in_place() && Multiplier(set, block.k.dtype).paired()),
        queries_(interleaved(arena, split, block.q.shape.dim)),
        sums_(interleaved(arena, split, block.v.shape.dim)),
        totals_(interleaved(arena, split, block.v.shape.dim)),
        scores_(arena.dense(kDecodeTile, split.task_columns)) {}

  // Leaves each column's output in its row of `partials`, followed by its LSE.
  void attend(const Bundle& bundle, Range keys, const Matrix& partials) {
    start(bundle);
    for (int64_t first = keys.first; first < keys.last; first += kDecodeTile) {
      attend_tile(bundle, keys.within({first, first + kDecodeTile}));
    }
    finish(bundle.columns, partials);
  }

 private:
  void attend_tile(const Bundle& bundle, Range tile) {
    const auto dot_rows = paired_ ? set_.pairs.dot_rows : set_.dot_rows;
    keys_.seek(bundle.columns.batch, bundle.kv_heads, tile, bundle.panel.reach.first);
    keys_.read([&](const Rows& keys) { dot_rows(keys, queries_, scales_.data(), scores_); });

    const ScoreTile scores{scores_.corner(tile.size(), bundle.columns.count), &bundle.columns, 0,
                           tile.first};
    shape_scores(set_, block_.modifiers, bundle.panel, scores);
    const float* rescale = softmax_.cover(scores);
    softmax_.weigh(scores);
    scores_.sub_rows({tile.size(), kStrands * strand_length(tile)}).clear();

    std::fill_n(sums_.data, columns_ * sums_.dim, 0.0F);
    values_.seek(bundle.columns.batch, bundle.kv_heads, tile, bundle.panel.reach.first);
    values_.read([&](const Rows& values) { set_.weigh_rows(values, scores_, sums_); });
    for (int64_t c = 0; c < columns_; ++c) {
      for (int64_t d = 0; d < sums_.dim; d += kDimStep) {
        blend(totals_.at(c, d), rescale[c], sums_.at(c, d), 1.0F, kDimStep);
      }
    }
  }

  void start(const Bundle& bundle) {
    softmax_.reset(bundle.columns.count);
    std::fill_n(totals_.data, columns_ * totals_.dim, 0.0F);
    scores_.clear();  // the columns that only fill up a vector get no products
    for (int64_t i = 0; i < bundle.kv_heads.size(); ++i) {
      scales_[i] = score_scale(block_, bundle.kv_heads.first + i);
    }
    load_queries(bundle.columns);
  }

  void load_queries(const Columns& columns) {
    const Tensor& q = block_.q;
    const Slots slots = paired_ ? kSlotsInOrder : keys_.slots();
    std::fill_n(queries_.data, columns_ * queries_.dim, 0.0F);
    for (int64_t c = 0; c < columns.count; ++c) {
      if (columns.idle(c)) continue;
      std::array<float, kMaxHeadDim> query;
      set_.widen(columns.in(q, c), q.dtype, q.shape.dim, query.data());
      for (int64_t step = 0; step < q.shape.dim; step += kDimStep) {
        float* target = queries_.at(c, step);
        const int64_t count = std::min(kDimStep, q.shape.dim - step);
        for (int64_t d = 0; d < count; ++d) target[slots[d]] = query[step + d];
      }
    }
    if (!paired_) return;
    const Matrix steps{queries_.data, columns_ * queries_.dim / kDimStep, kDimStep, kDimStep};
    set_.pairs.along(steps, steps);
  }

  void finish(const Columns& columns, const Matrix& partials) {
    const int64_t value_dim = block_.v.shape.dim;
    const Slots slots = values_.slots();
    for (int64_t c = 0; c < columns.count; ++c) {
      if (columns.filler(c)) continue;
      float* partial = partials.row(c);
      for (int64_t step = 0; step < value_dim; step += kDimStep) {
        const float* totals = totals_.at(c, step);
        const int64_t count = std::min(kDimStep, value_dim - step);
        for (int64_t d = 0; d < count; ++d) partial[step + d] = totals[slots[d]];
      }
      scale(partial, softmax_.normalizer(c), value_dim);
      partial[value_dim] = softmax_.lse(c);
    }
  }

  const Block& block_;
  const InstructionSet& set_;
  int64_t columns_;  // without those that only fill up a vector
  Softmax softmax_;
  StrandReader keys_;
  StrandReader values_;
  bool paired_;  // whether the keys go to a bf16 dot instruction as they are
  Interleaved queries_;
  Interleaved sums_;                              // of one tile
  Interleaved totals_;                            // of all tiles so far
  Matrix scores_;                                 // [keys, columns]
  std::array<float, kMostDecodeColumns> scales_;  // of each KV head's scores
};

class Decoder {
 public:
  Decoder(Arena& arena, const Attend& attend, const Context& context)
      : block_(attend.block),
        context_(context),
        split_(block_, context),
        bundles_(block_.q.shape.batch * split_.bundles),
        partials_(arena, attend, bundles_, split_.spans, split_.task_columns),
        workspaces_(arena, context.threads, block_, *context.set, split_) {}

  void run() const {
    parallel_for(context_, bundles_ * split_.spans, [&](int64_t task, int thread) {
      const FlushSubnormals flush;
      Arena arena = workspaces_.of(thread);
      const Bundle mine = bundle(task / split_.spans);
      DecodeWorker(arena, block_, *context_.set, split_)
          .attend(mine, span_of(mine.panel.reach, task % split_.spans, split_.spans),
                  partials_.of(task));
    });
    parallel_for(context_, bundles_, [&](int64_t index, int /*thread*/) {
      partials_.merge(*context_.set, index, bundle(index).columns);
    });
  }

 private:
  Bundle bundle(int64_t index) const { return {block_, *context_.set, split_, index}; }

  const Block& block_;
  const Context& context_;
  Split split_;
  int64_t bundles_;
  Partials partials_;
  Workspaces<DecodeWorker> workspaces_;
};

}  // namespace

bool suits_decode(const Block& block, const Context& context) {
  const int64_t columns = Group::most_columns(block);
  const int64_t groups = block.q.shape.batch * block.k.shape.heads;
  if (columns == 0 || groups == 0 || columns > kMostDecodeColumns) return false;
  // The forward pass widens a latent row once, for both products and for every column.
  if (block.is_latent() && columns > kColumnsAtOnce && columns >= context.set->lanes) return false;
  // Wider groups fill the forward pass's lanes, but its tasks are coarser.
  const int64_t panels = groups * ceil_div(columns, context.set->panel_width);
  return columns <= 16 || 2 * panels <= context.threads;
}

int64_t scratch_for(const Decode& decode, const Context& context) {
  return bytes_to_construct<Decoder>(decode.attend, context);
}

void execute(const Decode& decode, const Context& context) {
  Arena arena(context.scratch);
  Decoder(arena, decode.attend, context).run();
}

}  // namespace ringbench::cpu
