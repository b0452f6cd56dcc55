// Faults in who sees whom: the bands are moved, or a block is given other positions than its own.
#include "tool/verify/faults/edits.hpp"

namespace ringbench::edit {
namespace {

// A block that the sound plan never brings to the rank cannot leak into it.
bool see(EditablePlan& s, Visibility visibility) {
  s.visibility = std::move(visibility);
  return std::ranges::any_of(s.all<op::Attend>(), [&](const op::Attend* attend) {
    const op::Pairing& p = attend->pairing;
    return s.pairs(p) != count_pairs(s.sound.visibility, p.queries, p.keys);
  });
}

bool move_bands(EditablePlan& s, const std::function<void(Band&)>& move) {
  Visibility moved = s.visibility;
  for (std::vector<Band>& bands : moved.rows) std::ranges::for_each(bands, move);
  return see(s, std::move(moved));
}

// Gives each block the positions that `label` writes into it, where that changes the mask. A paged
// cache keeps its own, since they also find its pages.
bool relabel(EditablePlan& s, const std::function<void(op::Pairing&)>& label) {
  bool changed = false;
  for (op::Attend* attend : s.all<op::Attend>()) {
    op::Pairing right = attend->pairing;
    op::Pairing wrong = right;
    if (right.paged || right.keys.size() == 0) continue;
    label(wrong);
    const int64_t common = std::min(right.keys.size(), wrong.keys.size());
    keep_keys(right, common);
    keep_keys(wrong, common);
    if (s.pairs(right) == s.pairs(wrong)) continue;
    attend->pairing = wrong;
    changed = true;
  }
  return changed;
}

}  // namespace

bool wrong_direction(EditablePlan& s) {
  const int ranks = s.sound.ranks;
  return relabel(s, [&](op::Pairing& p) {
    for (int owner = 0; owner < ranks; ++owner) {
      if (s.sound.keys(owner) != p.keys) continue;
      p.keys = s.sound.keys((2 * s.rank - owner + ranks) % ranks);
      return;
    }
  });
}

bool local_mask(EditablePlan& s) {
  return relabel(s, [](op::Pairing& p) {
    p.queries = Shard::whole(p.queries.size());
    p.keys = Shard::whole(p.keys.size());
  });
}

bool mask_leak(EditablePlan& s) {
  return is_causal(s.c.mask) && move_bands(s, [](Band& band) { ++band.ahead; });
}

bool mask_short(EditablePlan& s) {
  return is_causal(s.c.mask) && move_bands(s, [](Band& band) { --band.ahead; });
}

// Row i may see row i of its own and earlier ranks' stripes, but not that of later ranks'.
bool striped_diagonal(EditablePlan& s) {
  const Shard own = s.sound.keys(s.rank);
  if (!is_causal(s.c.mask) || own != Shard::dealt(s.c.seq_len, 1, s.sound.ranks, s.rank))
    return false;
  return relabel(s, [&](op::Pairing& p) {
    if (p.keys.token(0) > own.token(0)) p.keys = own;
  });
}

bool window_edge(EditablePlan& s) {
  Case wider = s.c;
  ++wider.window;
  return s.c.window > 0 && see(s, visibility_of(wider));
}

bool document_leak(EditablePlan& s) {
  Case joined = s.c;
  if (joined.documents.size() < 2) return false;
  const int64_t last = joined.documents.back();
  joined.documents.pop_back();
  joined.documents.back() += last;
  return see(s, visibility_of(joined));
}

bool attend_padding(EditablePlan& s) {
  Visibility padded = s.visibility;
  for (std::vector<Band>& bands : padded.rows) {
    if (!bands.empty()) bands.back().key_end = s.c.seq_len;
  }
  // A paged cache has no rows for padding.
  const bool paged = std::ranges::any_of(s.all<op::Attend>(),
                                         [](const op::Attend* a) { return a->pairing.paged; });
  return is_padded(s.c.mask) && !paged && see(s, std::move(padded));
}

bool drop_tail(EditablePlan& s) {
  const int64_t kept = s.c.seq_len - s.c.seq_len % s.sound.ranks;
  return move_bands(s, [kept](Band& band) {
    band.key_begin = std::min(band.key_begin, kept);
    band.key_end = std::min(band.key_end, kept);
  });
}

bool local_rotary(EditablePlan& s) {
  bool changed = false;
  for (op::Rotate* rotate : s.all<op::Rotate>()) {
    const int64_t rows = rotate->positions.size();
    changed = changed || (rows > 0 && rotate->positions.token(rows - 1) != rows - 1);
    rotate->positions = Shard::whole(rows);
  }
  return changed;
}

}  // namespace ringbench::edit
