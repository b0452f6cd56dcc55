#include "tool/check/diagnosis/fitted_masks.hpp"

#include <ranges>
#include <set>

#include "tool/check/diagnosis/seen_keys.hpp"

namespace ringbench {
namespace {

using reference::Reach;

// The worst row and the first wrong one come first. Right rows show which given rules hold.
std::vector<RowId> rows_to_observe(const FailedTensor& failed) {
  constexpr size_t kWrongRows = 5;
  constexpr size_t kAnyRows = 4;
  std::vector<size_t> wrong = failed.wrong_rows;
  std::ranges::sort(wrong);
  std::vector<size_t> indices = evenly_from(wrong, kWrongRows);
  indices.insert(indices.begin(), failed.wrong_rows.front());
  indices.push_back(wrong.back());
  const size_t sampled = failed.sampled_rows().size();
  for (size_t n = 1; n <= kAnyRows; ++n) indices.push_back(n * (sampled - 1) / kAnyRows);
  std::vector<RowId> rows;
  for (const size_t i : indices) add_once(rows, failed.sampled_rows()[i]);
  return rows;
}

void add_divisors(std::set<int64_t>& sizes, int64_t n) {
  for (int64_t d = 1; d * d <= n; ++d) {
    if (n % d == 0) sizes.insert({d, n / d});
  }
}

struct ScoredMask {
  FlaggedMask mask;
  size_t changes = 0;          // A flag that is added counts 2, and one that is dropped 1.
  bool has_two_sizes = false;  // Its window has two different bounds, which can fit by chance.
  double misfit = 0;
};

// Searches among the masks that have one alignment, and count their runs from one kind of start.
class EdgeSearch {
 public:
  EdgeSearch(const FailedTensor& failed, const std::vector<SeenKeys>& rows, const FlaggedMask& base)
      : input_(failed.input()),
        c_(failed.c()),
        rows_(rows),
        base_(base),
        no_edges_{.runs_start_with_row = base.runs_start_with_row} {
    const reference::Mask bare = bare_mask(failed.input(), base);
    for (const SeenKeys& row : rows)
      bare_.push_back(bare.reach(row.query().batch, row.query().token));
  }

  // Every rule narrows the keys. So each size is tried alone, and only the best are combined.
  void add_masks(std::vector<ScoredMask>& found) const {
    const Sizes sizes = likely_sizes();
    constexpr int64_t kNoBound = WindowSize::kNoBound;
    const auto lefts = best_of(sizes.lefts, base_.edges.left(), kNoBound,
                               [&](int64_t n) { return no_edges_.with_window(n, kNoBound); });
    const auto rights = best_of(sizes.rights, base_.edges.right(), kNoBound,
                                [&](int64_t n) { return no_edges_.with_window(kNoBound, n); });
    const auto chunks = best_of(sizes.runs, base_.edges.chunk, 0,
                                [&](int64_t n) { return no_edges_.with_chunk(n); });
    const auto blocks = best_of(sizes.runs, base_.edges.block_causal, 0,
                                [&](int64_t n) { return no_edges_.with_block_causal(n); });
    for (const int64_t block : blocks) {
      for (const bool causal : {base_.causal, !base_.causal}) {
        if (block == 1 || (block > 0 && causal != base_.causal)) continue;  // They add nothing.
        for (const int64_t chunk : chunks) {
          const FlaggedMask runs =
              base_.with_causal(causal).with_block_causal(block).with_chunk(chunk);
          add_windows(found, runs, lefts, rights);
        }
      }
    }
  }

 private:
  struct Sizes {
    std::set<int64_t> lefts, rights, runs;
  };

  // A peaked softmax leaves the ends uncertain, so round sizes are tried beside those that were
  // seen.
  Sizes likely_sizes() const {
    Sizes sizes;
    for (size_t i = 0; i < rows_.size(); ++i) {
      const TokenInterval& seen = rows_[i].best();
      const int64_t position = bare_[i].position;
      if (seen.first <= position) sizes.lefts.insert(position - seen.first);
      if (seen.last > position) sizes.rights.insert(seen.last - 1 - position);
      const int64_t origin = base_.runs_start_with_row ? 0 : bare_[i].first;
      for (const int64_t end : {seen.first, seen.last}) add_divisors(sizes.runs, end - origin);
    }
    for (int64_t power = 2; power < c_.seq_len; power *= 2) {
      sizes.lefts.insert({power - 1, power});
      sizes.rights.insert({power - 1, power});
      sizes.runs.insert(power);
    }
    return sizes;
  }

  // How many of the rows' ends one rule accounts for, and then how closely. The result is unset if
  // it hides a key that a row saw.
  std::optional<std::pair<int, double>> merit_of(const FlaggedMask& rule) const {
    std::pair<int, double> merit;
    for (size_t i = 0; i < rows_.size(); ++i) {
      const TokenInterval keys = rule.keys_within(bare_[i]);
      const SeenKeys& row = rows_[i];
      const TokenInterval& seen = row.best();
      if (!row.fits({std::max(seen.first, keys.first), std::min(seen.last, keys.last)})) return {};
      const auto count_end = [&](bool is_moved, const TokenInterval& with_that_end) {
        if (!is_moved || !row.fits(with_that_end)) return;
        merit.first += 1;
        merit.second -= row.misfit(with_that_end);
      };
      count_end(keys.first > bare_[i].first, {keys.first, seen.last});
      count_end(keys.last < bare_[i].last, {seen.first, keys.last});
    }
    return merit;
  }

  // Gives the size that is given, the one that turns the rule off, and the best few others.
  template <class RuleOf>
  std::vector<int64_t> best_of(const std::set<int64_t>& sizes, int64_t given, int64_t off,
                               RuleOf rule_of) const {
    constexpr size_t kMostSizes = 4;
    std::vector<std::pair<std::pair<int, double>, int64_t>> ranked;
    for (const int64_t size : sizes) {
      if (const auto merit = merit_of(rule_of(size)); merit && merit->first > 0)
        ranked.emplace_back(*merit, size);
    }
    std::ranges::sort(ranked, std::greater());
    std::vector<int64_t> best = {given};
    add_once(best, off);
    for (const auto& entry : std::views::take(ranked, kMostSizes)) add_once(best, entry.second);
    return best;
  }

  void add_windows(std::vector<ScoredMask>& found, const FlaggedMask& runs,
                   const std::vector<int64_t>& lefts, const std::vector<int64_t>& rights) const {
    if (runs.runs_start_with_row && !runs.edges.has_runs()) return;
    for (const int64_t left : lefts) {
      if (!runs.has_causal_edge()) add_if_it_fits(found, runs.with_window(left, left));
      for (const int64_t right : rights) {
        const bool is_given = left == base_.edges.left() && right == base_.edges.right();
        // The causal edge is the usual name for this window, and is tried by itself.
        const bool is_causal_edge = left == WindowSize::kNoBound && right == 0 && !runs.causal &&
                                    runs.edges.block_causal == 0;
        if (is_causal_edge && !is_given) continue;
        add_if_it_fits(found, is_given ? runs : runs.with_window(left, right));
        if (runs.has_causal_edge()) break;  // That hides the right side of any window.
      }
    }
  }

  void add_if_it_fits(std::vector<ScoredMask>& found, const FlaggedMask& mask) const {
    double misfit = 0;
    for (size_t i = 0; i < rows_.size(); ++i) {
      const TokenInterval keys = mask.keys_within(bare_[i]);
      if (!rows_[i].fits(keys)) return;
      misfit += rows_[i].misfit(keys);
    }
    const FlagChanges flags(input_, mask);
    const size_t changes =
        2 * flags.added.size() + flags.dropped.size() + (mask.runs_start_with_row ? 1 : 0);
    if (changes == 0) return;
    const auto [left, right] = mask.edges.window_size;
    found.push_back({.mask = mask,
                     .changes = changes,
                     .has_two_sizes = left >= 0 && right >= 0 && left != right,
                     .misfit = misfit});
  }

  const CheckInput& input_;
  const Case& c_;
  const std::vector<SeenKeys>& rows_;
  FlaggedMask base_;
  FlaggedMask no_edges_;
  std::vector<Reach> bare_;  // It follows the rows.
};

std::vector<FlaggedMask> masks_that_fit(const FailedTensor& failed,
                                        const std::vector<SeenKeys>& rows) {
  constexpr size_t kMostMasks = 8;
  const Case& c = failed.c();
  std::vector<FlaggedMask> bases = {FlaggedMask::of(c)};
  if (c.query_len != c.seq_len || !c.query_lengths.empty()) bases.push_back(bases[0].realigned());
  if (c.edges.has_runs()) bases.emplace_back(FlaggedMask::of(c)).runs_start_with_row = true;
  std::vector<ScoredMask> found;
  for (const FlaggedMask& base : bases) EdgeSearch(failed, rows, base).add_masks(found);
  std::ranges::stable_sort(found, {}, [](const ScoredMask& one) {
    return std::tuple(one.changes, one.has_two_sizes, one.misfit);
  });
  std::vector<FlaggedMask> masks;
  for (const ScoredMask& one : found) {
    if (masks.size() < kMostMasks) add_once(masks, one.mask);
  }
  return masks;
}

}  // namespace

FittedMasks fitted_masks(const FailedTensor& failed) {
  constexpr size_t kIntervals = 2;
  const reference::Mask bare = bare_mask(failed.input(), FlaggedMask::of(failed.c()));
  FittedMasks fitted;
  std::vector<SeenKeys> rows;
  for (const RowId& query : rows_to_observe(failed)) {
    const Reach keys = bare.reach(query.batch, query.token);
    const Reach given = failed.mask().reach(query.batch, query.token);
    SeenKeys row(failed, query, {keys.first, keys.last});
    if (row.is_blank()) continue;  // Its query may have seen no key.
    // Most mistakes are no mask's, and end the search at its first row.
    if (!row.explains_row() || (rows.empty() && row.fits({given.first, given.last}))) return fitted;
    if (rows.size() < kIntervals) fitted.intervals.emplace_back(row.best(), given);
    rows.push_back(std::move(row));
  }
  if (!rows.empty()) fitted.masks = masks_that_fit(failed, rows);
  return fitted;
}

bool give_same_keys(const CheckInput& input, const FlaggedMask& a, const FlaggedMask& b) {
  const reference::Mask one = mask_under(input, a);
  const reference::Mask other = mask_under(input, b);
  for (int64_t batch = 0; batch < input.c().batch; ++batch) {
    for (int64_t query = 0; query < input.c().query_len; ++query) {
      const Reach x = one.reach(batch, query);
      const Reach y = other.reach(batch, query);
      if ((!x.empty() || !y.empty()) && (x.first != y.first || x.last != y.last)) return false;
    }
  }
  return true;
}

}  // namespace ringbench
