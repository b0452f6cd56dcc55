#include "tool/report/sections/result_groups.hpp"

#include <algorithm>
#include <set>

#include "tool/base/text.hpp"
#include "tool/formats/results/case_key.hpp"

namespace ringbench {
namespace {

// One or more files, with what decides whether another may join them.
struct FileGroup {
  std::string machine, device;
  std::string kernel;  // It is empty if there are only users' functions, which bring their own.
  std::set<std::string> case_keys;
  std::vector<std::string> file_names;
  SavedResults results;
};

// "cpu, 1 thread a rank" or "cuda"
std::string device_name(Placement placement) {
  placement.kernel.clear();
  return kernel_name(placement);
}

std::vector<FileGroup> one_group_per_file(const SavedResults& results) {
  std::vector<FileGroup> groups;
  for (const SavedResult& saved : results) {
    if (groups.empty() || groups.back().results.back().source != saved.source) {
      groups.push_back({.machine = machine_name(saved.context()),
                        .device = device_name(saved.result->placement),
                        .file_names = {saved.source->name}});
    }
    if (groups.back().kernel.empty() && !saved.c().has_impl())
      groups.back().kernel = kernel_name(saved.result->placement);
    groups.back().case_keys.insert(case_key(saved.c()));
    groups.back().results.push_back(saved);
  }
  return groups;
}

bool same_kernel(const FileGroup& a, const FileGroup& b) {
  return a.device == b.device && (a.kernel.empty() || b.kernel.empty() || a.kernel == b.kernel);
}

bool same_machine_and_kernel(const FileGroup& a, const FileGroup& b) {
  return a.machine == b.machine && same_kernel(a, b);
}

bool may_join(const FileGroup& file, const FileGroup& group) {
  const auto is_repeated = [&](const std::string& key) { return group.case_keys.contains(key); };
  return same_machine_and_kernel(file, group) && std::ranges::none_of(file.case_keys, is_repeated);
}

// The files are named only if the machine and the kernel do not tell the group from every other.
std::string group_label(const FileGroup& group, const std::vector<FileGroup>& all) {
  bool machines_differ = false, kernels_differ = false, needs_files = false;
  for (const FileGroup& other : all) {
    machines_differ |= other.machine != group.machine;
    kernels_differ |= !same_kernel(other, group);
    needs_files |= &other != &group && same_machine_and_kernel(other, group);
  }
  std::vector<std::string> parts;
  if (machines_differ) parts.push_back(group.machine);
  if (kernels_differ) parts.push_back(group.kernel.empty() ? group.device : group.kernel);
  if (needs_files) parts.push_back(join(group.file_names));
  return join_with_dots(parts);
}

}  // namespace

ResultGroups group_results(const SavedResults& results) {
  std::vector<FileGroup> merged;
  for (FileGroup& file : one_group_per_file(results)) {
    const auto group =
        std::ranges::find_if(merged, [&](const FileGroup& g) { return may_join(file, g); });
    if (group == merged.end()) {
      merged.push_back(std::move(file));
      continue;
    }
    if (group->kernel.empty()) group->kernel = file.kernel;
    group->case_keys.merge(file.case_keys);
    group->file_names.push_back(file.file_names.front());
    group->results.insert(group->results.end(), file.results.begin(), file.results.end());
  }
  ResultGroups groups;
  groups.reserve(merged.size());
  for (const FileGroup& group : merged)
    groups.push_back({.label = group_label(group, merged), .results = group.results});
  return groups;
}

}  // namespace ringbench
