// This words what the estimates of a whole job assume or leave out.
#include <algorithm>

#include "tool/advise/job/activations.hpp"
#include "tool/advise/job/job_cost.hpp"
#include "tool/advise/job/rates.hpp"
#include "tool/advise/job/serving_memory.hpp"
#include "tool/advise/job/training_memory.hpp"
#include "tool/base/text.hpp"

namespace ringbench {
namespace job_model {
namespace {

using Phrases = std::vector<std::string>;

void add_training_caveats(Phrases& phrases, const GpuShare& gpu) {
  const JobOptions& options = gpu.options;
  if (gpu.request.phase != ModelPhase::train) {
    phrases.emplace_back("one forward pass, without gradients or a KV cache");
    return;
  }
  phrases.push_back(text("AdamW with {} state", gpu.stack.has_fp32_state ? "fp32" : "16-bit"));
  if (options.finetune != Finetune::full)
    phrases.push_back(
        text("adapters of rank {} on every linear layer, without dropout", kLoraRank));
  if (gpu.request.framework == nullptr) phrases.emplace_back("fused norms and activations");
  if (options.zero > 1 && gpu.candidate.pipeline_parallel > 1)
    phrases.emplace_back("a pipeline keeps each stage's weights and gradients whole");
  if (!options.offload_optimizer && !options.offload_activations) return;

  const double bytes = host_memory_bytes(gpu.request, gpu.candidate);
  phrases.push_back(text("each GPU has {} of host memory to offload to", bytes_text(bytes)));
  if (gpu.request.hardware && gpu.request.hardware->host_gb_per_s == 0)
    phrases.push_back(text("copies to the host run at {} GB/s", kAssumedHostGbPerS));
}

void add_serving_caveats(Phrases& phrases, const GpuShare& gpu) {
  const StepLimits limits = step_limits(gpu.request);
  if (gpu.request.phase == ModelPhase::decode) {
    phrases.push_back(
        text("for tokens a second, the KV cache is full and holds at most {} sequences",
             grouped(static_cast<int64_t>(limits.sequences))));
  } else if (prefills_in_chunks(gpu)) {
    phrases.push_back(text("prompts are read in chunks of {} tokens",
                           grouped(static_cast<int64_t>(limits.tokens))));
  }
}

void add_model_caveats(Phrases& phrases, const GpuShare& gpu) {
  if (gpu.size.expert_layers > 0 && gpu.candidate.expert_parallel > 1) {
    phrases.push_back(text("the busiest GPU's experts get {} times their share of the tokens",
                           expert_imbalance(gpu)));
  }
  if (gpu.model.linear_layers > 0)
    phrases.emplace_back("linear attention costs only its projections and its passes over memory");
}

void add_hardware_caveats(Phrases& phrases, const GpuShare& gpu) {
  if (!gpu.request.hardware) return;
  if (gpu.request.hardware->profile.links.empty() && gpu.request.gpus > 1)
    phrases.emplace_back("GPUs exchange at the host link's rate, as the profile has no links");
  if (gpu.request.hardware->peak_tflops == 0) {
    phrases.emplace_back("matrix products run at attention's rate, as the profile has no peak");
  } else if (gpu.request.dtype == DType::fp32) {
    phrases.emplace_back("fp32 matrix products run as TF32, at half of bf16's rate");
  }
}

}  // namespace
}  // namespace job_model

std::vector<std::string> job_caveats(const AdviceRequest& request, const Candidate& candidate) {
  const job_model::GpuShare gpu(request, candidate);
  std::vector<std::string> phrases;
  if (gpu.serves) {
    job_model::add_serving_caveats(phrases, gpu);
  } else {
    job_model::add_training_caveats(phrases, gpu);
  }
  job_model::add_model_caveats(phrases, gpu);
  job_model::add_hardware_caveats(phrases, gpu);
  return phrases;
}

}  // namespace ringbench
