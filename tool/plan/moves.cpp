#include "tool/plan/moves.hpp"

#include "tool/plan/pages.hpp"

namespace ringbench {

std::vector<MoveTokens::Move> moves_of(const Case& c, const op::MoveTokens& o) {
  using Route = op::MoveTokens::Route;
  const int64_t rows = o.shard.size();
  std::vector<MoveTokens::Move> moves;
  if (o.route != Route::page) {
    for (int64_t local = 0; local < c.batch * rows; ++local) {
      const int64_t global = local / rows * c.seq_len + o.shard.token(local % rows);
      moves.push_back(o.route == Route::select ? MoveTokens::Move{local, global}
                                               : MoveTokens::Move{global, local});
    }
    return moves;
  }
  const PageTable table = page_table_of(c, o.shard);
  const int32_t* pages = table.entries.data();
  for (const Sequence& sequence : sequences_of(c)) {
    const int64_t first = o.shard.rows_before(sequence.begin);
    for (int64_t i = 0; i < o.shard.rows_before(sequence.end) - first; ++i) {
      moves.push_back({pages[i / c.page_size] * c.page_size + i % c.page_size,
                       sequence.batch * rows + first + i});
    }
    pages += table.per_sequence;
  }
  return moves;
}

}  // namespace ringbench
