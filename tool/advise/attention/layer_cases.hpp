// This turns a model's groups of layers into the cases that the cost model plans.
#pragma once

#include <functional>

#include "tool/advise/advice_request.hpp"
#include "tool/advise/attention/work_scale.hpp"

namespace ringbench {

struct LayerCase {
  LayerGroup group;
  // This is one of the layers as dense attention, with the heads that tensor parallelism leaves a
  // GPU. In decode its keys are those that the cache holds.
  Case c;
  // A sweep of `c` measures what was costed. It does not if the layer is sparse or compressed, or
  // trains with keys that are also its values.
  bool sweep_measures_it = false;
};

LayerCase layer_case(const AdviceRequest& request, const Candidate& candidate,
                     const LayerGroup& group);

// Returns one for each group, with those that have no window or chunk first.
std::vector<LayerCase> layer_cases(const AdviceRequest& request, const Candidate& candidate);

// A layer takes the time and the memory of its parts together. A part's case has no documents,
// since a plan would take time for each of them: attended_pairs.hpp accounts for those.
struct LayerPart {
  Case c;
  WorkScale scale;  // Its `pairs` is 1 until the two below and the documents are accounted for.
  int64_t tokens_per_key = 1;
  int64_t selected_keys = 0;  // A query attends to at most this many. It is 0 for all that it sees.

  bool operator==(const LayerPart&) const = default;
};

// Several groups may have a part in common, such as their window. This costs each part once.
template <class Cost>
class PartCosts {
 public:
  explicit PartCosts(std::function<Cost(LayerPart)> cost_of) : cost_of_(std::move(cost_of)) {}

  Cost of(const LayerPart& part) {
    for (const auto& [known, cost] : costs_) {
      if (known == part) return cost;
    }
    return costs_.emplace_back(part, cost_of_(part)).second;
  }

 private:
  std::function<Cost(LayerPart)> cost_of_;
  std::vector<std::pair<LayerPart, Cost>> costs_;
};

// The first part is the attention itself. Its compressed entries and its indexer may follow.
std::vector<LayerPart> layer_parts(const AdviceRequest& request, const Candidate& candidate,
                                   const LayerGroup& group);

// Returns how many keys and compressed entries the group caches for so many tokens.
int64_t cached_entries(const LayerGroup& group, int64_t tokens);

}  // namespace ringbench
