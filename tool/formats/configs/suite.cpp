#include "tool/formats/configs/suite.hpp"

#include <filesystem>
#include <nlohmann/json.hpp>

#include "tool/formats/configs/named_file.hpp"
#include "tool/formats/json.hpp"
#include "tool/problem/fail.hpp"

namespace ringbench {
namespace {

constexpr ConfigKind kSuites{
    .flag = "config", .folder = "suites", .noun = "suite", .most_bytes = 4 << 20};

// Adding a key to an object takes linear time, so a file with very many would take minutes.
constexpr size_t kMostKeys = 1000;

// One value as it would be typed after its flag.
std::string as_typed(const Json& value, const std::string& key, const std::string& source) {
  if (value.is_number_float()) return text("{}", value.get<double>());  // This makes "8" of 8.0.
  if (value.is_string() || value.is_number() || value.is_boolean()) return plain_text(value);
  refuse("{} in {} must be a number, a string, true, false or a list of those", quote(key), source);
}

Suite::Flags flags_of(const Json& object, const std::string& source) {
  if (!object.is_object()) refuse("{} must be an object whose keys are flags", source);
  Suite::Flags flags;
  for (const auto& [key, value] : object.items()) {
    if (canonical(key) == "description" || value.is_null()) continue;
    std::vector<std::string> items;
    if (value.is_array()) {
      for (const Json& item : value) items.push_back(as_typed(item, key, source));
    } else {
      items.push_back(as_typed(value, key, source));
    }
    flags.emplace_back(key, join(items, ","));
  }
  return flags;
}

void add_cases(Suite& suite, const Json& cases) {
  if (!cases.is_array() || cases.empty())
    refuse("\"cases\" in {} must be a list of one or more objects", suite.source);
  for (const Json& entry : cases) {
    const std::string what = text("case {} of {}", suite.cases.size() + 1, suite.source);
    suite.cases.push_back(flags_of(entry, what));
  }
}

}  // namespace

Suite parse_suite(std::string_view content, const std::string& source) {
  const Json json = parse_json(content, source);
  if (!json.is_object()) refuse("{} must be an object whose keys are flags", source);
  if (json.size() > kMostKeys) refuse("{} has more keys than there are flags", source);
  Suite suite{.source = source};
  Json common = Json::object();
  for (const auto& [key, value] : json.items()) {
    if (canonical(key) == "cases") {
      add_cases(suite, value);
    } else if (value.is_array() && !value.empty() && value.front().is_object()) {
      refuse("unknown key in {}: {}; did you mean cases?", source, quote(key));
    } else {
      common[key] = value;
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

std::vector<std::string> built_in_suites() { return built_in_names(kSuites); }

}  // namespace ringbench
