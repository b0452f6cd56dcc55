// These hypotheses say that the files hold correct attention, but under another mask than the flags
// and tensors describe.
#include <ranges>
#include <set>

#include "tool/base/text.hpp"
#include "tool/check/diagnosis/fitted_masks.hpp"
#include "tool/check/diagnosis/other_masks.hpp"
#include "tool/problem/names.hpp"

namespace ringbench {
namespace {

using reference::Document;
using reference::MaskRules;
using reference::Reach;

// Moves the borders between documents, and the queries with their keys.
void move_borders(MaskRules& rules, int64_t by) {
  for (std::vector<Document>& documents : rules.documents) {
    for (size_t n = 1; n < documents.size(); ++n) {
      Document& before = documents[n - 1];
      Document& after = documents[n];
      if (before.key_end != after.key_begin || before.query_end != after.query_begin) continue;
      const int64_t room =
          by > 0 ? after.query_end - after.query_begin : before.query_end - before.query_begin;
      if (room < 1) continue;
      before.key_end = after.key_begin += by;
      before.query_end = after.query_begin += by;
    }
  }
}

// Collects hypotheses that each differ from the given mask in one thing.
class OtherMasks {
 public:
  explicit OtherMasks(const FailedTensor& failed)
      : failed_(failed), rules_(failed.input().mask), c_(failed.c()), given_(FlaggedMask::of(c_)) {}

  HypothesisGroups finish() { return std::move(groups_); }

  void add_ignored_rules() {
    if (c_.edges.block_causal == 0) add_flagged(given_.with_causal(!given_.causal));
    for (const IgnorableRule& rule : ignorable_rules(failed_.input())) {
      add(text("attention that ignores {}", rule.name), rule.remove);
      if (rules_.causal || !rules_.pattern) continue;
      add(text("causal attention that ignores {}", rule.name),
          [remove = rule.remove](MaskRules& rules) {
            remove(rules);
            rules.causal = true;
          });
    }
    if (c_.edges.block_causal > 0)
      add_flagged(given_.with_block_causal(0).with_causal(!given_.causal));
  }

  void add_causal_edges() {
    const bool has_other_keys =
        c_.seq_len != c_.query_len || !rules_.query_lengths.empty() || !rules_.documents.empty();
    if (has_other_keys && positions_matter(c_)) add_flagged(given_.realigned());
    if (!c_.has_causal_edge()) return;
    for (const int64_t shift : {1, -1}) add_shift(shift);
    for (const DType dtype : {DType::bf16, DType::fp16}) add_rounded_positions(dtype);
  }

  void add_document_edges() {
    if (rules_.documents.empty()) return;
    const std::string words = "attention with the edges of documents off by one: ";
    add(words + "each begins one token late", [](MaskRules& rules) { move_borders(rules, 1); });
    add(words + "each begins one token early", [](MaskRules& rules) { move_borders(rules, -1); });
    add_reach(words + "each query also sees the last key of the document before", {},
              [](Reach& reach) { reach.first -= 1; });
    add_reach(words + "no query sees the first key of its document", {},
              [](Reach& reach) { reach.first += reach.first > 0 ? 1 : 0; });
    if (c_.has_causal_edge()) return;
    add_reach(words + "each query also sees the first key of the next document", {},
              [](Reach& reach) { reach.last += 1; });
    add_reach(words + "no query sees the last key of its document", {},
              [](Reach& reach) { reach.last -= 1; });
  }

  void add_misread_window() {
    if (!c_.edges.has_window()) return;
    constexpr int64_t kNoBound = WindowSize::kNoBound;
    const int64_t left = c_.edges.left();
    const int64_t right = c_.edges.right();
    const auto moved = [](int64_t side, int64_t by) {
      return side < 0 ? side : std::max<int64_t>(side + by, 0);
    };
    for (const int64_t by : {1, -1}) {
      add_flagged(given_.with_window(moved(left, by), right));
      if (c_.has_causal_edge()) continue;
      add_flagged(given_.with_window(moved(left, by), moved(right, by)));
      add_flagged(given_.with_window(left, moved(right, by)));
    }
    if (c_.edges.window_size) add_flagged(given_.with_window(right, left));
    if (!c_.has_causal_edge()) {
      for (const int64_t other : {kNoBound, left, int64_t{0}})
        add_flagged(given_.with_window(left, other));
      add_flagged(given_.with_window(kNoBound, right));
    }
    if (left < 1 || c_.edges.chunk > 0) return;
    for (const int64_t size : {left + 1, left})
      add_flagged(given_.without_window().with_chunk(size));
  }

  void add_misread_runs() {
    if (!c_.edges.has_runs()) return;
    if (!rules_.documents.empty() || !rules_.key_segments.empty() || !rules_.real_keys.empty())
      add_flagged({.causal = given_.causal, .edges = given_.edges, .runs_start_with_row = true});
    if (const int64_t chunk = c_.edges.chunk; chunk > 0) {
      for (const int64_t side : {chunk - 1, chunk})
        add_flagged(given_.with_chunk(0).with_window(side, side));
    }
    add_flagged(given_.with_chunk(c_.edges.block_causal).with_block_causal(c_.edges.chunk));
  }

  // Finds the keys that some rows saw, and adds the masks that would give them just those.
  void add_fitted_masks() {
    const FittedMasks fitted = fitted_masks(failed_);
    for (const auto& [seen, given] : fitted.intervals) {
      if (c_.has_causal_edge() && seen.last != given.last)
        add_shift(seen.last - given.position - 1);
    }
    for (const FlaggedMask& mask : fitted.masks)
      add_flagged(mask, lookalike_words(mask, fitted.masks));
    for (const auto& [seen, given] : fitted.intervals) {
      if (seen.last == given.last || c_.edges.block_causal > 0) continue;
      add_edge(text("attention that is causal but for a prefix of {}, which all see one another",
                    counted(seen.last, "token")),
               [prefix = seen.last](const Reach& reach) {
                 return std::max(reach.position + 1, prefix);
               });
    }
  }

  // Only `out` shows which keys a query saw, so the sizes in other tensors are guessed.
  void add_usual_sizes() {
    const auto add_window = [&](int64_t window) {
      if (window >= 1 && window < c_.seq_len)
        add_flagged(given_.with_window(window - 1, window - 1));
    };
    // Under a causal mask, a window or a chunk first shows at the position that is its size.
    if (is_per_query(failed_.tensor)) {
      const RowId& first = failed_.sampled_rows()[std::ranges::min(failed_.wrong_rows)];
      const Reach reach = failed_.mask().reach(first.batch, first.token);
      add_window(reach.position - reach.first);
      if (reach.position > reach.first)
        add_flagged(given_.with_chunk(reach.position - reach.first));
    }
    for (int64_t power = 2; power < c_.seq_len; power *= 2) {
      for (const int64_t window : {power, power + 1}) add_window(window);
      add_flagged(given_.with_block_causal(power));
      add_flagged(given_.without_window().with_chunk(power));
    }
  }

 private:
  using ChangeRules = std::function<void(MaskRules&)>;
  using ChangeReach = std::function<void(Reach&)>;

  // Blocks that hide no key from these queries are no more than the lack of a causal edge.
  void add_flagged(const FlaggedMask& mask, const std::string& remark = "") {
    if (mask.edges.block_causal > 0 && mask.edges.block_causal != c_.edges.block_causal) {
      const FlaggedMask open = mask.with_block_causal(0).with_causal(false);
      if (give_same_keys(failed_.input(), mask, open)) return add_flagged(open);
    }
    add_flagged_as(mask, mask_description(failed_.input(), mask) + remark);
  }

  void add_flagged_as(const FlaggedMask& mask, std::string description) {
    if (mask == given_ || std::ranges::count(flagged_, mask) > 0) return;
    flagged_.push_back(mask);
    groups_.push_back(
        {other_mask(failed_, std::move(description),
                    [&input = failed_.input(), mask] { return mask_under(input, mask); })});
  }

  // A few queries, as in decode, may not tell a window from a chunk.
  std::string lookalike_words(const FlaggedMask& mask,
                              const std::vector<FlaggedMask>& others) const {
    const FlagChanges own(failed_.input(), mask);
    for (const FlaggedMask& other : others) {
      const FlagChanges flags(failed_.input(), other);
      if (other == mask || other.runs_start_with_row || flags.added.size() != own.added.size() ||
          (other.edges.has_runs() == mask.edges.has_runs()) ||
          (other.edges.has_window() && mask.edges.has_window()) ||
          !give_same_keys(failed_.input(), mask, other))
        continue;
      return text("; these queries would see the same keys under {}", flags.words());
    }
    return "";
  }

  void add(const std::string& description, const ChangeRules& change) {
    add_reach(description, change, {});
  }

  void add_reach(const std::string& description, const ChangeRules& change_rules,
                 const ChangeReach& change_reach) {
    if (!tried_.insert(description).second) return;
    groups_.push_back(
        {other_mask(failed_, description, [&rules = rules_, change_rules, change_reach] {
          MaskRules changed = rules;
          if (change_rules) change_rules(changed);
          reference::Mask mask = reference::mask_of(std::move(changed));
          if (!change_reach) return mask;
          mask.reach = [old = mask.reach, change_reach, keys = rules.keys](int64_t batch,
                                                                           int64_t query) {
            Reach reach = old(batch, query);
            if (reach.empty()) return reach;
            change_reach(reach);
            return Reach{std::max<int64_t>(reach.first, 0), std::min(reach.last, keys),
                         reach.position};
          };
          return mask;
        })});
  }

  // Replaces the causal edge. `end_of` is given the reach that the query would have without one.
  void add_edge(const std::string& description,
                const std::function<int64_t(const Reach&)>& end_of) {
    add_reach(
        description, [](MaskRules& rules) { rules.causal = false; },
        [end_of](Reach& reach) { reach.last = std::min(reach.last, end_of(reach)); });
  }

  void add_shift(int64_t shift) {
    std::string words =
        text("a causal edge that is {} too {}", std::abs(shift), shift > 0 ? "late" : "early");
    if (shift == 1) words = "a causal edge that is off by one: each query also sees the next key";
    if (shift == -1)
      words = "a causal edge that is off by one, without the diagonal: no query sees its own key";
    if (shift <= 0)
      return add_edge(words, [shift](const Reach& reach) { return reach.position + 1 + shift; });
    const FlaggedMask late = given_.with_causal(false).with_window(c_.edges.left(), shift);
    add_flagged_as(late, text("{} ({})", words, FlagChanges(failed_.input(), late).words()));
  }

  // A query then sees every key whose position is rounded to no more than its own.
  void add_rounded_positions(DType dtype) {
    const auto rounded = [dtype](int64_t position) {
      return round_to(dtype, static_cast<float>(position));
    };
    if (static_cast<double>(c_.seq_len) * unit_roundoff(dtype) <= 1) return;
    add_edge(text("a causal mask whose positions are compared in {}, which cannot tell neighbours "
                  "apart past {:g}",
                  name_of(dtype), 1 / unit_roundoff(dtype)),
             [rounded](const Reach& reach) {
               const auto keys = std::views::iota(reach.first, reach.last);
               const auto is_seen = [&](int64_t key) {
                 return rounded(key) <= rounded(reach.position);
               };
               return reach.first + (std::ranges::partition_point(keys, is_seen) - keys.begin());
             });
  }

  const FailedTensor& failed_;
  const MaskRules& rules_;
  const Case& c_;
  FlaggedMask given_;
  std::set<std::string> tried_;
  std::vector<FlaggedMask> flagged_;
  HypothesisGroups groups_;
};

}  // namespace

std::vector<IgnorableRule> ignorable_rules(const CheckInput& input) {
  const MaskRules& given = input.mask;
  std::vector<IgnorableRule> found;
  if (!given.documents.empty() || !given.key_segments.empty()) {
    found.push_back({"the boundaries of documents", [](MaskRules& rules) {
                       rules.documents.clear();
                       rules.query_segments.clear();
                       rules.key_segments.clear();
                     }});
  }
  if (!given.lengths.empty() || !given.real_keys.empty()) {
    found.push_back({"the padding mask, and so attends to the padding", [](MaskRules& rules) {
                       rules.lengths.clear();
                       rules.query_lengths.clear();
                       rules.real_keys.clear();
                     }});
  }
  if (given.pattern && !input.partial_rank)
    found.push_back({"the file's mask", [](MaskRules& rules) { rules.pattern = nullptr; }});
  if (input.c().edges.has_window()) {
    found.push_back({"the window", [](MaskRules& rules) {
                       rules.window = 0;
                       rules.window_left = rules.window_right = WindowSize::kNoBound;
                     }});
  }
  if (given.chunk > 0) found.push_back({"the chunks", [](MaskRules& rules) { rules.chunk = 0; }});
  if (given.block_causal > 0) {
    found.push_back({given.causal ? "the blocks of --block-causal, and is causal by tokens"
                                  : "the block-causal mask",
                     [](MaskRules& rules) { rules.block_causal = 0; }});
  }
  if (found.size() > 1) {
    found.push_back({"every mask but the causal one", [each = found](MaskRules& rules) {
                       for (const IgnorableRule& rule : each) rule.remove(rules);
                     }});
  }
  return found;
}

HypothesisGroups other_masks(const FailedTensor& failed) {
  OtherMasks masks(failed);
  masks.add_ignored_rules();
  masks.add_causal_edges();
  masks.add_document_edges();
  masks.add_misread_window();
  masks.add_misread_runs();
  if (failed.tensor == TensorId::out) masks.add_fitted_masks();
  masks.add_usual_sizes();
  return masks.finish();
}

}  // namespace ringbench
