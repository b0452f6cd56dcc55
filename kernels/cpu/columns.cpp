#include "kernels/cpu/columns.hpp"

#include <limits>

#include "kernels/random.hpp"

namespace ringbench::cpu {
namespace {

void add(const Block& block, int64_t row, int64_t head, Interval interval, Columns& columns) {
  const int64_t c = columns.count++;
  columns.row[c] = row;
  columns.head[c] = head;
  columns.first[c] = interval.first;
  columns.last[c] = interval.last;

  const Modifiers& modifiers = block.modifiers;
  if (!modifiers.any()) return;
  const Shape& shape = block.q.shape;
  const int64_t batch = columns.batch;
  const int32_t position =
      columns.idle(c) ? 0 : modifiers.query_positions[batch * shape.rows + row];
  columns.position[c] = position;
  columns.slope[c] =
      modifiers.slopes != nullptr ? modifiers.slopes[batch * shape.heads + head] : 0.0F;
  columns.dropout_word[c] = static_cast<uint32_t>(
      row_key(modifiers.dropout.key, batch, position, block.heads.first + head));
}

}  // namespace

Group::Group(const Block& block, int64_t batch, int64_t kv_head) : batch(batch), kv_head(kv_head) {
  const HeadMap& map = block.heads;
  const int64_t first = (map.first_kv + kv_head) * map.group - map.first;
  heads = Range{first, first + map.group}.within({0, block.q.shape.heads});
  columns = {0, heads.empty() ? 0 : heads.size() * block.q.shape.rows};
}

int64_t Group::most_columns(const Block& block) {
  return block.q.shape.rows * std::min<int64_t>(block.heads.group, block.q.shape.heads);
}

void Columns::append(const Block& block, const Group& group, Range columns) {
  batch = group.batch;
  for (int64_t c = columns.first; c < columns.last; ++c) {
    const int64_t query = c / group.heads.size();
    add(block, query, group.heads.first + c % group.heads.size(),
        block.intervals[batch * block.q.shape.rows + query], *this);
  }
}

void Columns::fill_to(const Block& block, int64_t total) {
  while (count < total) add(block, -1, 0, {}, *this);
}

Panel Columns::panel(Range columns) const {
  constexpr int64_t kFar = std::numeric_limits<int32_t>::max();
  Panel panel{columns, {kFar, 0}, {0, kFar}};
  for (int64_t c = columns.first; c < columns.last; ++c) {
    if (idle(c)) continue;
    const Range seen{first[c], last[c]};
    panel.reach = {std::min(panel.reach.first, seen.first), std::max(panel.reach.last, seen.last)};
    panel.common = panel.common.within(seen);
  }
  if (panel.reach.empty()) panel.reach = {};
  return panel;
}

}  // namespace ringbench::cpu
