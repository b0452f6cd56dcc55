// These faults change which keys a query sees. Either the mask's bands are moved, or a block is
// given other positions than its own.
#include "tool/verify/faults/edits.hpp"

namespace ringbench::edit {
namespace {

// Returns whether the new mask changes any of the rank's blocks. A block that the original plan
// never brings to the rank cannot leak into it.
bool set_visibility(EditablePlan& plan, Visibility visibility) {
  plan.visibility = std::move(visibility);
  return std::ranges::any_of(plan.all<op::Attend>(), [&](const op::Attend* attend) {
    const op::Pairing& p = attend->pairing;
    return plan.pairs(p) != count_pairs(plan.original.visibility, p.queries, p.keys);
  });
}

bool move_bands(EditablePlan& plan, const std::function<void(Band&)>& move) {
  Visibility moved = plan.visibility;
  for (std::vector<Band>& bands : moved.rows) std::ranges::for_each(bands, move);
  return set_visibility(plan, std::move(moved));
}

// Gives each block the positions that `change` writes into it, where that changes the mask. A paged
// cache keeps its own positions, because they also locate its pages.
bool set_positions(EditablePlan& plan, const std::function<void(op::Pairing&)>& change) {
  bool changed = false;
  for (op::Attend* attend : plan.all<op::Attend>()) {
    op::Pairing right = attend->pairing;
    op::Pairing wrong = right;
    if (right.paged || right.keys.size() == 0) continue;
    change(wrong);
    const int64_t common = std::min(right.keys.size(), wrong.keys.size());
    keep_keys(right, common);
    keep_keys(wrong, common);
    if (plan.pairs(right) == plan.pairs(wrong)) continue;
    attend->pairing = wrong;
    changed = true;
  }
  return changed;
}

}  // namespace

// The block that came from some ranks behind is taken for that of as many ranks ahead.
bool wrong_direction(EditablePlan& plan) {
  const int ranks = plan.original.ranks;
  return set_positions(plan, [&](op::Pairing& p) {
    for (int owner = 0; owner < ranks; ++owner) {
      if (plan.original.keys(owner) != p.keys) continue;
      p.keys = plan.original.keys((2 * plan.rank - owner + ranks) % ranks);
      return;
    }
  });
}

bool local_mask(EditablePlan& plan) {
  return set_positions(plan, [](op::Pairing& p) {
    p.queries = Shard::whole(p.queries.size());
    p.keys = Shard::whole(p.keys.size());
  });
}

bool mask_leak(EditablePlan& plan) {
  return is_causal(plan.c.mask) && move_bands(plan, [](Band& band) { ++band.ahead; });
}

bool mask_short(EditablePlan& plan) {
  return is_causal(plan.c.mask) && move_bands(plan, [](Band& band) { --band.ahead; });
}

// Row i may see row i of its own and earlier ranks' stripes. The fault lets it see that of later
// ranks' stripes too.
bool striped_diagonal(EditablePlan& plan) {
  const Shard own = plan.original.keys(plan.rank);
  if (!is_causal(plan.c.mask) ||
      own != Shard::dealt(plan.c.seq_len, 1, plan.original.ranks, plan.rank))
    return false;
  return set_positions(plan, [&](op::Pairing& p) {
    if (p.keys.token(0) > own.token(0)) p.keys = own;
  });
}

bool window_edge(EditablePlan& plan) {
  Case wider = plan.c;
  ++wider.edges.window;
  return plan.c.edges.window > 0 && set_visibility(plan, visibility_of(wider));
}

bool document_leak(EditablePlan& plan) {
  Case joined = plan.c;
  if (joined.documents.size() < 2) return false;
  const int64_t last = joined.documents.back();
  joined.documents.pop_back();
  joined.documents.back() += last;
  return set_visibility(plan, visibility_of(joined));
}

bool attend_padding(EditablePlan& plan) {
  Visibility padded = plan.visibility;
  for (std::vector<Band>& bands : padded.rows) {
    if (!bands.empty()) bands.back().key_end = plan.c.seq_len;
  }
  // A paged cache has no rows for padding.
  const bool paged = std::ranges::any_of(plan.all<op::Attend>(),
                                         [](const op::Attend* a) { return a->pairing.paged; });
  return is_padded(plan.c.mask) && !paged && set_visibility(plan, std::move(padded));
}

bool drop_tail(EditablePlan& plan) {
  const int64_t kept = plan.c.seq_len - plan.c.seq_len % plan.original.ranks;
  return move_bands(plan, [kept](Band& band) {
    band.key_begin = std::min(band.key_begin, kept);
    band.key_end = std::min(band.key_end, kept);
  });
}

bool local_rotary(EditablePlan& plan) {
  bool changed = false;
  for (op::Rotate* rotate : plan.all<op::Rotate>()) {
    const int64_t rows = rotate->positions.size();
    changed = changed || (rows > 0 && rotate->positions.token(rows - 1) != rows - 1);
    rotate->positions = Shard::whole(rows);
  }
  return changed;
}

}  // namespace ringbench::edit
