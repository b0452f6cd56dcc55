#include "tool/cli/flag_names.hpp"

#include "kernels/cpu/kernels.hpp"
#include "tool/advise/frameworks/frameworks.hpp"
#include "tool/check/reading/rank_files.hpp"
#include "tool/cli/algorithm_options.hpp"
#include "tool/cli/checking_options.hpp"
#include "tool/cli/model_layer_words.hpp"
#include "tool/device/gpus.hpp"
#include "tool/formats/configs/embedded.hpp"
#include "tool/impl/impl_name.hpp"
#include "tool/plan/algorithms.hpp"
#include "tool/problem/gpu_kernels.hpp"
#include "tool/verify/faults/faults.hpp"

namespace ringbench {
namespace {

using Words = std::vector<std::string>;

template <class Table>
Words names_in(const Table& table) {
  Words names;
  for (const auto& row : table) names.emplace_back(row.name);
  return names;
}

Words followed_by(Words first, const Words& second) {
  first.insert(first.end(), second.begin(), second.end());
  return first;
}

Words built_in(std::string_view folder) {
  Words names;
  for (const EmbeddedFile& file : embedded_files()) {
    if (file.folder == folder) names.emplace_back(file.name);
  }
  return names;
}

Words kernel_names() {
  Words names = {"auto"};
  for (const std::string_view name : cpu::instruction_set_names()) names.emplace_back(name);
  return followed_by(names, names_in(kGpuKernels));
}

Words framework_names() {
  Words names;
  for (const Framework* framework : frameworks()) names.push_back(canonical(framework->name));
  return names;
}

Words names_for_any_command(const Flag& flag) {
  if (const CaseField* field = find_case_field(flag.name)) {
    if (field->member.kind == FieldKind::choice) return field->member.names();
    if (field->can_be_none()) return {"none"};
  }
  static const std::map<std::string_view, Words> names = {
      {"algorithm", followed_by(names_in(algorithms()), {"all", std::string(kNoAlgorithm)})},
      {"allow", all_names<Allowance>()},
      {"config", built_in("suites")},
      {"device", followed_by({"auto"}, all_names<DeviceKind>())},
      {"expect", built_in("hardware")},
      {"finetune", all_names<Finetune>()},
      {"framework", framework_names()},
      {"global-batch", {"any"}},
      {"goal", all_names<Goal>()},
      {"hardware", built_in("hardware")},
      {"impl", built_in_impls()},
      {"inject", names_in(faults())},
      {"kernel", kernel_names()},
      {"lengths", {"random"}},
      {"loss", all_names<Loss>()},
      {"model", built_in("models")},
      {"model-layer", layer_kind_words()},
      {"offload", followed_by(all_names<Offload>(), {"none"})},
      {"pattern", pattern_words()},
      {"phase", all_names<ModelPhase>()},
      {"query-lengths", {"random"}},
      {"rows", rows_words()},
      {"shards", shards_words()},
      {"transport", followed_by({"auto"}, all_names<TransportKind>())},
      {"verdict", all_names<Verdict>()},
      {"weights", all_names<WeightFormat>()},
      {"zero", {"0", "1", "2", "3"}}};
  const auto found = names.find(flag.name);
  if (found == names.end()) return {};
  return found->second;
}

bool command_takes_name(Commands command, const Flag& flag, const std::string& name) {
  const bool takes_impl = (command & kRuns) != 0;
  if (flag.name == "algorithm" && name == kNoAlgorithm) return takes_impl;
  if (flag.name == "transport" && name == name_of(TransportKind::gloo)) return takes_impl;
  if (flag.name == "mask" && command == kAdvise) return !is_padded(*value_named<Mask>(name));
  // Lengths that are drawn at random would not be those of a user's tensors.
  return !flag.name.ends_with("lengths") || command != kCheckFiles;
}

bool is_usable_here(const Flag& flag, const std::string& name) {
  if (flag.name == "device" && name == name_of(DeviceKind::cuda)) return built_with_cuda();
  if (flag.name == "transport" && name == name_of(TransportKind::nccl)) return built_with_cuda();
  if (flag.name != "kernel" || name == "auto") return true;
  if (std::ranges::count(kGpuKernels, name, &GpuKernel::name) > 0) return built_with_cuda();
  return std::ranges::any_of(cpu::instruction_sets(), [&](const cpu::InstructionSet* set) {
    return cpu::name_of(*set) == name;
  });
}

}  // namespace

std::vector<std::string> names_taken(const Flag& flag, Commands command) {
  Words names = names_for_any_command(flag);
  std::erase_if(names, [&](const auto& name) { return !command_takes_name(command, flag, name); });
  return names;
}

std::vector<std::string> names_usable_here(const Flag& flag, Commands command) {
  Words names = names_taken(flag, command);
  std::erase_if(names, [&](const auto& name) { return !is_usable_here(flag, name); });
  return names;
}

}  // namespace ringbench
