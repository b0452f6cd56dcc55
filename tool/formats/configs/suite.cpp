#include "tool/formats/configs/suite.hpp"

#include <cmath>
#include <filesystem>

#include "tool/formats/configs/named_file.hpp"
#include "tool/formats/json.hpp"
#include "tool/problem/fail.hpp"

namespace ringbench {
namespace {

constexpr BuiltinFolder kSuites{"config", "suites", "suite", 4 << 20};
constexpr size_t kMostKeys = 1000;

std::string as_typed(const Json& value, const std::string& key, const std::string& source) {
  if (value.is_string()) return value.get<std::string>();
  if (value.is_number_float()) return text("{}", value.get<double>());  // 8.0 is "8"
  if (value.is_number() || value.is_boolean()) return value.dump();
  refuse("{} in {} must be a number, a string, true, false or a list of those", quote(key), source);
}

Suite::Flags flags_of(const Json& object, const std::string& source) {
  if (!object.is_object()) refuse("{} must be an object whose keys are flags", source);
  Suite::Flags flags;
  for (const auto& [key, value] : object.items()) {
    if (canonical(key) == "description" || value.is_null()) continue;
    std::vector<std::string> items;
    for (const Json& item : value.is_array() ? value : Json::array({value})) {
      items.push_back(as_typed(item, key, source));
    }
    flags.emplace_back(key, join(items, ","));
  }
  return flags;
}

}  // namespace

Suite parse_suite(std::string_view content, const std::string& source) {
  const Json json = parse_json(content, source);
  if (!json.is_object()) refuse("{} must be an object whose keys are flags", source);
  if (json.size() > kMostKeys) refuse("{} has more keys than there are flags", source);
  Suite suite{source};
  Json common = Json::object();
  for (const auto& [key, value] : json.items()) {
    if (canonical(key) != "cases") {
      if (value.is_array() && !value.empty() && value.front().is_object()) {
        refuse("unknown key in {}: {}; did you mean cases?", source, quote(key));
      }
      common[key] = value;
    } else if (!value.is_array() || value.empty()) {
      refuse("\"cases\" in {} must be a list of one or more objects", source);
    } else {
      for (const Json& entry : value) {
        suite.cases.push_back(
            flags_of(entry, text("case {} of {}", suite.cases.size() + 1, source)));
      }
    }
  }
  suite.flags = flags_of(common, source);
  return suite;
}

Suite load_suite(const std::string& name_or_path) {
  const NamedFile file = load_named(kSuites, name_or_path, name_or_path);
  Suite suite = parse_suite(file.content, file.what);
  suite.folder = std::filesystem::path(file.name).parent_path();
  return suite;
}

std::vector<std::string> built_in_suites() { return built_in_names(kSuites.folder); }

}  // namespace ringbench
