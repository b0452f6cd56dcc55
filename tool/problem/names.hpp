// Gives each value of an enum its name, which is the same in flags, suites, tables and JSON. The
// names are in names.cpp, except that those of a case's own enums are in case_fields.cpp.
#pragma once

#include <string_view>
#include <vector>

#include "tool/base/text.hpp"
#include "tool/problem/report.hpp"

namespace ringbench {

template <class Enum>
struct Spelling {
  Enum value;
  std::string_view name;
};

// A value's first spelling is its name; later ones are accepted too.
template <class Enum>
const std::vector<Spelling<Enum>>& spellings();

template <class Enum>
std::string_view name_of(Enum value) {
  for (const auto& spelling : spellings<Enum>()) {
    if (spelling.value == value) return spelling.name;
  }
  return "?";
}

// The name is empty if there is no value.
template <class Enum>
std::string_view name_of(const std::optional<Enum>& value) {
  return value ? name_of(*value) : "";
}

// Each value's name, without its other spellings.
template <class Enum>
std::vector<std::string> all_names() {
  std::vector<std::string> names;
  for (const auto& [value, name] : spellings<Enum>()) {
    if (name_of(value) == name) names.emplace_back(name);
  }
  return names;
}

// The value that has this spelling. Case is ignored, and '_' equals '-'.
template <class Enum>
std::optional<Enum> value_named(std::string_view word) {
  const std::string wanted = canonical(word);
  for (const auto& [value, name] : spellings<Enum>()) {
    if (canonical(name) == wanted) return value;
  }
  return {};
}

// clang-format off
template <> const std::vector<Spelling<DType>>& spellings();
template <> const std::vector<Spelling<Mask>>& spellings();
template <> const std::vector<Spelling<CausalAlign>>& spellings();
template <> const std::vector<Spelling<Layout>>& spellings();
template <> const std::vector<Spelling<Packing>>& spellings();
template <> const std::vector<Spelling<Pattern>>& spellings();
template <> const std::vector<Spelling<Verdict>>& spellings();
template <> const std::vector<Spelling<Allowance>>& spellings();
template <> const std::vector<Spelling<DeviceKind>>& spellings();
template <> const std::vector<Spelling<TransportKind>>& spellings();
template <> const std::vector<Spelling<Status>>& spellings();
template <> const std::vector<Spelling<Outcome>>& spellings();
template <> const std::vector<Spelling<Exchange>>& spellings();
template <> const std::vector<Spelling<ModelPhase>>& spellings();
template <> const std::vector<Spelling<Bound>>& spellings();
template <> const std::vector<Spelling<TimeSource>>& spellings();
template <> const std::vector<Spelling<Goal>>& spellings();
template <> const std::vector<Spelling<Finetune>>& spellings();
template <> const std::vector<Spelling<WeightFormat>>& spellings();
template <> const std::vector<Spelling<Loss>>& spellings();
template <> const std::vector<Spelling<Offload>>& spellings();
template <> const std::vector<Spelling<Fit>>& spellings();
template <> const std::vector<Spelling<MemoryItem>>& spellings();
template <> const std::vector<Spelling<SettingsFormat>>& spellings();
// clang-format on

}  // namespace ringbench
