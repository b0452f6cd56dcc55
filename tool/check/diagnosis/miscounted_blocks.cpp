// These hypotheses say that a ring left out whole blocks, or counted them twice. The block that
// best explains the worst rows is found first, and the patterns that hold it are then tried.
#include "tool/base/text.hpp"
#include "tool/check/diagnosis/block_weights.hpp"
#include "tool/check/number_words.hpp"

namespace ringbench {
namespace {

constexpr std::array kMiscounts = {0.0, 2.0};

// How often the queries of one rank count the keys of another.
using BlockCount = std::function<int(int query_rank, int key_rank)>;

Hypothesis counting_blocks(const FailedTensor& failed, const Sharding& sharding,
                           std::string description, const BlockCount& count) {
  const auto of_pair = [&sharding, count](const reference::Row& query, int64_t key) {
    return count(sharding.queries.owner(query.token), sharding.keys.owner(key));
  };
  return other_mask(failed, std::move(description),
                    [&failed, of_pair] { return mask_of_counts(failed, of_pair); });
}

// Collects the patterns of blocks that hold one given block.
class BlockPatterns {
 public:
  BlockPatterns(const FailedTensor& failed, const Sharding& sharding, int query_rank, int key_rank,
                int times)
      : failed_(failed),
        sharding_(sharding),
        here_(query_rank),
        there_(key_rank),
        step_((query_rank - key_rank + sharding.ranks()) % sharding.ranks()),
        times_(times) {}

  HypothesisGroup finish() {
    if (is_per_key(failed_.tensor) && failed_.passes == Passes::backward) {
      add_lost_sums();
    } else {
      add_lost_blocks();
    }
    return std::move(group_);
  }

 private:
  using InPattern = std::function<bool(int query_rank, int key_rank)>;

  InPattern in_step() const {
    return [ranks = sharding_.ranks(), step = step_](int a, int b) {
      return (a - b + ranks) % ranks == step;
    };
  }
  InPattern in_pair() const {
    return [here = here_, there = there_](int a, int b) { return a == here && b == there; };
  }
  InPattern in_remote_keys() const {
    return [there = there_](int a, int b) { return b == there && a != b; };
  }
  InPattern in_remote_queries() const {
    return [here = here_](int a, int b) { return a == here && a != b; };
  }

  void add_lost_blocks() {
    const auto add_blocks = [&](const std::string& which, const InPattern& pattern) {
      add(text("attention with a {} block: {} {}", times_ == 0 ? "missing" : "repeated", which,
               times_ == 0 ? "left out" : "counted twice"),
          pattern);
    };
    add_blocks(text("rank {}'s keys are", there_),
               [there = there_](int, int b) { return b == there; });
    if (sharding_.splits_heads()) return;  // Every rank has all the queries.
    add_blocks(text("ring step {0}, in which rank r meets the keys of rank r-{0}, is", step_),
               in_step());
    add_blocks(text("on rank {}, rank {}'s keys are", here_, there_), in_pair());
    if (step_ == 0) return;
    add_blocks(text("on every other rank, rank {}'s keys are", there_), in_remote_keys());
    add_blocks(text("on rank {}, all other ranks' keys are", here_), in_remote_queries());
  }

  void add_lost_sums() {
    const auto add_sums = [&](const std::string& which, const InPattern& pattern) {
      add(text("the gradient {} the part that {}", times_ == 0 ? "without" : "with twice", which),
          pattern);
    };
    std::string hop;
    if (times_ == 0 && step_ > 0) hop = ": a hop is lost";
    if (times_ == 0 && step_ == sharding_.ranks() - 1) hop = ": the last hop is missed";
    add_sums(text("rank {} adds to rank {}'s keys{}", here_, there_, hop), in_pair());
    add_sums(text("rank r+{} adds to rank r's keys{}", step_, hop), in_step());
    add_sums(text("rank {} adds to any keys", here_),
             [here = here_](int a, int) { return a == here; });
    if (step_ == 0) return;
    add_sums(text("rank {} adds to other ranks' keys", here_), in_remote_queries());
    add_sums(text("other ranks add to rank {}'s keys", there_), in_remote_keys());
  }

  void add(const std::string& words, const InPattern& pattern) {
    if (tokens_.empty()) {
      if (!sharding_.splits_heads()) {
        tokens_ = text("the queries of {} on rank {}, and ", tokens_text(sharding_.queries, here_),
                       here_);
      }
      tokens_ += text("the keys of {} on rank {}", tokens_text(sharding_.keys, there_), there_);
    }
    group_.push_back(counting_blocks(
        failed_, sharding_,
        text("{} ({}; the worst block has {})", words, sharding_.label(), tokens_),
        [pattern, times = times_](int a, int b) { return pattern(a, b) ? times : 1; }));
  }

  const FailedTensor& failed_;
  const Sharding& sharding_;
  int here_, there_, step_, times_;
  std::string tokens_;
  HypothesisGroup group_;
};

// The blocks follow no pattern, so they are listed.
std::optional<Hypothesis> listed_blocks(const FailedTensor& failed, const Sharding& sharding,
                                        const Split& split) {
  constexpr size_t kMostBlocks = 8;
  const BlockWeights fitted = fit_block_weights(failed, split, std::array{0.0, 1.0, 2.0});
  std::map<std::pair<int, int>, int> counts;
  for (const auto& [shard, weights] : fitted.by_shard) {
    for (int other = 0; other < split.shards; ++other) {
      if (weights[other] == 1) continue;
      const auto block =
          is_per_key(failed.tensor) ? std::pair(other, shard) : std::pair(shard, other);
      counts[block] = static_cast<int>(weights[other]);
    }
  }
  if (counts.empty()) return {};
  std::vector<std::string> words;
  for (const auto& [block, times] : counts) {
    if (words.size() == kMostBlocks) break;
    const std::string where = sharding.splits_heads() ? "" : text("on rank {}, ", block.first);
    words.push_back(text("{}rank {}'s keys are {}", where, block.second,
                         times == 0 ? "left out" : "counted twice"));
  }
  if (counts.size() > kMostBlocks)
    words.push_back(text("and {} more", counts.size() - kMostBlocks));
  return counting_blocks(failed, sharding,
                         text("attention with missing or repeated blocks: {} ({})",
                              join(words, "; "), sharding.label()),
                         [counts](int a, int b) {
                           const auto found = counts.find({a, b});
                           return found == counts.end() ? 1 : found->second;
                         });
}

// The wrong rows that are most likely to be on the worst row's rank, whatever the sharding is.
std::vector<size_t> worst_rows_and_neighbours(const FailedTensor& failed) {
  constexpr size_t kRows = 12;
  std::vector<size_t> indices = failed.wrong_rows;
  std::ranges::stable_sort(indices, {}, [&](size_t i) {
    return std::abs(failed.sampled_rows()[i].token - failed.worst_row().token);
  });
  indices.resize(std::min(indices.size(), kRows));
  std::ranges::sort(indices);
  return indices;
}

}  // namespace

HypothesisGroups miscounted_blocks(const FailedTensor& failed) {
  Splits splits;
  for (const Sharding& sharding : failed.shardings)
    splits.push_back(split_of(failed.c(), sharding));
  const std::vector<size_t> indices = worst_rows_and_neighbours(failed);
  const Expected exact = rows_with_their_parts(failed, indices, splits);

  HypothesisGroups groups;
  for (size_t s = 0; s < splits.size(); ++s) {
    const Sharding& sharding = failed.shardings[s];
    if (sharding.ranks() > kMostShards) continue;
    const TokenOwners& owners = sharding.of(failed.tensor);
    const int own = owners.owner(failed.worst_row().token);
    ShardRows rows(failed, indices, exact, s);
    rows.keep_only([&](const RowId& row) { return owners.owner(row.token) == own; });
    std::vector<double> weights(sharding.ranks(), 1);
    const std::optional<int> other = rows.improve(weights, kMiscounts);
    if (!other) continue;
    const bool per_key = is_per_key(failed.tensor);
    const auto times = static_cast<int>(weights[*other]);
    // The patterns differ in other blocks of the worst row's rank, so each is a group of its own.
    for (Hypothesis& pattern :
         BlockPatterns(failed, sharding, per_key ? *other : own, per_key ? own : *other, times)
             .finish()) {
      groups.push_back({std::move(pattern)});
    }
  }
  if (failed.input().sharding && failed.input().sharding->ranks() <= kMostShards) {
    if (auto listed = listed_blocks(failed, failed.shardings.front(), splits.front()))
      groups.push_back({std::move(*listed)});
  }
  return groups;
}

}  // namespace ringbench
