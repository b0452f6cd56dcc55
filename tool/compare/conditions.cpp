#include "tool/compare/conditions.hpp"

#include <map>
#include <set>

#include "tool/base/text.hpp"
#include "tool/problem/names.hpp"

namespace ringbench {
namespace {

// What is not part of ringbench's own build is Python, PyTorch or an adapter's library.
bool is_used_by(const SavedResult& saved, std::string_view library) {
  const bool on_gpus = saved.result->placement.device == DeviceKind::cuda;
  const bool has_impl = saved.c().has_impl();
  if (library == "cuda_driver") return on_gpus;
  if (is_only_for_algorithms(library)) return !has_impl && (on_gpus || library == "compiler");
  return has_impl;
}

// Returns what may affect a case's speed or verdict, apart from the code. Each key is the opening
// of the warning that is given if its value differs between the sides.
std::map<std::string, std::string> conditions_of(const SavedResult& saved) {
  const Context& context = saved.context();
  const Placement& place = saved.result->placement;
  std::map<std::string, std::string> all = {{"the machines differ", machine_name(context)},
                                            {"the kernels differ", kernel_name(place)}};
  if (saved.c().ranks > 1 && !place.rehearsed) {
    std::string transport =
        text("{} on {}", name_of(place.transport), counted(place.hosts, "host"));
    if (place.oversubscribed) transport += ", sharing devices";
    all["the transports differ"] = transport;
  }
  std::set<std::string_view> allowed;
  for (const Allowance allowance : saved.result->job.checking.allowed)
    allowed.insert(name_of(allowance));
  if (!allowed.empty()) all["--allow differs"] = join(allowed, ",");
  for (const auto& [name, value] : context.environment) all.try_emplace(name + " differs", value);
  for (const auto& [name, version] : context.libraries) {
    if (is_used_by(saved, name)) all.try_emplace(name + " differs", version);
  }
  return all;
}

}  // namespace

std::vector<std::string> warnings_of_conditions(const std::vector<Change>& changes) {
  std::map<std::string, std::string> warning_by_key;
  for (const Change& change : changes) {
    if (change.before.saved.result->status == Status::skipped) continue;
    auto before = conditions_of(change.before.saved);
    auto after = conditions_of(change.after.saved);
    for (const auto& [key, value] : before) after.try_emplace(key, "unset");
    for (const auto& [key, value] : after) before.try_emplace(key, "unset");
    for (const auto& [key, now] : after) {
      const std::string& old = before.at(key);
      if (old == now) continue;
      warning_by_key.try_emplace(key,
                                 text("{}: {} before, and {} now", key, quote(old), quote(now)));
    }
  }
  std::vector<std::string> warnings;
  warnings.reserve(warning_by_key.size());
  for (const auto& [key, warning] : warning_by_key) warnings.push_back(warning);
  return warnings;
}

}  // namespace ringbench
