#include "tool/advise/frameworks/frameworks.hpp"

#include <algorithm>
#include <array>

#include "tool/base/text.hpp"

namespace ringbench {

std::span<const Framework* const> frameworks() {
  static constexpr std::array kAll = {&kMegatron, &kTorchtitan, &kDeepSpeed, &kAccelerate,
                                      &kAxolotl,  &kTrl,        &kVllm,      &kSglang};
  return kAll;
}

bool supports_phase(const Framework& framework, ModelPhase phase) {
  switch (phase) {
    case ModelPhase::train:
      return !framework.serves;
    case ModelPhase::prefill:
      return true;
    case ModelPhase::decode:
      return framework.serves;
  }
  return false;
}

bool offers(const Framework* framework, std::string_view algorithm) {
  return framework == nullptr || std::ranges::count(framework->algorithms, algorithm) > 0;
}

std::optional<std::string> why_framework_cannot_run(const AdviceRequest& request) {
  if (request.framework == nullptr) return {};
  if (!request.framework->serves && new_tokens(request) < request.length)
    return text("{} has no cached prefix; leave out --query-documents", request.framework->name);
  const Refusal reason = request.framework->why_not_request(request);
  if (!reason) return {};
  return text("{} {}", request.framework->name, *reason);
}

std::optional<std::string> why_framework_cannot_run(const AdviceRequest& request,
                                                    const Candidate& candidate) {
  if (request.framework == nullptr) return {};
  const Framework& framework = *request.framework;
  if (!offers(&framework, candidate.algorithm))
    return text("{} has no such algorithm", framework.name);
  if (request.gpus % gpus_per_replica(request, candidate) != 0)
    return text("{} needs sizes whose product divides the GPUs", framework.name);
  const Refusal reason = framework.why_not_candidate(request, candidate);
  if (!reason) return {};
  return text("{} {}", framework.name, *reason);
}

}  // namespace ringbench
