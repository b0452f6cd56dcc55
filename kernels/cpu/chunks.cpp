#include "kernels/cpu/chunks.hpp"

namespace ringbench::cpu {

Chunking::Chunking(const Block& block, const Context& context, int64_t most_columns) {
  const int64_t group_columns = std::max<int64_t>(Group::most_columns(block), 1);
  panel_width = std::min(context.set->panel_width, round_up(group_columns, context.set->lanes));
  groups = block.q.shape.batch * block.k.shape.heads;

  const int64_t panels = ceil_div(group_columns, panel_width);
  const int64_t most_panels =
      std::clamp<int64_t>(std::min(most_columns, kMaxColumns) / panel_width, 1, kMaxPanels);
  const int64_t wanted = tasks_to_balance(context);
  const int64_t cuts =
      std::max(ceil_div(panels, most_panels), ceil_div(wanted, std::max<int64_t>(groups, 1)));
  columns = ceil_div(panels, cuts) * panel_width;
  per_group = ceil_div(Group::most_columns(block), columns);
}

Group nth_group(const Block& block, int64_t index) {
  return {block, index / block.k.shape.heads, index % block.k.shape.heads};
}

Chunk::Chunk(const Block& block, const InstructionSet& set, const Chunking& chunking, int64_t index)
    : index(index), group(nth_group(block, index / chunking.per_group)) {
  columns.append(block, group, group.columns.tile(index % chunking.per_group, chunking.columns));
  columns.fill_to(block, round_up(columns.count, set.lanes));
  reach = columns.panel(columns.all()).reach;
  for (int64_t p = 0; p < columns.all().tiles(chunking.panel_width).last; ++p) {
    panels_[panel_count_++] = columns.panel(columns.all().tile(p, chunking.panel_width));
  }
}

std::span<const Panel> Chunk::panels_seeing(Range keys) const {
  std::span<const Panel> seeing = panels();
  const auto blind = [&](const Panel& panel) { return panel.reach.within(keys).empty(); };
  while (!seeing.empty() && blind(seeing.front())) seeing = seeing.subspan(1);
  while (!seeing.empty() && blind(seeing.back())) seeing = seeing.first(seeing.size() - 1);
  return seeing;
}

void Schedule::sort(const Block& block, int threads) {
  for (int64_t chunk = 0; chunk < chunking_.count(); ++chunk) {
    const Group group = nth_group(block, chunk / chunking_.per_group);
    const Range columns = group.columns.tile(chunk % chunking_.per_group, chunking_.columns);
    entries_[chunk] = {chunk, 0};
    if (columns.empty()) continue;
    const Interval* intervals = block.intervals + group.batch * block.q.shape.rows;
    entries_[chunk].keys = intervals[(columns.last - 1) / group.heads.size()].last -
                           intervals[columns.first / group.heads.size()].first;
  }
  // Counted from the end, so that the last wave is a full one.
  const int64_t wave = threads * chunking_.per_group;
  for (int64_t last = chunking_.count(); last > 0; last -= wave) {
    std::sort(entries_ + std::max<int64_t>(last - wave, 0), entries_ + last,
              [](const Entry& a, const Entry& b) { return a.keys > b.keys; });
  }
}

}  // namespace ringbench::cpu
