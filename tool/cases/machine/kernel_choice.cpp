#include "tool/cases/machine/kernel_choice.hpp"

#include "tool/device/cpu_device.hpp"
#include "tool/plan/algorithms.hpp"
#include "tool/plan/seeds.hpp"
#include "tool/problem/fail.hpp"

namespace ringbench {
namespace {

// Returns null if the kernel runs on all of them.
const Gpu* first_unsuitable_gpu(const GpuKernel& kernel, const std::vector<Gpu>& gpus) {
  for (const Gpu& gpu : gpus) {
    if (gpu.capability < kernel.oldest_chip || gpu.capability > kernel.newest_chip) return &gpu;
  }
  return nullptr;
}

// As much of a block as the choice of a kernel depends on. No pointer in it is followed.
Block outline_of(const Case& c, const op::Pairing& pairing) {
  static constexpr float kSomeSlope = 0;
  static constexpr int32_t kSomePage = 0;
  Block block{.q = {.shape = pairing.q.shape},
              .k = {.shape = pairing.kv.k.shape},
              .v = {.shape = pairing.kv.v.shape},
              .scale = static_cast<float>(c.scale),
              .heads = {.group = static_cast<int32_t>(c.group())},
              .modifiers = {.softcap = static_cast<float>(c.softcap), .dropout = dropout_of(c)}};
  if (c.alibi) block.modifiers.slopes = &kSomeSlope;
  if (pairing.paged) block.pages.table = &kSomePage;
  return block;
}

// Whether `uses(operation)` holds for any operation of that kind in the case's plan.
template <class Op, class Uses>
bool any_launch(const Case& c, Uses uses) {
  // A block with as many queries as possible shows whether the features rule the kernel out. That
  // saves a walk through every step of every rank.
  const View keys{.shape = {1, c.seq_len, 1, std::max(c.head_dim, c.value_dim)}};
  const Op ample{.pairing = {.q = {.shape = {1, kMaxLength, 1, 1}}, .kv = {keys, keys}}};
  if (!uses(ample)) return false;
  const Plan plan = plan_of(c);
  for (int64_t index = 0; index < plan.steps; ++index) {
    for (int rank = 0; rank < plan.ranks; ++rank) {
      const Step step = plan.step(rank, index);
      for (const Operation& operation : step.operations) {
        const auto* wanted = std::get_if<Op>(&operation);
        if (wanted != nullptr && uses(*wanted)) return true;
      }
    }
  }
  return false;
}

bool uses_preferred_forward(const Case& c, const PreferredKernel& preferred, const Gpu& gpu) {
  if (std::max(c.head_dim, c.value_dim) > preferred.kernel().largest_forward_dim) return false;
  if (c.has_fp8_kv() && !preferred.kernel().takes_fp8) return false;
  return any_launch<op::Attend>(c, [&](const op::Attend& attend) {
    return !attend.naively && takes_forward_block(preferred, outline_of(c, attend.pairing), gpu);
  });
}

bool uses_preferred_backward(const Case& c, const PreferredKernel& preferred) {
  if (std::max(c.head_dim, c.value_dim) > preferred.kernel().largest_backward_dim) return false;
  return any_launch<op::AttendBackward>(c, [&](const op::AttendBackward& backward) {
    return takes_backward_block(preferred, outline_of(c, backward.pairing));
  });
}

// As in "--head-dim is 512".
std::string larger_dim_text(const Case& c) {
  if (c.value_dim > c.head_dim) return text("--value-dim is {}", c.value_dim);
  return text("--head-dim is {}", c.head_dim);
}

}  // namespace

std::optional<size_t> find_gpu_kernel(std::string_view name) {
  for (size_t row = 0; row < kGpuKernels.size(); ++row) {
    if (kGpuKernels[row].name == name) return row;
  }
  return {};
}

KernelChoice choose_cpu_kernel(const PlatformOptions& options) {
  return {.name = std::string(cpu::name_of(instruction_set_named(options.kernel)))};
}

KernelChoice choose_gpu_kernel(const PlatformOptions& options, const HostInventory& hosts,
                               const std::optional<KernelTrial>& earlier) {
  if (const std::optional<size_t> row = find_gpu_kernel(options.kernel)) {
    const GpuKernel& kernel = kGpuKernels[*row];
    if (const Gpu* gpu = first_unsuitable_gpu(kernel, hosts.gpus.usable)) {
      refuse("--kernel {} needs {}, and GPU {} ({}) is sm_{}; use auto or {}", kernel.name,
             kernel.chips, gpu->index, gpu->name, gpu->capability, kGeneralGpuKernel.name);
    }
    return {.name = options.kernel, .gpu = {.row = *row, .named = true}};
  }

  KernelChoice choice;
  for (size_t row = 0; row < kGpuKernels.size(); ++row) {
    const GpuKernel& kernel = kGpuKernels[row];
    if (first_unsuitable_gpu(kernel, hosts.gpus.usable) != nullptr) continue;
    if (kernel.needs_trial) {
      if (earlier && earlier->kernel == kernel.name) {
        choice.trial = earlier;
      } else {
        choice.trial = try_kernel(row, hosts.ranks.gpu(0), options.timeout_seconds);
      }
      if (choice.trial->outcome != KernelTrial::Outcome::passed) continue;
    }
    choice.gpu.row = row;
    break;
  }
  choice.name = choice.gpu.kernel().name;
  return choice;
}

std::optional<std::string> why_no_gpu_kernel_takes(const Case& c,
                                                   const PreferredKernel& preferred) {
  const int64_t dim = std::max(c.head_dim, c.value_dim);
  if (c.backward && dim > kGeneralGpuKernel.largest_backward_dim) {
    return text(
        "{}, and the backward pass on a GPU takes at most {}; leave out --backward, or use "
        "--device cpu",
        larger_dim_text(c), kGeneralGpuKernel.largest_backward_dim);
  }
  if (!preferred.named) return {};
  const GpuKernel& kernel = preferred.kernel();
  if (c.has_fp8_kv() && !kernel.takes_fp8) {
    return text("--kernel {} does not take --kv-dtype fp8; use auto or {}", kernel.name,
                kGeneralGpuKernel.name);
  }
  // Ordinary dims that a named kernel lacks run on the general one, as its modifiers do.
  if (dim > std::max(kernel.largest_forward_dim, kLargestOrdinaryDim)) {
    return text("{}, and --kernel {} takes at most {}; use auto or {}", larger_dim_text(c),
                kernel.name, kernel.largest_forward_dim, kGeneralGpuKernel.name);
  }
  return {};
}

void assign_kernels(Placement& placement, const Case& c, const KernelChoice& choice,
                    const HostInventory& hosts) {
  placement.kernel = choice.name;
  if (c.backward) placement.backward_kernel = choice.name;
  if (placement.device == DeviceKind::cpu) return;
  if (!uses_preferred_forward(c, choice.gpu, hosts.ranks.gpu(0)))
    placement.kernel = kGeneralGpuKernel.name;
  if (c.backward && !uses_preferred_backward(c, choice.gpu))
    placement.backward_kernel = kGeneralGpuKernel.name;
}

}  // namespace ringbench
