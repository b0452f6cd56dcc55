// The forward pass: a running softmax over the tiles of keys that a chunk sees.
#include "kernels/cpu/execute.hpp"
#include "kernels/cpu/forward_steps.hpp"
#include "kernels/cpu/spans.hpp"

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

void attend_keys(ForwardSteps& steps, const Chunk& chunk, Range reach) {
  steps.load_queries(chunk);
  steps.start_sums(chunk);
  const Range tiles = reach.tiles(kKeyTile);
  for (int64_t t = tiles.first; t < tiles.last; ++t) {
    const Range tile = reach.tile(t, kKeyTile);
    const Matrix keys = steps.load_keys(chunk, tile);
    const Matrix values = steps.load_values(chunk, tile, keys);
    steps.look_ahead(chunk, reach.tile(t + 1, kKeyTile));
    for (const Panel& panel : chunk.panels()) attend_panel(steps, chunk, panel, tile, keys, values);
    steps.end_tile(chunk, t);
  }
}

// Threads that shared a group's few columns would each read all of its keys, so they share the keys
// instead. One span means that they do not.
int64_t count_spans(const Block& block, const Context& context) {
  constexpr int64_t kFewColumns = 256;
  constexpr int64_t kShortestSpan = 8 * kKeyTile;
  const int64_t groups = block.q.shape.batch * block.k.shape.heads;
  if (groups == 0 || Group::most_columns(block) > kFewColumns) return 1;
  return std::clamp<int64_t>(block.key_rows() / kShortestSpan, 1,
                             ceil_div(tasks_to_balance(context), groups));
}

class PassBySpans {
 public:
  PassBySpans(Arena& arena, const Attend& attend, const Context& context)
      : attend_(attend),
        context_(context),
        chunking_(attend.block, {.set = context.set, .threads = 1}, kMaxColumns),
        spans_(count_spans(attend.block, context)),
        partials_(arena, attend, chunking_.count(), spans_, chunking_.columns),
        workspaces_(arena, context.threads, attend, context, chunking_) {}

  void run() const {
    parallel_for(context_, chunking_.count() * spans_, [&](int64_t task, int thread) {
      const FlushSubnormals flush;
      Arena arena = workspaces_.of(thread);
      ForwardSteps steps(arena, attend_, context_, chunking_);
      const Chunk mine = chunk(task / spans_);
      attend_keys(steps, mine, span_of(mine.reach, task % spans_, spans_));
      steps.write_partials(mine, partials_.of(task));
    });
    parallel_for(context_, chunking_.count(), [&](int64_t index, int /*thread*/) {
      partials_.merge(*context_.set, index, chunk(index).columns);
    });
  }

 private:
  Chunk chunk(int64_t index) const { return {attend_.block, *context_.set, chunking_, index}; }

  const Attend& attend_;
  const Context& context_;
  Chunking chunking_;
  int64_t spans_;
  Partials partials_;
  Workspaces<ForwardSteps> workspaces_;
};

}  // namespace

int64_t scratch_for(const Attend& attend, const Context& context) {
  if (suits_decode(attend.block, context)) return scratch_for(Decode{attend}, context);
  if (count_spans(attend.block, context) > 1)
    return bytes_to_construct<PassBySpans>(attend, context);
  return bytes_to_construct<ForwardPass>(attend, context);
}

void execute(const Attend& attend, const Context& context) {
  if (suits_decode(attend.block, context)) return execute(Decode{attend}, context);
  Arena arena(context.scratch);
  if (count_spans(attend.block, context) > 1) return PassBySpans(arena, attend, context).run();
  const bool only_adds = attend.result.out.data == attend.prior.out.data &&
                         attend.result.lse == attend.prior.lse && attend.sinks == nullptr;
  ForwardPass(arena, attend, context).for_each_chunk([&](ForwardSteps& steps, const Chunk& chunk) {
    if (chunk.reach.empty() && only_adds) return;
    attend_keys(steps, chunk, chunk.reach);
    steps.write_results(chunk);
  });
}

}  // namespace ringbench::cpu
