// This finds the memory and the time of a whole job, of which attention is one part
// (docs/job-model.md). Each function needs a model whose size is known, and a candidate with all
// its parallel sizes and with attention's `memory`, as if one GPU held all the layers. They are
// called for every candidate of a search, so they are plain arithmetic.
#pragma once

#include "tool/advise/advice_request.hpp"

namespace ringbench {

// In serving, the KV cache is that of the batch at this length, and not all that would fit.
JobMemory job_memory(const AdviceRequest& request, const Candidate& candidate);

// Returns the share by which the job may need more memory than job_memory says.
double job_memory_error(const AdviceRequest& request, const Candidate& candidate);

// A node of eight GPUs seldom has more than 2 TiB.
constexpr double kUsualHostBytesPerGpu = 256.0 * (1 << 30);

// Returns what offloading keeps in the host's memory for the fullest GPU.
double host_memory_bytes(const AdviceRequest& request, const Candidate& candidate);

// Returns how many tokens one replica can cache in what the other items leave of the limit.
double cached_tokens(const AdviceRequest& request, const Candidate& candidate,
                     const JobMemory& memory);

struct JobTime {
  // This is for a training step of all its micro-batches, a batch's prefill or one decoded token.
  double step_seconds = 0;
  double batch_seconds = 0;  // One batch takes this long from start to end, if it runs alone.
  // One replica that is kept busy reaches this. In decode its cache is full of such sequences.
  double tokens_per_s = 0;
};

// This also needs the request's hardware and the candidate's `predicted_ms` and `job_memory`.
JobTime job_time(const AdviceRequest& request, const Candidate& candidate);

// Returns a phrase for each thing that these estimates assume or leave out for this candidate, and
// that the user should know, such as the host memory that offloading needs.
std::vector<std::string> job_caveats(const AdviceRequest& request, const Candidate& candidate);

}  // namespace ringbench
