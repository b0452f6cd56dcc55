// These faults change which keys a query sees. Either the mask's bands are moved, or a block is
// given other positions than its own.
#include "tool/verify/faults/edits.hpp"

namespace ringbench::edit {
namespace {

// Two masks may give a block equally many pairs, but other ones.
bool differ_on(const Visibility& one, const Visibility& other, const op::Pairing& p) {
  const auto rows_seen = [&](const Visibility& visibility, int64_t b, int64_t query) {
    const auto [first, last] = visible_keys(visibility, b, query);
    const std::pair rows{p.keys.rows_before(first), p.keys.rows_before(last)};
    return rows.first < rows.second ? rows : std::pair<int64_t, int64_t>{};
  };
  for (int64_t b = 0; b < std::ssize(one.rows); ++b) {
    for (int64_t row = 0, rows = p.queries.size(); row < rows; ++row) {
      const int64_t query = p.queries.token(row);
      if (rows_seen(one, b, query) != rows_seen(other, b, query)) return true;
    }
  }
  return false;
}

// Returns whether the new mask changes any of the rank's blocks. A block that the original plan
// never brings to the rank cannot leak into it.
bool set_visibility(EditablePlan& plan, Visibility visibility) {
  plan.visibility = std::move(visibility);
  return std::ranges::any_of(plan.all<op::Attend>(), [&](const op::Attend* attend) {
    return differ_on(plan.visibility, plan.original.visibility, attend->pairing);
  });
}

// Gives the ranks the mask of a case that differs a little.
bool set_mask(EditablePlan& plan, const std::function<void(Case&)>& change) {
  Case changed = plan.c;
  change(changed);
  return changed != plan.c && set_visibility(plan, visibility_of(changed));
}

// Runs then begin at this position.
void move_origin(Band& band, int64_t position) {
  band.query_origin = position - band.offset();
  band.key_origin = position;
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
  return plan.c.has_causal_edge() && move_bands(plan, [](Band& band) { ++band.ahead; });
}

bool mask_short(EditablePlan& plan) {
  return plan.c.has_causal_edge() && move_bands(plan, [](Band& band) { --band.ahead; });
}

// Row i may see row i of its own and earlier ranks' stripes. The fault lets it see that of later
// ranks' stripes too.
bool striped_diagonal(EditablePlan& plan) {
  const Shard own = plan.original.keys(plan.rank);
  if (!plan.c.has_causal_edge() ||
      own != Shard::dealt(plan.c.seq_len, 1, plan.original.ranks, plan.rank))
    return false;
  return set_positions(plan, [&](op::Pairing& p) {
    if (p.keys.token(0) > own.token(0)) p.keys = own;
  });
}

bool window_edge(EditablePlan& plan) {
  return set_mask(plan, [](Case& c) {
    if (c.edges.window > 0) ++c.edges.window;
    if (c.edges.window_size.left != WindowSize::kNoBound) ++c.edges.window_size.left;
  });
}

bool window_right_edge(EditablePlan& plan) {
  return set_mask(plan, [](Case& c) {
    if (c.edges.window_size.right != WindowSize::kNoBound) ++c.edges.window_size.right;
  });
}

bool window_swapped(EditablePlan& plan) {
  return set_mask(plan,
                  [](Case& c) { std::swap(c.edges.window_size.left, c.edges.window_size.right); });
}

bool document_leak(EditablePlan& plan) {
  return set_mask(plan, [](Case& c) {
    for (std::vector<int64_t>* lengths : {&c.documents, &c.query_documents}) {
      if (lengths->size() < 2) continue;
      lengths->end()[-2] += lengths->back();
      lengths->pop_back();
    }
  });
}

bool runs_from_sequence(EditablePlan& plan) {
  return plan.c.edges.has_runs() && move_bands(plan, [](Band& band) { move_origin(band, 0); });
}

// A rank that holds only the later part of a document takes that part for the whole.
bool runs_from_shard(EditablePlan& plan) {
  const Shard queries = plan.original.share(plan.rank).queries;
  if (!plan.c.edges.has_runs() || queries.size() == 0) return false;
  return move_bands(plan, [first = queries.token(0)](Band& band) {
    if (first > band.query_begin) move_origin(band, first + band.offset());
  });
}

// A query sees as far back and ahead as a chunk could take it.
bool chunk_as_window(EditablePlan& plan) {
  const int64_t chunk = plan.c.edges.chunk;
  return chunk > 0 && move_bands(plan, [&](Band& band) {
           band.back = std::max(band.back, band.offset() + 1 - chunk);
           band.ahead = std::min(band.ahead, band.offset() + chunk);
           band.back_steps = {};
           band.ahead_steps = {plan.c.edges.block_causal, 0};
         });
}

bool causal_in_block(EditablePlan& plan) {
  return plan.c.edges.block_causal > 0 &&
         move_bands(plan, [](Band& band) { band.ahead = band.offset() + 1; });
}

bool other_alignment(EditablePlan& plan) {
  return set_mask(plan, [](Case& c) {
    const bool is_top_left = c.edges.align == CausalAlign::top_left;
    c.edges.align = is_top_left ? CausalAlign::bottom_right : CausalAlign::top_left;
  });
}

// Each query keeps its document's keys, but is placed among them as if there were one document.
bool aligned_to_sequence(EditablePlan& plan) {
  if (plan.c.query_documents.empty()) return false;
  Visibility moved = plan.visibility;
  for (std::vector<Band>& bands : moved.rows) {
    const bool is_top_left = plan.c.edges.align == CausalAlign::top_left;
    const int64_t offset = is_top_left ? 0 : bands.back().offset();
    for (Band& band : bands) {
      const int64_t change = offset - band.offset();
      band.back += change;
      band.ahead += change;
      band.query_origin -= change;
    }
  }
  return set_visibility(plan, std::move(moved));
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
