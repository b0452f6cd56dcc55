#include "tool/base/text.hpp"
#include "tool/check/hypothesis.hpp"

namespace ringbench {
namespace {

// Collects the theories about one way of sharding.
class RingMistakes {
 public:
  RingMistakes(const FailedTensor& suspect, const Sharding& sharding, std::vector<Family>& theories)
      : suspect_(suspect),
        s_(sharding),
        mask_(suspect.input.plan.visibility),
        theories_(theories) {}

  // For the suspect's query, a key shard, a step and a pair of ranks all name the same block.
  void add_blocks() {
    const int here = s_.queries.owner(suspect_.worst().token);
    for (int there = 0; there < s_.ranks(); ++there) {
      const int step = (here - there + s_.ranks()) % s_.ranks();
      for (const int times : {0, 2}) {
        const auto block = [&](const std::string& which, auto is_in) {
          return counting(
              text("attention with a {} block: {} {}", times == 0 ? "missing" : "repeated", which,
                   times == 0 ? "left out" : "counted twice"),
              [&s = s_, &mask = mask_, is_in, times](int64_t b, int64_t query, int64_t key) {
                return !sees(mask, b, query, key) ? 0 : is_in(s, query, key) ? times : 1;
              });
        };
        theories_.push_back(
            {block(text("rank {}'s keys are", there),
                   [=](const Sharding& s, int64_t, int64_t key) {
                     return s.keys.owner(key) == there;
                   }),
             block(text("ring step {0}, in which rank r meets the keys of rank r-{0}, is", step),
                   [=](const Sharding& s, int64_t query, int64_t key) {
                     return s.step(query, key) == step;
                   }),
             block(text("on rank {}, rank {}'s keys are", here, there),
                   [=](const Sharding& s, int64_t query, int64_t key) {
                     return s.queries.owner(query) == here && s.keys.owner(key) == there;
                   })});
      }
    }
  }

  void add_positions() {
    add("attention in which each rank sees only its own keys",
        [&s = s_, &mask = mask_](int64_t b, int64_t query, int64_t key) {
          return s.step(query, key) == 0 && sees(mask, b, query, key);
        });
    add("a mask of local row numbers, not global positions, in every block",
        [&s = s_, &mask = mask_](int64_t b, int64_t query, int64_t key) {
          return sees(mask, b, s.queries.row(query), s.keys.row(key));
        });
    add("a mask of local row numbers in every block that is not skipped",
        [&s = s_, &mask = mask_](int64_t b, int64_t query, int64_t key) {
          return s.keys.owner(key) <= s.queries.owner(query) &&
                 sees(mask, b, s.queries.row(query), s.keys.row(key));
        });
    add("a ring that masks each block as if it had come from the other direction",
        [&s = s_, &mask = mask_](int64_t b, int64_t query, int64_t key) {
          const auto taken_for = s.keys.twin(key, 2 * s.queries.owner(query) - s.keys.owner(key));
          return taken_for && sees(mask, b, query, *taken_for);
        });
  }

  void add_diagonals() {
    if (!is_causal(suspect_.input.c().mask)) return;
    for (const int by : {1, -1}) {
      add(text("a causal edge that is off by one for other ranks' keys: one {}",
               by > 0 ? "too many" : "too few"),
          [&s = s_, &mask = mask_, off = shifted(mask_, by)](int64_t b, int64_t query,
                                                             int64_t key) {
            return sees(s.step(query, key) == 0 ? mask : off, b, query, key);
          });
    }
  }

  // Every tensor was gathered without being put back in order, so only the mask can tell.
  void add_order() {
    const Sharding* assumed = suspect_.input.file.tensors().pieces(TensorId::q).size() > 1
                                  ? &suspect_.shardings.front()
                                  : nullptr;
    add(text("attention whose inputs and results are all still in {} order", s_.name),
        [&s = s_, &mask = mask_, assumed](int64_t b, int64_t query, int64_t key) {
          return sees(mask, b,
                      s.queries.token_at(assumed ? assumed->queries.place_of(query) : query),
                      s.keys.token_at(assumed ? assumed->keys.place_of(key) : key));
        });
  }

 private:
  using Times = std::function<int(int64_t batch, int64_t query, int64_t key)>;

  Hypothesis counting(const std::string& words, Times times) const {
    const CheckInput& input = suspect_.input;
    return variation(suspect_, text("{} ({})", words, s_.label()), input.c(), input.inputs,
                     [times = std::move(times)](const reference::Row& query, int64_t key) {
                       return times(query.batch, query.token, key);
                     });
  }

  void add(const std::string& words, Times times) {
    theories_.push_back({counting(words, std::move(times))});
  }

  const FailedTensor& suspect_;
  const Sharding& s_;
  const Visibility& mask_;
  std::vector<Family>& theories_;
};

}  // namespace

std::vector<Family> ring_mistakes(const FailedTensor& suspect) {
  std::vector<Family> theories;
  for (const Sharding& sharding : suspect.shardings) {
    RingMistakes mistakes(suspect, sharding, theories);
    mistakes.add_order();
    if (!is_per_key(suspect.tensor)) mistakes.add_blocks();
    mistakes.add_positions();
    mistakes.add_diagonals();
  }
  return theories;
}

}  // namespace ringbench
