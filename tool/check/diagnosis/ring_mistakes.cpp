// These hypotheses say that a ring showed its queries the wrong keys, because it masked its blocks
// by the wrong positions or lost a part of the mask between ranks.
#include "tool/base/text.hpp"
#include "tool/check/diagnosis/hypothesis.hpp"
#include "tool/check/diagnosis/other_masks.hpp"
#include "tool/check/number_words.hpp"

namespace ringbench {
namespace {

using reference::kHidden;
using reference::Row;

// Gives the position that the mask takes a token to have.
using Renumber = std::function<int64_t(Side, int64_t token)>;

Row at_token(Row query, int64_t token) {
  query.token = token;
  return query;
}

// Collects the hypotheses about one way of sharding. They outlive this object, so they capture what
// it refers to, and never `this`.
class RingMistakes {
 public:
  RingMistakes(const FailedTensor& failed, const Sharding& sharding, HypothesisGroups& groups)
      : failed_(failed), sharding_(sharding), mask_(failed.mask()), groups_(groups) {}

  void add_wrong_positions() {
    std::string own_keys = "attention in which each rank sees only its own keys";
    if (is_per_key(failed_.tensor) && failed_.passes == Passes::backward)
      own_keys = "the gradient from each rank's own queries alone: the others' never return";
    add_counts(own_keys, [&s = sharding_](const Row& query, int64_t key) {
      return s.step(query.token, key) == 0;
    });
    const auto by_local_rows = [&s = sharding_, &mask = mask_, &c = failed_.c()](const Row& query,
                                                                                 int64_t key) {
      const int64_t row = s.queries.row(query.token);
      if (row >= c.query_len) return kHidden;
      return mask.bias(at_token(query, row), s.keys.row(key));
    };
    add_pairs("a mask of local row numbers, not global positions, in every block", by_local_rows);
    add_pairs("a mask of local row numbers in every block that is not skipped",
              [&s = sharding_, by_local_rows](const Row& query, int64_t key) {
                return s.keys.owner(key) <= s.queries.owner(query.token) ? by_local_rows(query, key)
                                                                         : kHidden;
              });
    add_pairs("a ring that masks each block as if it had come from the other direction",
              [&s = sharding_, &mask = mask_](const Row& query, int64_t key) {
                const int mirrored_rank = 2 * s.queries.owner(query.token) - s.keys.owner(key);
                const auto taken_for = s.keys.same_row_on(mirrored_rank, key);
                return taken_for ? mask.bias(query, *taken_for) : kHidden;
              });
  }

  // A kernel that is given one shard of queries and all the keys, end to end, has to guess where
  // those queries lie. PyTorch takes them for the first positions, and FlashAttention for the last.
  void add_misplaced_queries() {
    for (const bool are_last : {false, true}) {
      add_pairs(text("a mask that takes each rank's queries to be the {} of the sequence",
                     are_last ? "end" : "start"),
                [&s = sharding_, &mask = mask_, are_last](const Row& query, int64_t key) {
                  const int64_t rows =
                      std::ssize(s.queries.tokens_of(s.queries.owner(query.token)));
                  int64_t row = s.queries.row(query.token);
                  if (are_last) row += s.queries.length() - rows;
                  if (row < 0 || row >= s.queries.length()) return kHidden;
                  return mask.bias(at_token(query, row), s.keys.place_of(key));
                });
    }
  }

  void add_wrong_diagonals() {
    if (!failed_.c().has_causal_edge()) return;
    for (const int64_t shift : {1, -1}) {
      add_pairs(text("a causal edge that is off by one for other ranks' keys: one too {}",
                     shift > 0 ? "many" : "few"),
                [&s = sharding_, &mask = mask_, shift](const Row& query, int64_t key) {
                  const bool is_remote = s.step(query.token, key) != 0;
                  const int64_t edge = mask.reach(query.batch, query.token).last;
                  if (is_remote && shift > 0 && key == edge) return 0.0;
                  if (is_remote && shift < 0 && key == edge - 1) return kHidden;
                  return mask.bias(query, key);
                });
    }
  }

  void add_lost_ends() {
    for (const bool last : {true, false}) {
      for (const bool remote_only : {true, false}) {
        add_counts(text("attention in which each {}block's {} key is lost",
                        remote_only ? "remote " : "", last ? "last" : "first"),
                   [&s = sharding_, last, remote_only](const Row& query, int64_t key) {
                     const std::vector<int32_t>& block = s.keys.tokens_of(s.keys.owner(key));
                     if (block.empty() || key != (last ? block.back() : block.front())) return true;
                     return remote_only && s.step(query.token, key) == 0;
                   });
      }
    }
  }

  // A rule is lost for other ranks' keys, or on the ranks that have wrong rows, or both.
  void add_lost_rules() {
    std::set<int64_t> ranks;
    if (is_per_query(failed_.tensor)) {
      for (const RowId& row : failed_.result.tensors.at(failed_.tensor).wrong)
        ranks.insert(sharding_.queries.owner(row.token));
    }
    std::vector<IgnorableRule> rules = ignorable_rules(failed_.input());
    if (failed_.c().has_causal_edge())
      rules.push_back({"the causal mask", [](reference::MaskRules& mask) { mask.causal = false; }});
    const auto is_remote = [&s = sharding_](int64_t query, int64_t key) {
      return s.step(query, key) != 0;
    };
    const auto is_on_ranks = [&s = sharding_, ranks](int64_t query, int64_t) {
      return ranks.contains(s.queries.owner(query));
    };
    for (const IgnorableRule& rule : rules) {
      add_lost_rule(rule, "for other ranks' keys", is_remote);
      if (ranks.empty() || std::ssize(ranks) == sharding_.ranks()) continue;
      const std::string on_ranks = "on " + numbers_text("rank", ranks);
      add_lost_rule(rule, on_ranks, is_on_ranks);
      add_lost_rule(rule, on_ranks + ", for other ranks' keys", [=](int64_t query, int64_t key) {
        return is_remote(query, key) && is_on_ranks(query, key);
      });
    }
  }

  // A token that is on several ranks comes round once from each.
  void add_repeated_tokens() {
    std::map<int64_t, int> copies;
    for (int rank = 0; rank < sharding_.ranks(); ++rank) {
      for (const int32_t token : sharding_.keys.tokens_of(rank)) {
        if (token >= 0 && sharding_.keys.owner(token) != rank)
          ++copies.try_emplace(token, 1).first->second;
      }
    }
    if (copies.empty()) return;
    std::set<int64_t> tokens;
    int most = 0;
    for (const auto& [token, count] : copies) {
      tokens.insert(token);
      most = std::max(most, count);
    }
    add_counts(
        text("attention in which {} count {}, once for each rank that holds them",
             numbers_text("key", tokens), most == 2 ? "twice" : "several times"),
        [copies](const Row&, int64_t key) { return copies.contains(key) ? copies.at(key) : 1; });
  }

  // Every tensor was gathered without being put back in order, so only the mask can tell.
  void add_shard_order() {
    const auto owners = [](const Sharding& s, Side side) -> const TokenOwners& {
      return side == Side::keys ? s.keys : s.queries;
    };
    const std::string& name = sharding_.name;
    const auto& assumed = failed_.input().sharding;
    if (!failed_.input().files_are_shards) {
      add_renumbered(text("the inputs and results are all still in {} order", name),
                     [&s = sharding_, owners](Side side, int64_t token) {
                       return owners(s, side).token_at(token);
                     });
    } else if (assumed && assumed->name != name) {
      add_renumbered(text("it takes the {} shards to be still in {} order", assumed->name, name),
                     [&s = sharding_, &assumed, owners](Side side, int64_t token) {
                       return owners(s, side).token_at(owners(*assumed, side).place_of(token));
                     });
    }
    if (name == "ring") return;
    add_renumbered(text("it takes {} shards, laid end to end, for the sequence", name),
                   [&s = sharding_, owners](Side side, int64_t token) {
                     return owners(s, side).place_of(token);
                   });
  }

 private:
  void add_lost_rule(const IgnorableRule& rule, std::string_view where,
                     const std::function<bool(int64_t query, int64_t key)>& is_lost) {
    add(text("attention that ignores {} {}", rule.name, where),
        [&failed = failed_, remove = rule.remove, is_lost] {
          reference::MaskRules rules = failed.input().mask;
          remove(rules);
          return mask_of_pairs(
              failed, [is_lost, &whole = failed.mask(),
                       rest = reference::mask_of(std::move(rules))](const Row& query, int64_t key) {
                return (is_lost(query.token, key) ? rest : whole).bias(query, key);
              });
        });
  }

  // The wrong order may concern one side alone, or leave the causal edge right.
  void add_renumbered(const std::string& cause, const Renumber& renumber) {
    const auto words = [&](std::string_view what) {
      return text("a mask in another order than the tokens{}: {}", what, cause);
    };
    const auto bias_under = [renumber](const reference::Mask& mask, const Row& query, int64_t key) {
      return mask.bias(at_token(query, renumber(Side::queries, query.token)),
                       renumber(Side::keys, key));
    };
    add_pairs(words(""), std::bind_front(bias_under, std::cref(mask_)));
    add_pairs(words(", for the keys alone"),
              [&mask = mask_, renumber](const Row& query, int64_t key) {
                return mask.bias(query, renumber(Side::keys, key));
              });
    add_pairs(words(", for the queries alone"),
              [&mask = mask_, renumber](const Row& query, int64_t key) {
                return mask.bias(at_token(query, renumber(Side::queries, query.token)), key);
              });
    if (!failed_.c().has_causal_edge() || ignorable_rules(failed_.input()).empty()) return;
    add(words(", but for its causal edge"), [&failed = failed_, bias_under] {
      reference::MaskRules rules = failed.input().mask;
      rules.causal = false;
      return mask_of_pairs(failed,
                           [&failed, bias_under, rest = reference::mask_of(std::move(rules))](
                               const Row& query, int64_t key) {
                             if (key > failed.mask().reach(query.batch, query.token).position)
                               return kHidden;
                             return bias_under(rest, query, key);
                           });
    });
  }

  void add(const std::string& description, std::function<reference::Mask()> make_mask) {
    groups_.push_back({other_mask(failed_, text("{} ({})", description, sharding_.label()),
                                  std::move(make_mask))});
  }

  void add_pairs(const std::string& description, const PairBias& bias) {
    add(description, [&failed = failed_, bias] { return mask_of_pairs(failed, bias); });
  }

  void add_counts(const std::string& description, const PairCount& count) {
    add(description, [&failed = failed_, count] { return mask_of_counts(failed, count); });
  }

  const FailedTensor& failed_;
  const Sharding& sharding_;
  const reference::Mask& mask_;
  HypothesisGroups& groups_;
};

}  // namespace

HypothesisGroups ring_mistakes(const FailedTensor& failed) {
  if (failed.input().splits_heads()) return {};
  HypothesisGroups groups;
  for (const Sharding& order : failed.orders) RingMistakes(failed, order, groups).add_shard_order();
  for (const Sharding& sharding : failed.shardings) {
    RingMistakes mistakes(failed, sharding, groups);
    mistakes.add_repeated_tokens();
    mistakes.add_wrong_positions();
    mistakes.add_misplaced_queries();
    mistakes.add_wrong_diagonals();
    mistakes.add_lost_ends();
    mistakes.add_lost_rules();
  }
  return groups;
}

}  // namespace ringbench
