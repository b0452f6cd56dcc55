#include "tool/advise/advice_request.hpp"

#include <algorithm>
#include <numeric>

#include "tool/advise/frameworks/frameworks.hpp"

namespace ringbench {

bool is_served(const AdviceRequest& request) {
  if (request.framework != nullptr) return request.framework->serves;
  return request.phase != ModelPhase::train;
}

bool splits_within_tensor_group(const AdviceRequest& request) {
  return request.phase == ModelPhase::decode && request.framework != nullptr &&
         request.framework->dcp_style != nullptr;
}

int64_t gpus_per_replica(const AdviceRequest& request, const Candidate& candidate) {
  const int64_t gpus = candidate.tensor_parallel * candidate.pipeline_parallel;
  if (splits_within_tensor_group(request)) return gpus;
  return gpus * candidate.ranks;
}

int64_t gpus_per_stage(const AdviceRequest& request, const Candidate& candidate) {
  return gpus_per_replica(request, candidate) / candidate.pipeline_parallel;
}

int64_t new_tokens(const AdviceRequest& request) {
  const std::vector<int64_t>& queries = request.options.query_documents;
  if (queries.empty()) return request.length;
  return std::reduce(queries.begin(), queries.end());
}

bool exceeds_context(const AdviceRequest& request) {
  return request.model.context_length > 0 && request.length > request.model.context_length;
}

// Tensor-parallel GPUs are neighbours, so they take their share of each node first.
int ranks_per_node(const AdviceRequest& request, const Candidate& candidate) {
  int64_t ranks = request.gpus_per_node;
  if (!splits_within_tensor_group(request)) ranks /= candidate.tensor_parallel;
  return static_cast<int>(std::clamp<int64_t>(ranks, 1, kMaxRanks));
}

}  // namespace ringbench
