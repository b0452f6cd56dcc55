#include "tool/formats/json_cursor.hpp"

#include <cmath>
#include <nlohmann/json.hpp>

namespace ringbench {
namespace {

std::string value_for_message(const Json& value) {
  if (value.is_array()) return "a list";
  if (value.is_object()) return "an object";
  if (value.is_string()) return "the text " + quote(plain_text(value));
  return dump_json(value);
}

}  // namespace

Cursor::operator bool() const { return !json_->is_null(); }

void Cursor::expected(std::string_view kind) const {
  refuse("in {}, {} is {}, but must be {}", what_, path_, value_for_message(*json_), kind);
}

void Cursor::expected_one_of(const std::vector<std::string_view>& names) const {
  expected(join(names, ", ", " or "));
}

bool Cursor::spells(std::string_view name) const { return canonical(word()) == canonical(name); }

const Cursor& Cursor::required() const {
  if (!*this) refuse("in {}, {} is missing", what_, path_);
  return *this;
}

Cursor Cursor::operator[](std::string_view key) const {
  static const Json absent;
  if (*this && !json_->is_object()) expected("an object");
  std::string path = path_;
  if (!path.empty()) path += '.';
  path += key;
  const auto found = json_->find(std::string(key));
  if (found == json_->end()) return {absent, what_, std::move(path)};
  return {*found, what_, std::move(path)};
}

bool Cursor::has(std::string_view key) const { return json_->contains(std::string(key)); }

std::vector<Cursor> Cursor::items() const {
  if (*this && !json_->is_array()) expected("a list");
  std::vector<Cursor> all;
  all.reserve(json_->size());
  for (const Json& item : *json_) all.push_back({item, what_, text("{}[{}]", path_, all.size())});
  return all;
}

std::map<std::string, std::string> Cursor::words_by_key() const {
  if (*this && !json_->is_object()) expected("an object");
  std::map<std::string, std::string> words;
  for (auto entry = json_->begin(); entry != json_->end(); ++entry) {
    words[entry.key()] = plain_text(*entry);
  }
  return words;
}

std::string Cursor::word() const {
  if (!*this) return "";
  if (!json_->is_string()) expected("text");
  return plain_text(*json_);
}

std::vector<std::string> Cursor::words() const { return each(&Cursor::word); }

bool Cursor::flag(bool otherwise) const {
  if (!*this) return otherwise;
  if (!json_->is_boolean()) expected("true or false");
  return json_->get<bool>();
}

// Some tools write every number as a real, so 8.0 is taken for 8.
int64_t Cursor::count(const CountRule& rule) const {
  if (!*this) return rule.otherwise;
  if (!json_->is_number()) expected("a whole number");
  const auto rough = json_->get<double>();
  if (rough != std::floor(rough) || std::abs(rough) >= 0x1p63) expected("a whole number");
  const auto value = json_->get<int64_t>();
  if (value < rule.least) expected("at least " + grouped(rule.least));
  if (value > rule.most) expected("at most " + grouped(rule.most));
  return value;
}

int Cursor::small_count(CountRule rule) const {
  rule.most = std::min<int64_t>(rule.most, INT32_MAX);
  return static_cast<int>(count(rule));
}

uint64_t Cursor::unsigned_count() const {
  if (json_->is_number_unsigned()) return json_->get<uint64_t>();
  return count();
}

std::optional<double> Cursor::real() const {
  if (!*this) return {};
  if (!json_->is_number()) expected("a number");
  return json_->get<double>();
}

std::optional<double> Cursor::non_negative() const {
  const std::optional<double> value = real();
  if (value && *value < 0) expected("at least 0");
  return value;
}

}  // namespace ringbench
