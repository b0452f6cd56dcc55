#include "tool/advise/job/job_cost.hpp"

#include <algorithm>
#include <cmath>

#include "tool/advise/job/serving_memory.hpp"
#include "tool/advise/job/serving_time.hpp"
#include "tool/advise/job/training_memory.hpp"
#include "tool/advise/job/training_time.hpp"

namespace ringbench {

JobMemory job_memory(const AdviceRequest& request, const Candidate& candidate) {
  const job_model::GpuShare gpu(request, candidate);
  JobMemory fullest;
  for (const auto& rank : gpu.ranks) {
    const JobMemory memory = gpu.serves ? serving_memory(gpu, rank) : training_memory(gpu, rank);
    if (memory.total() > fullest.total()) fullest = memory;
  }
  return fullest;
}

// Nearly all of a server's memory is weights and cache, which are counted exactly.
double job_memory_error(const AdviceRequest& request, const Candidate& candidate) {
  // A server that splits the sequence has buffers that are not counted. In a published job with a
  // split of eight, they took 11 GiB.
  const bool is_well_known = is_served(request) && request.model.causal && candidate.ranks == 1;
  return is_well_known ? 0.05 : 0.15;
}

double host_memory_bytes(const AdviceRequest& request, const Candidate& candidate) {
  if (!request.options.offload_optimizer && !request.options.offload_activations) return 0;
  const job_model::GpuShare gpu(request, candidate);
  double bytes = 0;
  for (const auto& rank : gpu.ranks) bytes = std::max(bytes, host_bytes(gpu, rank));
  return bytes;
}

double cached_tokens(const AdviceRequest& request, const Candidate& candidate,
                     const JobMemory& memory) {
  if (!request.model.causal) return 0;
  const job_model::GpuShare gpu(request, candidate);
  return std::floor(cached_sequences(gpu, memory) * static_cast<double>(request.length));
}

JobTime job_time(const AdviceRequest& request, const Candidate& candidate) {
  const job_model::GpuShare gpu(request, candidate);
  if (!gpu.serves) return training_time(gpu);
  return request.phase == ModelPhase::decode ? decode_time(gpu) : prefill_time(gpu);
}

}  // namespace ringbench
