#include "tool/formats/configs/config_keys.hpp"

#include <charconv>
#include <cmath>
#include <nlohmann/json.hpp>

namespace ringbench {
namespace {

std::string folded_key(std::string_view key) {
  std::string name = canonical(key);
  std::erase_if(name, [](char c) { return c == '-' || c == ' '; });
  return name;
}

std::optional<double> number_in(const Json& value) {
  if (value.is_number()) return value.get<double>();
  if (!value.is_string()) return {};
  const std::string_view digits = trim(value.get_ref<const std::string&>());
  double number = 0;
  const auto [end, error] = std::from_chars(digits.begin(), digits.end(), number);
  if (error != std::errc{} || end != digits.end()) return {};
  return number;
}

}  // namespace

// A multimodal model's other parts have heads and layers too, so nothing outside the language
// model's own object is read.
ConfigKeys::ConfigKeys(const Json& root, std::string_view what) : what_(what) {
  if (!root.is_object()) refuse("{} must be an object, as a model's config.json is", what);
  add_members(root);
  for (;;) {
    const auto inner = find({"text_config", "llm_config", "language_config", "thinker_config",
                             "language_model", "decoder"});
    if (!inner || !inner->value->is_object()) break;
    entries_.clear();
    add_members(*inner->value);
    prefix_ += inner->key + ".";
  }
  const auto attention = find({"attn_config", "attention_config"});
  if (attention && attention->value->is_object()) add_members(*attention->value);
}

void ConfigKeys::add_members(const Json& object) {
  for (const auto& [key, value] : object.items()) {
    if (!value.is_null()) entries_.try_emplace(folded_key(key), Entry{.key = key, .value = &value});
  }
}

std::optional<ConfigKeys::Entry> ConfigKeys::find(Names names) const {
  for (const std::string_view name : names) {
    if (const auto found = entries_.find(folded_key(name)); found != entries_.end())
      return found->second;
  }
  return {};
}

int64_t ConfigKeys::count_of(const Entry& entry, CountRange range) const {
  const auto number = number_in(*entry.value);
  if (!number || *number != std::floor(*number) || *number < static_cast<double>(range.least) ||
      *number > static_cast<double>(range.most)) {
    expected(entry, text("a whole number from {} to {}", range.least, grouped(range.most)));
  }
  return static_cast<int64_t>(*number);
}

std::optional<int64_t> ConfigKeys::count(Names names, CountRange range) const {
  const auto entry = find(names);
  if (!entry) return {};
  const Json& value = *entry->value;
  if (!value.is_array() || value.empty()) return count_of(*entry, range);
  for (const Json& item : value) {
    if (item != value.front()) return {};
  }
  return count_of({.key = entry->key, .value = &value.front()}, range);
}

std::optional<bool> ConfigKeys::is_on(Names names) const {
  const auto entry = find(names);
  if (!entry) return {};
  const std::string said = canonical(plain_text(*entry->value));
  if (said == "true" || said == "1") return true;
  if (said == "false" || said == "0") return false;
  expected(*entry, "true or false");
}

std::string ConfigKeys::word(Names names) const {
  const auto entry = find(names);
  if (!entry) return "";
  if (!entry->value->is_string()) expected(*entry, "a string");
  return canonical(plain_text(*entry->value));
}

void ConfigKeys::expected(const Entry& entry, std::string_view kind) const {
  refuse("{} in {} must be {}, not {}", quote(prefix_ + entry.key), what_, kind,
         quote(plain_text(*entry.value)));
}

void ConfigKeys::refuse_missing(std::string_view key, std::string_view flag) const {
  refuse("{} has no single value for {}; give --{}", what_, quote(prefix_ + std::string(key)),
         flag);
}

}  // namespace ringbench
