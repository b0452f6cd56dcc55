#include "tool/plan/ring_sizing.hpp"

namespace ringbench {
namespace {

// The largest thing that a buffer holds, and a step that names it.
struct LargestUse {
  int64_t size = 0;
  int64_t step = 0;

  void note(int64_t other_size, int64_t other_step) {
    if (other_size > size) *this = {.size = other_size, .step = other_step};
  }
};

void add_largest_uses(Sizing& sizing, std::span<const LargestUse> uses) {
  for (const LargestUse& use : uses) {
    sizing.likeness.push_back(use.size);
    if (use.size > 0) sizing.steps.push_back(use.step);
  }
}

// A launch needs an interval for each key that it takes and for each query. If it takes the whole
// block, the forward pass has already made the queries' table.
int64_t intervals_of_launch(int64_t queries, const BlockRows& piece, int64_t taken) {
  if (taken == 0 || (piece.is_block && taken == piece.count)) return taken;
  return taken + queries;
}

// Two halves of the heads have the same rows, and so they share their tables.
int64_t intervals_of_own_block(const RingRoute& route, const RingPieces& pieces,
                               const Halving& halving, const Tensors& t, int place) {
  const auto intervals = [&](const BlockRows& piece) {
    return intervals_of_launch(t.q.shape.rows, piece, pieces.own_rows_taken(place, piece));
  };
  if (route.hops() == 0 || !halving.cuts_rows(t)) return intervals(pieces.rows(place, {}));
  int64_t count = 0;
  for (const int half : {0, 1}) {
    for (const KeyPiece& piece : halving.own(t, half))
      count += intervals(BlockRows(t.keys, piece.first_row, piece.last_row));
  }
  return count;
}

}  // namespace

Sizing forward_sizing(const RingRoute& route, std::span<const int64_t> block_sizes, int place) {
  std::array<LargestUse, kVisitingSlots> slots;
  int64_t launches = 1;
  for (int hop = 1; hop <= route.hops(); ++hop) {
    if (!route.holds(place, hop)) continue;
    // A block is received in the step before its hop.
    slots[hop % kVisitingSlots].note(block_sizes[route.owner(place, hop)], hop - 1);
    if (route.needs(place, hop)) ++launches;
  }
  const int64_t queries = route.queries()[place].size();
  Sizing sizing{
      .steps = {0, route.last_needed(place)},
      .likeness = {queries, route.keys()[place].size(), block_sizes[place],
                   std::min(route.reach(place), 1), std::min(route.last_needed(place), 1)},
      .intervals = launches * queries};
  add_largest_uses(sizing, slots);
  return sizing;
}

Sizing backward_sizing(const RingRoute& route, const RingPieces& pieces, const Halving& halving,
                       const Tensors& t, int place) {
  const bool cuts_rows = halving.cuts_rows(t);
  Sizing sizing{.steps = {0, 2 * route.hops() + 2},
                .likeness = {cuts_rows ? 1 : 0},
                .intervals = intervals_of_own_block(route, pieces, halving, t, place)};
  // The halves may differ in their heads, so the rows of each are compared apart.
  std::array<std::array<LargestUse, kGradientSlots>, 2> slots;
  for (int hop = 1; hop <= route.hops(); ++hop) {
    if (!route.holds(place, hop)) continue;
    const int owner = route.owner(place, hop);
    const auto add_piece = [&](std::optional<int> cut) {
      const BlockRows& piece = pieces.rows(owner, cut);
      sizing.intervals +=
          intervals_of_launch(t.q.shape.rows, piece, pieces.visiting_rows_taken(place, owner, cut));
      return piece.count;
    };
    std::array<int64_t, 2> rows = {0, 0};
    if (cuts_rows) {
      for (int cut = 0; cut < pieces.cut_count(); ++cut) rows[cut % 2] += add_piece(cut);
    } else {
      rows.fill(add_piece({}));
    }
    for (const int half : {0, 1}) {
      // A half's gradients are sent in the step after its turn.
      const int turn = 2 * hop - 1 + half;
      slots[half][turn % kGradientSlots].note(rows[half], turn + 1);
    }
  }
  for (const auto& of_half : slots) add_largest_uses(sizing, of_half);
  return sizing;
}

}  // namespace ringbench
