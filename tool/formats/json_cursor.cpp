#include "tool/formats/json_cursor.hpp"

#include <cmath>

namespace ringbench {

void Cursor::expected(std::string_view kind) const {
  const std::string found = json_->is_array()    ? "a list"
                            : json_->is_object() ? "an object"
                            : json_->is_string() ? "the text " + quote(word())
                                                 : dump_json(*json_);
  refuse("in {}, {} is {}, but must be {}", what_, path_, found, kind);
}

const Cursor& Cursor::required() const {
  if (!*this) refuse("in {}, {} is missing", what_, path_);
  return *this;
}

Cursor Cursor::operator[](const char* key) const {
  static const Json absent;
  if (*this && !json_->is_object()) expected("an object");
  const auto found = json_->find(key);
  return {found == json_->end() ? absent : *found, what_, path_ + (path_.empty() ? "" : ".") + key};
}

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
    words[entry.key()] = entry->is_string() ? entry->get<std::string>() : dump_json(*entry);
  }
  return words;
}

std::string Cursor::word() const {
  if (*this && !json_->is_string()) expected("text");
  return *this ? json_->get<std::string>() : "";
}

bool Cursor::flag(bool otherwise) const {
  if (*this && !json_->is_boolean()) expected("true or false");
  return *this ? json_->get<bool>() : otherwise;
}

// Some tools write every number as a real, so 8.0 is 8.
int64_t Cursor::count(int64_t otherwise, int64_t least, int64_t most) const {
  if (!*this) return otherwise;
  const double rough = json_->is_number() ? json_->get<double>() : NAN;
  if (rough != std::floor(rough) || std::abs(rough) >= 0x1p63) expected("a whole number");
  const auto value = json_->get<int64_t>();
  if (value < least) expected("at least " + grouped(least));
  if (value > most) expected("at most " + grouped(most));
  return value;
}

int Cursor::small_count(int otherwise, int least) const {
  return static_cast<int>(count(otherwise, least, INT32_MAX));
}

uint64_t Cursor::bits() const {
  return json_->is_number_unsigned() ? json_->get<uint64_t>() : count();
}

std::optional<double> Cursor::real() const {
  if (!*this) return {};
  if (json_->is_string() && (word() == "NaN" || word() == "Infinity" || word() == "-Infinity"))
    return {};
  if (!json_->is_number()) expected("a number");
  return json_->get<double>();
}

std::optional<double> Cursor::size() const {
  if (real() && *real() < 0) expected("at least 0");
  return real();
}

}  // namespace ringbench
