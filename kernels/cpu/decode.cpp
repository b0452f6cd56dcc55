// Attention for few queries, which is bound by how fast keys and values can be read. A task takes a
// span of keys and several neighbouring KV heads, so it reads whole stretches of memory, once. The
// spans' partial states are then merged.
#include "kernels/cpu/execute.hpp"
#include "kernels/cpu/factors.hpp"
#include "kernels/cpu/softmax.hpp"
#include "kernels/cpu/strands.hpp"

namespace ringbench::cpu {
namespace {

constexpr int64_t kMostColumns = 128;  // in a task

// Tasks are numbered by batch row, then bundle of KV heads, then span of keys.
struct Split {
  Split(const Block& block, const Context& context) {
    constexpr int64_t kLongestSpan = 16 * kDecodeTile;  // keeps sums short, and progress frequent
    const int64_t columns = Group::most_columns(block);
    group_columns = columns == 1 ? 1 : round_up(columns, kColumnsAtOnce);
    // Heads are bundled only where a key's heads lie together in memory.
    const int64_t room = kMostColumns / round_up(columns, kColumnsAtOnce);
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

  // One of `count` nearly equal parts of the keys that the columns see.
  Range span(int64_t index, int64_t count) const {
    const int64_t size = ceil_div(panel.reach.size(), count);
    return panel.reach.within(
        {panel.reach.first + index * size, panel.reach.first + (index + 1) * size});
  }

  Range kv_heads;
  Columns columns;
  Panel panel;
};

class DecodeWorker {
 public:
  DecodeWorker(Arena& arena, const Block& block, const InstructionSet& set, const Split& split)
      : block_(block),
        set_(set),
        softmax_(set, block.modifiers),
        keys_(arena, block, block.k, set, split.kv_heads, split.group_columns),
        values_(arena, block, block.v, set, split.kv_heads, split.group_columns),
        paired_(keys_.in_place() && Multiplier(set, block.k.dtype).paired()),
        queries_(arena.dense(split.task_columns, kQueryStride)),
        sums_(arena.dense(split.task_columns, kQueryStride)
                  .corner(split.task_columns, padded(block.v.shape.dim))),
        totals_(arena.dense(sums_.rows, sums_.columns)),
        scores_(arena.dense(kDecodeTile, split.task_columns)) {}

  // Leaves each column's output in its row of `partials`, followed by its LSE.
  void attend(const Bundle& bundle, Range keys, const Matrix& partials) {
    start(bundle.columns);
    for (int64_t first = keys.first; first < keys.last; first += kDecodeTile) {
      attend_tile(bundle, keys.within({first, first + kDecodeTile}));
    }
    finish(bundle.columns, partials);
  }

 private:
  void attend_tile(const Bundle& bundle, Range tile) {
    const int64_t length = strand_length(tile);
    const auto scores_at = [&](int64_t step) {
      return Matrix{scores_.row(step), kStrands, scores_.columns, length * scores_.stride};
    };

    const auto dot_rows = paired_ ? set_.pairs.dot_rows : set_.dot_rows;
    keys_.seek(bundle.columns.batch, bundle.kv_heads, tile, bundle.panel.reach.first);
    for (int64_t step = 0; step < length; ++step) {
      dot_rows(keys_.rows(step), queries_, block_.scale, scores_at(step));
    }

    const ScoreTile scores{scores_.corner(tile.size(), bundle.columns.count), &bundle.columns, 0,
                           tile.first};
    shape_scores(set_, block_.modifiers, bundle.panel, scores);
    const float* rescale = softmax_.cover(scores);
    softmax_.weigh(scores);
    scores_.sub_rows({tile.size(), kStrands * length}).clear();

    sums_.clear();
    values_.seek(bundle.columns.batch, bundle.kv_heads, tile, bundle.panel.reach.first);
    for (int64_t step = 0; step < length; ++step) {
      set_.weigh_rows(values_.rows(step), scores_at(step), sums_);
    }
    for (int64_t c = 0; c < bundle.columns.count; ++c) {
      blend(totals_.row(c), rescale[c], sums_.row(c), 1.0F, sums_.columns);
    }
  }

  void start(const Columns& columns) {
    softmax_.reset(columns.count);
    totals_.clear();
    scores_.clear();  // the columns that only fill up a vector get no products
    const Matrix queries = gather(set_, block_.q, columns, columns.all(), queries_);
    if (paired_) return set_.pairs.along(queries, queries);
    std::array<float, kMaxHeadDim> query;
    for (int64_t c = 0; c < columns.count; ++c) {
      std::copy_n(queries_.row(c), block_.q.shape.dim, query.begin());
      for (int64_t d = 0; d < block_.q.shape.dim; ++d) queries_.row(c)[keys_.slot(d)] = query[d];
    }
  }

  void finish(const Columns& columns, const Matrix& partials) {
    const int64_t value_dim = block_.v.shape.dim;
    for (int64_t c = 0; c < columns.count; ++c) {
      float* partial = partials.row(c);
      for (int64_t d = 0; d < value_dim; ++d) partial[d] = totals_.row(c)[values_.slot(d)];
      scale(partial, softmax_.normalizer(c), value_dim);
      partial[value_dim] = softmax_.lse(c);
    }
  }

  const Block& block_;
  const InstructionSet& set_;
  Softmax softmax_;
  StrandReader keys_;
  StrandReader values_;
  bool paired_;     // whether the keys go to a bf16 dot instruction as they are
  Matrix queries_;  // [columns, dim]
  Matrix sums_;     // [columns, value dim]: of one tile
  Matrix totals_;   // of all tiles so far
  Matrix scores_;   // [keys, columns]
};

class Decoder {
 public:
  Decoder(Arena& arena, const Attend& attend, const Context& context)
      : attend_(attend),
        block_(attend.block),
        context_(context),
        split_(block_, context),
        bundles_(block_.q.shape.batch * split_.bundles),
        partials_(
            arena.dense(bundles_ * split_.spans * split_.task_columns, block_.v.shape.dim + 1)),
        workspaces_(arena, context.threads, block_, *context.set, split_) {}

  void run() const {
    parallel_for(context_, bundles_ * split_.spans, [&](int64_t task, int thread) {
      const FlushSubnormals flush;
      Arena arena = workspaces_.of(thread);
      const Bundle mine = bundle(task / split_.spans);
      DecodeWorker(arena, block_, *context_.set, split_)
          .attend(mine, mine.span(task % split_.spans, split_.spans), partials_of(task));
    });
    parallel_for(context_, bundles_, [&](int64_t index, int /*thread*/) {
      const Bundle merged = bundle(index);
      for (int64_t c = 0; c < merged.columns.count; ++c) {
        if (!merged.columns.filler(c)) merge_spans(index, merged.columns, c);
      }
    });
  }

 private:
  Bundle bundle(int64_t index) const { return {block_, *context_.set, split_, index}; }

  Matrix partials_of(int64_t task) const {
    return partials_.sub_rows({task * split_.task_columns, (task + 1) * split_.task_columns});
  }

  void merge_spans(int64_t bundle, const Columns& columns, int64_t c) const {
    const int64_t value_dim = block_.v.shape.dim;
    const auto partial = [&](int64_t span) {
      return partials_of(bundle * split_.spans + span).row(c);
    };
    float max_lse = kEmptyLse;
    for (int64_t span = 0; span < split_.spans; ++span) {
      max_lse = std::max(max_lse, partial(span)[value_dim]);
    }
    std::array<float, kMaxHeadDim> sums{};
    float total = 0.0F;
    for (int64_t span = 0; span < split_.spans; ++span) {
      const float weight = relative_weight(partial(span)[value_dim], max_lse);
      add_scaled(sums.data(), weight, partial(span), value_dim);
      total += weight;
    }
    write_result(*context_.set, attend_, columns, c, sums.data(), normalizer(total),
                 total_lse(max_lse, total));
  }

  const Attend& attend_;
  const Block& block_;
  const Context& context_;
  Split split_;
  int64_t bundles_;
  Matrix partials_;  // [tasks * columns, value dim + 1]
  Workspaces<DecodeWorker> workspaces_;
};

}  // namespace

bool suits_decode(const Block& block, const Context& context) {
  const int64_t columns = Group::most_columns(block);
  const int64_t groups = block.q.shape.batch * block.k.shape.heads;
  if (columns == 0 || groups == 0 || columns > kMostColumns) return false;
  // Wider groups fill the forward pass's lanes, but that pass does not split keys over threads.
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
