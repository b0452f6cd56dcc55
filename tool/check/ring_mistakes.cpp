// These hypotheses say that a ring showed its queries the wrong keys. Each replaces the mask by a
// count of how often a query took a key.
#include "tool/base/text.hpp"
#include "tool/check/hypothesis.hpp"

namespace ringbench {
namespace {

// A block is counted another number of times than once.
struct Miscount {
  int times = 0;
  std::string_view adjective;
  std::string_view outcome;
};
constexpr std::array kMiscounts = {
    Miscount{.times = 0, .adjective = "missing", .outcome = "left out"},
    Miscount{.times = 2, .adjective = "repeated", .outcome = "counted twice"}};

// Collects the hypotheses about one way of sharding. They outlive this object, so they capture what
// it refers to, and never `this`.
class RingMistakes {
 public:
  RingMistakes(const FailedTensor& failed, const Sharding& sharding, HypothesisGroups& groups)
      : failed_(failed),
        sharding_(sharding),
        mask_(failed.input.plan.visibility),
        groups_(groups) {}

  // For the worst query, a shard of keys, a step and a pair of ranks all name the same block, so
  // the three form a group.
  void add_miscounted_blocks() {
    const int ranks = sharding_.ranks();
    const int here = sharding_.queries.owner(failed_.worst_row().token);
    for (int there = 0; there < ranks; ++there) {
      const int step = (here - there + ranks) % ranks;
      const auto in_shard = [&s = sharding_, there](int64_t, int64_t key) {
        return s.keys.owner(key) == there;
      };
      const auto in_step = [&s = sharding_, step](int64_t query, int64_t key) {
        return s.step(query, key) == step;
      };
      const auto in_pair = [&s = sharding_, here, there](int64_t query, int64_t key) {
        return s.queries.owner(query) == here && s.keys.owner(key) == there;
      };
      const std::string shard_words = text("rank {}'s keys are", there);
      const std::string step_words =
          text("ring step {0}, in which rank r meets the keys of rank r-{0}, is", step);
      const std::string pair_words = text("on rank {}, rank {}'s keys are", here, there);
      for (const Miscount& miscount : kMiscounts) {
        groups_.push_back({miscounted(miscount, shard_words, in_shard),
                           miscounted(miscount, step_words, in_step),
                           miscounted(miscount, pair_words, in_pair)});
      }
    }
  }

  void add_wrong_positions() {
    add("attention in which each rank sees only its own keys",
        [&s = sharding_, &mask = mask_](int64_t b, int64_t query, int64_t key) {
          return s.step(query, key) == 0 && sees(mask, b, query, key);
        });
    add("a mask of local row numbers, not global positions, in every block",
        [&s = sharding_, &mask = mask_](int64_t b, int64_t query, int64_t key) {
          return sees(mask, b, s.queries.row(query), s.keys.row(key));
        });
    add("a mask of local row numbers in every block that is not skipped",
        [&s = sharding_, &mask = mask_](int64_t b, int64_t query, int64_t key) {
          return s.keys.owner(key) <= s.queries.owner(query) &&
                 sees(mask, b, s.queries.row(query), s.keys.row(key));
        });
    add("a ring that masks each block as if it had come from the other direction",
        [&s = sharding_, &mask = mask_](int64_t b, int64_t query, int64_t key) {
          const int mirrored_rank = 2 * s.queries.owner(query) - s.keys.owner(key);
          const auto taken_for = s.keys.same_row_on(mirrored_rank, key);
          return taken_for && sees(mask, b, query, *taken_for);
        });
  }

  void add_wrong_diagonals() {
    if (!is_causal(failed_.input.c().mask)) return;
    add_diagonal("one too many", shifted(mask_, {.last = 1}));
    add_diagonal("one too few", shifted(mask_, {.last = -1}));
  }

  // Every tensor was gathered without being put back in order, so only the mask can tell.
  void add_shard_order() {
    const std::string description =
        text("attention whose inputs and results are all still in {} order", sharding_.name);
    if (!failed_.input.file.tensors().is_sharded(TensorId::q)) {
      add(description, [&s = sharding_, &mask = mask_](int64_t b, int64_t query, int64_t key) {
        return sees(mask, b, s.queries.token_at(query), s.keys.token_at(key));
      });
      return;
    }
    // The ranks' files have been put in order as the case's own sharding says, which is the first.
    add(description, [&s = sharding_, &mask = mask_, &assumed = failed_.shardings.front()](
                         int64_t b, int64_t query, int64_t key) {
      return sees(mask, b, s.queries.token_at(assumed.queries.place_of(query)),
                  s.keys.token_at(assumed.keys.place_of(key)));
    });
  }

 private:
  using Times = std::function<int(int64_t batch, int64_t query, int64_t key)>;

  Hypothesis counting(const std::string& description, Times times) const {
    const CheckInput& input = failed_.input;
    return other_case(failed_, text("{} ({})", description, sharding_.label()), input.c(),
                      input.inputs,
                      [times = std::move(times)](const reference::Row& query, int64_t key) {
                        return times(query.batch, query.token, key);
                      });
  }

  template <class InBlock>
  Hypothesis miscounted(const Miscount& miscount, const std::string& block,
                        InBlock in_block) const {
    return counting(
        text("attention with a {} block: {} {}", miscount.adjective, block, miscount.outcome),
        [&mask = mask_, in_block, times = miscount.times](int64_t b, int64_t query, int64_t key) {
          if (!sees(mask, b, query, key)) return 0;
          return in_block(query, key) ? times : 1;
        });
  }

  void add_diagonal(std::string_view error, Visibility between_ranks) {
    add(text("a causal edge that is off by one for other ranks' keys: {}", error),
        [&s = sharding_, &mask = mask_, between_ranks = std::move(between_ranks)](
            int64_t b, int64_t query, int64_t key) {
          if (s.step(query, key) == 0) return sees(mask, b, query, key);
          return sees(between_ranks, b, query, key);
        });
  }

  void add(const std::string& description, Times times) {
    groups_.push_back({counting(description, std::move(times))});
  }

  const FailedTensor& failed_;
  const Sharding& sharding_;
  const Visibility& mask_;
  HypothesisGroups& groups_;
};

}  // namespace

HypothesisGroups ring_mistakes(const FailedTensor& failed) {
  HypothesisGroups groups;
  for (const Sharding& sharding : failed.shardings) {
    RingMistakes mistakes(failed, sharding, groups);
    mistakes.add_shard_order();
    if (!is_per_key(failed.tensor)) mistakes.add_miscounted_blocks();
    mistakes.add_wrong_positions();
    mistakes.add_wrong_diagonals();
  }
  return groups;
}

}  // namespace ringbench
