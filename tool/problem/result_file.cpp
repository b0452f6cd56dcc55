#include "tool/problem/result_file.hpp"

#include "tool/base/text.hpp"
#include "tool/problem/names.hpp"

namespace ringbench {

std::vector<SavedResult> saved_results(const std::vector<ResultFile>& sources) {
  std::vector<SavedResult> all;
  for (const ResultFile& source : sources) {
    for (const Result& result : source.report.results)
      all.push_back({.source = &source, .result = &result});
  }
  return all;
}

std::string machine_name(const Context& context) {
  std::map<std::string, int> gpus;
  for (const Gpu& gpu : context.devices) ++gpus[gpu.name];
  std::string name;
  for (const auto& [model, count] : gpus) name += text("{} x {}; ", count, model);
  name += context.cpu.empty() ? "an unnamed CPU" : context.cpu;
  if (context.cores > 0) name += ", " + counted(context.cores, "core");
  return name;
}

bool is_only_for_algorithms(std::string_view library) {
  return library == "compiler" || library == "cuda_runtime" || library == "nccl" ||
         library.ends_with("_trial");
}

std::string kernels_of_passes(const Placement& placement) {
  const std::string& backward = placement.backward_kernel;
  if (backward.empty() || backward == placement.kernel) return placement.kernel;
  return text("{} with {} backward", placement.kernel, backward);
}

std::string kernel_name(const Placement& placement) {
  std::vector<std::string> parts = {std::string(name_of(placement.device))};
  if (!placement.kernel.empty()) parts.push_back(kernels_of_passes(placement));
  if (placement.device == DeviceKind::cpu)
    parts.push_back(counted(placement.threads, "thread") + " a rank");
  return join(parts);
}

}  // namespace ringbench
