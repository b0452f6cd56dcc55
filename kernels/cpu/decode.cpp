// Attention for few queries, which is bound by how fast keys and values can be read. A task takes a
// span of keys and several neighbouring KV heads, so it reads whole stretches of memory, once. The
// spans' partial states are then merged.
#include "kernels/cpu/execute.hpp"
#include "kernels/cpu/factors.hpp"
#include "kernels/cpu/softmax.hpp"

namespace ringbench::cpu {
namespace {

constexpr int64_t kTile = 32;        // keys
constexpr int64_t kMaxKvHeads = 16;  // in a task
constexpr int64_t kMostColumns = 128;

// Stands in for rows with no page, and for those that fill up a tile.
alignas(kCacheLine) constexpr std::array<char, kMaxHeadDim * sizeof(float)> kZeros{};

// Tasks are numbered by batch row, then bundle of KV heads, then span of keys.
struct Split {
  Split(const Block& block, const Context& context) {
    constexpr int64_t kLongestSpan = 8192;  // bounds the rounding error of a span's sums
    constexpr int64_t kShortestSpan = 256;
    const int64_t columns = Group::most_columns(block);
    group_columns = columns == 1 ? 1 : round_up(columns, kColumnsAtOnce);
    kv_heads = std::min({kMostColumns / group_columns, kMaxKvHeads, block.k.shape.heads});
    bundles = ceil_div(block.k.shape.heads, kv_heads);
    task_columns = round_up(kv_heads * group_columns, context.set->lanes);

    const int64_t keys = std::max<int64_t>(block.key_rows(), 1);
    const int64_t to_share =
        ceil_div(context.threads == 1 ? 1 : 4 * context.threads, block.q.shape.batch * bundles);
    spans =
        std::min(std::max(ceil_div(keys, kLongestSpan), to_share), ceil_div(keys, kShortestSpan));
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
  }

  Range kv_heads;
  Columns columns;
};

// Feeds the bundle's rows of K or of V to the inner loops, a tile at a time.
class Reader {
 public:
  Reader(Arena& arena, const Block& block, const Tensor& tensor, const InstructionSet& set)
      : block_(block),
        tensor_(tensor),
        set_(set),
        whole_pieces_(tensor.shape.dim % (2 * set.lanes) == 0),
        staging_(arena.spaced(kTile, padded(tensor.shape.dim))),
        runs_(arena.take<Prefetcher::Run>(kTile * kMaxKvHeads + 1)) {}

  // Where element `d` of a row lies on the fp32 side: see Rows.
  int64_t slot(int64_t d) const {
    if (!whole_pieces_ || tensor_.dtype != DType::bf16) return d;
    const int64_t within = d & (2 * set_.lanes - 1);
    return d - within + within % 2 * set_.lanes + within / 2;
  }

  // Moves to `tile`, and aims the prefetcher at `next`.
  void seek(const Bundle& bundle, Range tile, Range next) {
    aim(bundle, next);
    locate_keys(block_, tensor_, bundle.columns.batch, bundle.kv_heads.first, tile, starts_.data());
    count_ = round_up(tile.size(), kRowsAtOnce);
    std::fill(starts_.begin() + tile.size(), starts_.begin() + count_, nullptr);
    in_place_ = whole_pieces_ && std::find(starts_.begin(), starts_.begin() + count_, nullptr) ==
                                     starts_.begin() + count_;
  }

  Rows rows(int64_t head) {
    const int64_t offset = head * tensor_.strides.head * size_of(tensor_.dtype);
    if (in_place_)
      return {starts_.data(), offset, count_, tensor_.shape.dim, tensor_.dtype, &ahead_};
    for (int64_t r = 0; r < count_; ++r) {
      patched_[r] = starts_[r] != nullptr ? starts_[r] + offset : kZeros.data();
    }
    if (whole_pieces_)
      return {patched_.data(), 0, count_, tensor_.shape.dim, tensor_.dtype, &ahead_};
    gather(set_, patched_.data(), count_, tensor_.dtype, tensor_.shape.dim, staging_);
    for (int64_t r = 0; r < count_; ++r) patched_[r] = reinterpret_cast<char*>(staging_.row(r));
    return {patched_.data(), 0, count_, staging_.columns, DType::fp32, &ahead_};
  }

 private:
  // Lists the tile's bytes in the order in which they lie in memory.
  void aim(const Bundle& bundle, Range tile) {
    locate_keys(block_, tensor_, bundle.columns.batch, bundle.kv_heads.first, tile, starts_.data());
    const int64_t element = size_of(tensor_.dtype);
    const int64_t together = tensor_.strides.head == tensor_.shape.dim ? bundle.kv_heads.size() : 1;
    const int64_t bytes = together * tensor_.shape.dim * element;
    int64_t count = 0;
    for (int64_t head = 0; head < bundle.kv_heads.size(); head += together) {
      for (int64_t r = 0; r < tile.size(); ++r) {
        if (starts_[r] == nullptr) continue;
        const char* first = starts_[r] + head * tensor_.strides.head * element;
        if (count == 0 || runs_[count - 1].last != first) runs_[count++].first = first;
        runs_[count - 1].last = first + bytes;
      }
    }
    runs_[count++] = {kZeros.data(), kZeros.data() + kZeros.size()};
    ahead_ = Prefetcher(runs_, count);
  }

  const Block& block_;
  const Tensor& tensor_;
  const InstructionSet& set_;
  bool whole_pieces_;  // otherwise rows are copied, to pad them with zeros
  Matrix staging_;
  Prefetcher::Run* runs_;
  Prefetcher ahead_;
  std::array<const char*, kTile> starts_;
  std::array<const char*, kTile> patched_;
  int64_t count_ = 0;
  bool in_place_ = false;
};

class DecodeWorker {
 public:
  DecodeWorker(Arena& arena, const Block& block, const InstructionSet& set, const Split& split)
      : block_(block),
        set_(set),
        split_(split),
        softmax_(set, block.modifiers),
        keys_(arena, block, block.k, set),
        values_(arena, block, block.v, set),
        queries_(arena.spaced(split.task_columns, padded(block.q.shape.dim))),
        sums_(arena.spaced(split.task_columns, padded(block.v.shape.dim))),
        scores_(arena.dense(kTile, split.task_columns)) {}

  // Leaves each column's output in its row of `partials`, followed by its LSE.
  void attend(const Bundle& bundle, int64_t span, const Matrix& partials) {
    const Panel panel = bundle.columns.panel(bundle.columns.all());
    const Range all_tiles = panel.reach.tiles(kTile);
    const Range tiles{all_tiles.first + all_tiles.size() * span / split_.spans,
                      all_tiles.first + all_tiles.size() * (span + 1) / split_.spans};
    start(bundle.columns);
    for (int64_t t = tiles.first; t < tiles.last; ++t) {
      const Range tile = panel.reach.tile(t, kTile);
      const Range next = panel.reach.tile(t + 1, kTile);
      keys_.seek(bundle, tile, next);
      values_.seek(bundle, tile, next);
      for (int64_t head = 0; head < bundle.kv_heads.size(); ++head) {
        set_.dot_rows(keys_.rows(head), queries_.sub_rows(columns_of(head)), block_.scale,
                      scores_.sub_columns(columns_of(head)));
      }
      const ScoreTile scores{scores_.corner(tile.size(), bundle.columns.count), &bundle.columns, 0,
                             tile.first};
      shape_scores(set_, block_.modifiers, panel, scores);
      const float* rescale = softmax_.cover(scores);
      softmax_.weigh(scores);
      for (int64_t head = 0; head < bundle.kv_heads.size(); ++head) {
        set_.weigh_rows(values_.rows(head), scores_.sub_columns(columns_of(head)),
                        rescale + columns_of(head).first, sums_.sub_rows(columns_of(head)));
      }
    }
    finish(bundle.columns, partials);
  }

 private:
  Range columns_of(int64_t head) const {
    return {head * split_.group_columns, (head + 1) * split_.group_columns};
  }

  void start(const Columns& columns) {
    softmax_.reset(columns.count);
    sums_.clear();
    scores_.clear();
    gather(set_, block_.q, columns, columns.all(), queries_);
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
      for (int64_t d = 0; d < value_dim; ++d) partial[d] = sums_.row(c)[values_.slot(d)];
      scale(partial, softmax_.normalizer(c), value_dim);
      partial[value_dim] = softmax_.lse(c);
    }
  }

  const Block& block_;
  const InstructionSet& set_;
  const Split& split_;
  Softmax softmax_;
  Reader keys_;
  Reader values_;
  Matrix queries_;  // [columns, dim]
  Matrix sums_;     // [columns, value dim]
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
      DecodeWorker(arena, block_, *context_.set, split_)
          .attend(bundle(task / split_.spans), task % split_.spans, partials_of(task));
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
