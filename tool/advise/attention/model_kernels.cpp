#include "tool/advise/attention/model_kernels.hpp"

#include <algorithm>

#include "tool/advise/frameworks/rules.hpp"
#include "tool/base/lists.hpp"
#include "tool/base/text.hpp"
#include "tool/problem/names.hpp"

namespace ringbench {
namespace {

void add_phrase_once(std::vector<std::string>& phrases, const std::string& phrase) {
  if (!phrase.empty()) add_once(phrases, phrase);
}

// The result is empty if the profile gives the rate.
std::string assumed_rate_phrase(const LibraryKernel& kernel, const Case& c) {
  const int64_t dim = std::max(c.head_dim, c.value_dim);
  switch (kernel.basis) {
    case RateBasis::profile:
      break;
    case RateBasis::other_head_dim:
      return text(
          "{} is as fast at head dim {} as at the nearest head dim in the profile "
          "(--attention-tflops)",
          kernel.name, dim);
    case RateBasis::other_kernel:
      return text("heads of {} run on {}, as fast as on the profile's kernel (--attention-tflops)",
                  dim, kernel.name);
    case RateBasis::slow_kernel:
      return text("{} heads of {} need {}, at {:.0f}% of the profile's rate (--attention-tflops)",
                  name_of(c.dtype), dim, kernel.name, 100 * kSlowKernelSpeed);
    case RateBasis::roofline:
      return text("decode with {} reaches the memory's bandwidth or the profile's attention rate",
                  kernel.name);
  }
  return "";
}

// Such a profile has one rate for every shape and dtype.
std::string ringbench_rate_phrase(const Case& c) {
  if (c.dtype == DType::fp32) return "fp32 is computed as fast as bf16 (--attention-tflops)";
  constexpr int64_t kLargestUsualDim = 256;
  const int64_t dim = std::max(c.head_dim, c.value_dim);
  if (dim <= kLargestUsualDim) return "";
  return text(
      "heads of {} are computed at the rate that the profile has for 128 (--attention-tflops)",
      dim);
}

}  // namespace

KernelUse kernel_use(const AdviceRequest& request) {
  const Model& model = request.model;
  KernelUse use{.serves = is_served(request) && model.causal,
                .latent = has_latent_attention(model),
                .sinks = model.has_sinks,
                .softcap = model.has_softcap,
                .within_model = model.layers > 1};
  if (use.serves) use.cache = request.options.kv_dtype;
  for (const LayerGroup& group : model.groups) {
    if (group.selected_keys == 0) continue;
    use.sparse = true;
    if (group.keys_are_values) use.latent = true;
  }
  return use;
}

std::optional<std::string> why_no_kernel(const AdviceRequest& request,
                                         std::span<const LayerCase> layers) {
  const Hardware& hardware = *request.hardware;
  const KernelUse use = kernel_use(request);
  for (const LayerCase& layer : layers) {
    if (!library_kernel(hardware, layer.c, use).name.empty()) continue;
    return text("the kernels that serve sparse latent attention need sm_90 or later, not sm_{}",
                hardware.capability);
  }
  return {};
}

std::string kernel_names(const AdviceRequest& request, std::span<const LayerCase> layers) {
  const KernelUse use = kernel_use(request);
  std::vector<std::string> names;
  for (const LayerCase& layer : layers)
    add_phrase_once(names, std::string(library_kernel(*request.hardware, layer.c, use).name));
  std::string all = join(names, ", ", " and ");
  if (request.hardware->framework_stack) all += " in a framework";
  return all;
}

std::vector<std::string> kernel_caveats(const AdviceRequest& request,
                                        std::span<const LayerCase> layers) {
  const Hardware& hardware = *request.hardware;
  const KernelUse use = kernel_use(request);
  std::vector<std::string> caveats;
  for (const LayerCase& layer : layers) {
    const LibraryKernel kernel = library_kernel(hardware, layer.c, use);
    // attention_caveats says of the sparse layers that they run at a dense kernel's rate.
    if (use.sparse && kernel.basis == RateBasis::other_kernel) continue;
    if (!hardware.framework_stack) {
      add_phrase_once(caveats, ringbench_rate_phrase(layer.c));
    } else if (!kernel.name.empty()) {
      add_phrase_once(caveats, assumed_rate_phrase(kernel, layer.c));
    }
  }
  if (use.cache == DType::fp8 && request.phase == ModelPhase::prefill)
    caveats.emplace_back("prefill's arithmetic is no faster with an fp8 cache");
  return caveats;
}

}  // namespace ringbench
