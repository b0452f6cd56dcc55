// A place in a JSON document. A value of the wrong kind is refused with the path that leads to it.
#pragma once

#include <optional>

#include "tool/formats/json.hpp"
#include "tool/problem/fail.hpp"
#include "tool/problem/names.hpp"

namespace ringbench {

// A field that is absent reads as null, and null as the default that is given.
class Cursor {
 public:
  // `what` names the source in messages. Both must outlive the cursor.
  Cursor(const Json& json, std::string_view what) : json_(&json), what_(what) {}

  explicit operator bool() const { return !json_->is_null(); }
  const Cursor& required() const;

  Cursor operator[](const char* key) const;
  std::vector<Cursor> items() const;
  std::map<std::string, std::string> words_by_key() const;

  std::string word() const;
  bool flag(bool otherwise = false) const;
  int64_t count(int64_t otherwise = 0, int64_t least = 0, int64_t most = INT64_MAX) const;
  int small_count(int otherwise = 0, int least = 0) const;
  uint64_t bits() const;
  std::optional<double> real() const;  // unset if it is not finite
  std::optional<double> size() const;  // a real that is not negative

  template <class Enum>
  Enum name(Enum otherwise) const {
    if (!*this) return otherwise;
    std::vector<std::string_view> known;
    for (const auto& [value, spelt] : spellings<Enum>()) {
      if (canonical(word()) == canonical(spelt)) return value;
      if (name_of(value) == spelt) known.push_back(spelt);
    }
    expected(join(known, ", ", " or "));
  }

  template <class Enum>
  std::optional<Enum> optional_name() const {
    if (!*this) return {};
    return name(Enum{});
  }

  template <class Read>
  auto each(Read read) const {
    std::vector<std::decay_t<std::invoke_result_t<Read, const Cursor&>>> all;
    for (const Cursor& item : items()) all.push_back(std::invoke(read, item.required()));
    return all;
  }

  [[noreturn]] void expected(std::string_view kind) const;

 private:
  Cursor(const Json& json, std::string_view what, std::string path)
      : json_(&json), what_(what), path_(std::move(path)) {}

  const Json* json_;
  std::string_view what_;
  std::string path_;
};

}  // namespace ringbench
