// These hypotheses say that the files hold correct attention, but under another mask than the flags
// and tensors describe.
#include <ranges>
#include <set>

#include "tool/base/text.hpp"
#include "tool/check/diagnosis/other_masks.hpp"
#include "tool/check/diagnosis/running_sums.hpp"
#include "tool/problem/names.hpp"

namespace ringbench {
namespace {

using reference::Document;
using reference::MaskRules;
using reference::Reach;

Mask with_causality_flipped(Mask mask) {
  switch (mask) {
    case Mask::none:
      return Mask::causal;
    case Mask::causal:
      return Mask::none;
    case Mask::padding:
      return Mask::padding_causal;
    case Mask::padding_causal:
      break;
  }
  return Mask::padding;
}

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
      : failed_(failed), rules_(failed.input().mask), c_(failed.c()) {}

  HypothesisGroups finish() { return std::move(groups_); }

  void add_ignored_rules() {
    const Mask other = with_causality_flipped(c_.mask);
    add(text("attention with {} mask (--mask {})", rules_.causal ? "no causal" : "a causal",
             name_of(other)),
        [](MaskRules& rules) { rules.causal = !rules.causal; });
    for (const IgnorableRule& rule : ignorable_rules(failed_.input())) {
      add(text("attention that ignores {}", rule.name), rule.remove);
      if (rules_.causal || !rules_.pattern) continue;
      add(text("causal attention that ignores {}", rule.name),
          [remove = rule.remove](MaskRules& rules) {
            remove(rules);
            rules.causal = true;
          });
    }
  }

  void add_causal_edges() {
    if (!rules_.causal) return;
    if (!rules_.documents.empty()) {
      add("a causal mask aligned top-left in each document, not bottom-right",
          [](MaskRules& rules) {
            for (std::vector<Document>& documents : rules.documents) {
              for (Document& d : documents)
                d.key_end = std::min(d.key_end, d.key_begin + d.query_end - d.query_begin);
            }
          });
    } else if (c_.seq_len != c_.query_len || !rules_.query_lengths.empty()) {
      add_edge("a causal mask aligned top-left, as PyTorch's is_causal is, not bottom-right",
               [](const Reach&, int64_t query) { return query + 1; });
    }
    for (const int64_t shift : {1, -1}) add_shift(shift);
    for (const DType dtype : {DType::bf16, DType::fp16}) add_rounded_positions(dtype);
  }

  void add_document_edges() {
    if (rules_.documents.empty()) return;
    const std::string words = "attention with the edges of documents off by one: ";
    add(words + "each begins one token late", [](MaskRules& rules) { move_borders(rules, 1); });
    add(words + "each begins one token early", [](MaskRules& rules) { move_borders(rules, -1); });
    add_reach(words + "each query also sees the last key of the document before", {},
              [](Reach& reach, int64_t) { reach.first -= 1; });
    add_reach(words + "no query sees the first key of its document", {},
              [](Reach& reach, int64_t) { reach.first += reach.first > 0 ? 1 : 0; });
    if (rules_.causal) return;
    add_reach(words + "each query also sees the first key of the next document", {},
              [](Reach& reach, int64_t) { reach.last += 1; });
    add_reach(words + "no query sees the last key of its document", {},
              [](Reach& reach, int64_t) { reach.last -= 1; });
  }

  void add_usual_sizes() {
    if (rules_.window > 0) {
      for (const int64_t by : {1, -1}) add_window(rules_.window + by, "that is off by one ");
    }
    // Under a causal mask, a window first shows at the position that is its width.
    const RowId& first = failed_.sampled_rows()[std::ranges::min(failed_.wrong_rows)];
    if (is_per_query(failed_.tensor))
      add_window(failed_.mask().reach(first.batch, first.token).position, "");
    for (int64_t power = 2; power < c_.seq_len; power *= 2) {
      for (const int64_t window : {power, power + 1}) add_window(window, "");
      add_block_causal(power);
      add_chunks(power);
    }
  }

  // Finds the keys that a wrong row saw, and adds the masks that would give it just those.
  void add_masks_of_row(size_t index) {
    const RowId& row = failed_.sampled_rows()[index];
    const Reach given = failed_.mask().reach(row.batch, row.token);
    const reference::Mask all_keys =
        mask_of_pairs(failed_, [this](const reference::Row& query, int64_t key) {
          return rules_.is_real_key(query.batch, key) ? 0 : reference::kHidden;
        });
    const TokenInterval seen =
        RunningSums(failed_, index, all_keys, std::identity()).seen({given.first, given.last});
    if (seen.first != given.first) {
      add_window(given.position - seen.first + 1, "");
      for (const int64_t size : divisors(seen.first, given.position - seen.first + 1))
        add_chunks(size);
    }
    if (seen.last == given.last) return;
    if (rules_.causal) add_shift(seen.last - given.last);
    if (!rules_.causal) add_window(seen.last - given.position, "");
    for (const int64_t size : divisors(seen.last - given.first, seen.last - given.position))
      add_block_causal(size);
    add_edge(text("attention that is causal but for a prefix of {}, which all see one another",
                  counted(seen.last, "token")),
             [prefix = seen.last](const Reach& reach, int64_t) {
               return std::max(reach.position + 1, prefix);
             });
  }

 private:
  using ChangeRules = std::function<void(MaskRules&)>;
  using ChangeReach = std::function<void(Reach&, int64_t query)>;

  // The first few divisors of `n` from `least` on.
  static std::vector<int64_t> divisors(int64_t n, int64_t least) {
    constexpr size_t kMost = 12;
    std::vector<int64_t> found;
    for (int64_t d = std::max<int64_t>(least, 2); d <= n && found.size() < kMost; ++d) {
      if (n % d == 0) found.push_back(d);
    }
    return found;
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
            change_reach(reach, query);
            return Reach{std::max<int64_t>(reach.first, 0), std::min(reach.last, keys),
                         reach.position};
          };
          return mask;
        })});
  }

  // Replaces the causal edge. `end_of` is given the reach that the query would have without one.
  void add_edge(const std::string& description,
                const std::function<int64_t(const Reach&, int64_t query)>& end_of) {
    add_reach(
        description, [](MaskRules& rules) { rules.causal = false; },
        [end_of](Reach& reach, int64_t query) {
          reach.last = std::min(reach.last, end_of(reach, query));
        });
  }

  void add_shift(int64_t shift) {
    std::string words =
        text("a causal edge that is {} too {}", std::abs(shift), shift > 0 ? "late" : "early");
    if (shift == 1) words = "a causal edge that is off by one: each query also sees the next key";
    if (shift == -1)
      words = "a causal edge that is off by one, without the diagonal: no query sees its own key";
    add_edge(words, [shift](const Reach& reach, int64_t) { return reach.position + 1 + shift; });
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
             [rounded](const Reach& reach, int64_t) {
               const auto keys = std::views::iota(reach.first, reach.last);
               const auto is_seen = [&](int64_t key) {
                 return rounded(key) <= rounded(reach.position);
               };
               return reach.first + (std::ranges::partition_point(keys, is_seen) - keys.begin());
             });
  }

  void add_window(int64_t window, std::string_view remark) {
    if (window < 1 || window >= c_.seq_len || window == rules_.window ||
        !windows_.insert(window).second)
      return;
    add(text("attention with a window {}(--window {})", remark, window),
        [window](MaskRules& rules) { rules.window = window; });
  }

  // If the runs could be the shards of a ring, one that exchanges no blocks gives the same chunks.
  std::string ring_with_chunks_of(int64_t size) const {
    const int64_t ranks = c_.seq_len / size;
    if (!rules_.documents.empty() || ranks * size != c_.seq_len || ranks > kMostShards) return "";
    const auto& sharding = failed_.input().sharding;
    if (sharding && (sharding->name != "ring" || sharding->ranks() != ranks)) return "";
    return text(", which is the same as when each rank sees only its own keys ({} ranks, ring)",
                ranks);
  }

  // Two bugs of a ring give a block-causal mask, but only for runs that suit its ranks.
  std::string ring_with_blocks_of(int64_t size) const {
    const auto& sharding = failed_.input().sharding;
    if (!sharding) return "";
    const int ranks = sharding->ranks();
    if (size == ranks)
      return text(", which is the same as a mask of local row numbers ({} ranks, striped)", ranks);
    if (size * ranks == c_.seq_len)
      return text(", which is the same as when a rank's own block has no mask ({} ranks, ring)",
                  ranks);
    return "";
  }

  // These two count their runs from the start of the document.
  void add_block_causal(int64_t size) {
    if (rules_.window > 0) return;
    add_edge(text("block-causal attention: a query sees every key up to the end of its run of {}{}",
                  size, ring_with_blocks_of(size)),
             [size](const Reach& reach, int64_t) {
               return reach.first + ((reach.position - reach.first) / size + 1) * size;
             });
  }

  void add_chunks(int64_t size) {
    add_reach(
        text("attention in chunks: a query sees only keys of its own run of {}{}", size,
             ring_with_chunks_of(size)),
        [](MaskRules& rules) { rules.window = 0; },
        [size](Reach& reach, int64_t) {
          reach.first += std::max<int64_t>(reach.position - reach.first, 0) / size * size;
          reach.last = std::min(reach.last, reach.first + size);
        });
  }

  const FailedTensor& failed_;
  const MaskRules& rules_;
  const Case& c_;
  std::set<std::string> tried_;
  std::set<int64_t> windows_;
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
  if (given.window > 0) found.push_back({"the window", [](MaskRules& rules) { rules.window = 0; }});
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
  masks.add_usual_sizes();
  if (failed.tensor == TensorId::out) {
    masks.add_masks_of_row(failed.wrong_rows.front());
    masks.add_masks_of_row(std::ranges::min(failed.wrong_rows));
  }
  return masks.finish();
}

}  // namespace ringbench
