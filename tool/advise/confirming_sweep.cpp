#include "tool/advise/confirming_sweep.hpp"

#include <algorithm>

#include "tool/advise/attention/layer_cases.hpp"
#include "tool/base/text.hpp"
#include "tool/plan/algorithms.hpp"
#include "tool/problem/case_fields.hpp"
#include "tool/problem/gpu_kernels.hpp"

namespace ringbench {
namespace {

// A sweep needs a time on one rank to give an efficiency. That is worth asking for only if one
// layer fits on one GPU and does not take too long there.
bool should_sweep_one_rank_too(const AdviceRequest& request, const Advice& advice) {
  constexpr double kLongestLayerMs = 10e3;
  if (advice.best->ranks == 1 || splits_within_tensor_group(request)) return false;
  return std::ranges::any_of(advice.candidates, [&](const Candidate& c) {
    return c.ranks == 1 && c.tensor_parallel == advice.best->tensor_parallel && c.memory &&
           c.predicted_ms.value_or(0) < kLongestLayerMs &&
           c.memory->tensors + c.memory->buffers < request.memory_bytes;
  });
}

bool has_kernel_for(const Case& c, DeviceKind device) {
  if (c.head_dim > kMaxHeadDim || c.value_dim > kMaxValueDim) return false;
  return device == DeviceKind::cpu || !c.backward ||
         std::max(c.head_dim, c.value_dim) <= kGeneralGpuKernel.largest_backward_dim;
}

}  // namespace

std::string confirming_sweep(const AdviceRequest& request, const Advice& advice) {
  const LayerCase layer = layer_cases(request, *advice.best).front();
  if (!layer.sweep_measures_it || !has_kernel_for(layer.c, advice.device)) return "";
  const Case& c = layer.c;

  std::vector<std::string_view> names = {c.algorithm};
  std::vector<int> ranks = {c.ranks};
  if (should_sweep_one_rank_too(request, advice)) {
    ranks.insert(ranks.begin(), 1);
    // One rank cannot form a Ulysses group of several, so it runs the algorithm without groups.
    if (c.ulysses_size > 1) names.push_back(algorithm_named(c.algorithm).same_as_without_groups);
  }

  std::string command =
      text("ringbench sweep --algorithm {} --ranks {}", join(names, ","), join(ranks, ","));
  if (c.ulysses_size > 0) command += text(" --ulysses-size {}", c.ulysses_size);
  command += " " + shape_flags(c);
  if (advice.device == DeviceKind::cpu) command += " --device cpu";
  return command;
}

std::string shape_flags(const Case& c) {
  std::string flags = text("--seq-len {} --heads {} --kv-heads {} --head-dim {}",
                           abbreviated(c.seq_len), c.heads, c.kv_heads, c.head_dim);
  if (c.value_dim != c.head_dim) flags += text(" --value-dim {}", c.value_dim);
  flags += changed_flags(c, kAdvise, {"heads", "kv-heads", "head-dim", "value-dim"});
  if (c.backward) flags += " --backward";
  return flags;
}

}  // namespace ringbench
