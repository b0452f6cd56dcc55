#include "tool/formats/configs/suite.hpp"

#include <filesystem>
#include <nlohmann/json.hpp>

#include "tool/base/thousands.hpp"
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

// An array as the list that would be typed. Only a comma within an item could separate thousands.
std::string as_typed_list(const Json& array, const std::string& key, const std::string& source) {
  std::vector<std::string> items;
  for (const Json& item : array) {
    const std::string& typed = items.emplace_back(as_typed(item, key, source));
    if (const std::string joined = with_thousands_joined(typed); joined != typed) {
      refuse(
          "{} in {} holds {}, which is read as a list; write {} for one number, or give each "
          "of a list's items by itself",
          quote(key), source, quote(typed), quote(joined));
    }
  }
  return unmistakable_list(join(items, ","));
}

Suite::Flags flags_of(const Json& object, const std::string& source) {
  if (!object.is_object()) refuse("{} must be an object whose keys are flags", source);
  Suite::Flags flags;
  for (const auto& [key, value] : object.items()) {
    if (canonical(key) == "description" || value.is_null()) continue;
    const auto typed = value.is_array() ? as_typed_list : as_typed;
    flags.emplace_back(key, typed(value, key, source));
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

Suite built_in_suite(const std::string& name) {
  const NamedFile file = load_named(kSuites, name, /*path=*/"");
  return parse_suite(file.content, file.what);
}

std::vector<std::string> built_in_suites() { return built_in_names(kSuites); }

}  // namespace ringbench
