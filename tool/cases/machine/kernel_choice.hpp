// Which attention kernel a run uses, and which one each of its cases gets.
#pragma once

#include "tool/cases/machine/host_inventory.hpp"
#include "tool/cases/machine/kernel_trial.hpp"

namespace ringbench {

struct KernelChoice {
  std::string name;                  // An instruction set of the CPU, or a row of kGpuKernels.
  PreferredKernel gpu;               // On the CPU it keeps its default.
  std::optional<KernelTrial> trial;  // It is set if "auto" tried a kernel, whatever came of that.
};

// The kernel's row in kGpuKernels, if it is one of those.
std::optional<size_t> find_gpu_kernel(std::string_view name);

// Refuses an instruction set that this processor lacks.
KernelChoice choose_cpu_kernel(const PlatformOptions& options);

// Refuses a named kernel that one of the GPUs cannot run. For "auto" it takes the fastest that they
// all can, if that passes any trial that it needs. An `earlier` trial of it is not repeated.
KernelChoice choose_gpu_kernel(const PlatformOptions& options, const HostInventory& hosts,
                               const std::optional<KernelTrial>& earlier);

// Why the GPU's kernels, or the one that --kernel names, cannot run the case.
std::optional<std::string> why_no_gpu_kernel_takes(const Case& c, const PreferredKernel& preferred);

// Sets the placement's kernel for each pass of a case that can run. On a GPU that is the preferred
// kernel if any launch of any rank uses it, and otherwise the general one.
void assign_kernels(Placement& placement, const Case& c, const KernelChoice& choice,
                    const HostInventory& hosts);

}  // namespace ringbench
