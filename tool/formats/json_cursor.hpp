// Reads typed values from a JSON document. A value of the wrong kind is refused as bad input, with
// the path that leads to it.
#pragma once

#include <functional>
#include <map>
#include <optional>

#include "tool/formats/json.hpp"
#include "tool/problem/fail.hpp"
#include "tool/problem/names.hpp"

namespace ringbench {

// What a whole number is if it is absent, and the inclusive range in which it must otherwise lie.
struct CountRule {
  int64_t otherwise = 0;
  int64_t least = 0;
  int64_t most = INT64_MAX;
};

// A place in a document. A field that is absent reads as null, and null reads as empty, 0, false or
// unset unless the caller gives another default.
class Cursor {
 public:
  // `what` names the source in messages. Both arguments must outlive the cursor.
  Cursor(const Json& json, std::string_view what) : json_(&json), what_(what) {}

  // Whether there is a value other than null.
  explicit operator bool() const;
  const Cursor& required() const;

  Cursor operator[](std::string_view key) const;
  bool has(std::string_view key) const;  // This is true of a field that is null, too.
  std::vector<Cursor> items() const;
  std::map<std::string, std::string> words_by_key() const;

  std::string word() const;
  std::vector<std::string> words() const;
  bool flag(bool otherwise = false) const;
  int64_t count(const CountRule& rule = {}) const;
  int small_count(CountRule rule = {}) const;  // It must also fit 32 bits.
  uint64_t unsigned_count() const;             // It may use all 64 bits, as a seed does.
  std::optional<double> real() const;
  std::optional<double> non_negative() const;

  // The value of an enumeration, under any of its spellings.
  template <class Enum>
  Enum name(Enum otherwise) const {
    if (!*this) return otherwise;
    std::vector<std::string_view> known;
    for (const auto& [value, spelt] : spellings<Enum>()) {
      if (spells(spelt)) return value;
      if (name_of(value) == spelt) known.push_back(spelt);
    }
    expected_one_of(known);
  }

  // The same, for a word that only describes a result. One that this version does not know reads as
  // absent, so that it does not cost the user the rest of the file.
  template <class Enum>
  std::optional<Enum> optional_name() const {
    for (const auto& [value, spelt] : spellings<Enum>()) {
      if (spells(spelt)) return value;
    }
    return {};
  }

  // Calls `read` on each item of a list, none of which may be null.
  template <class Read>
  auto each(Read read) const {
    std::vector<std::decay_t<std::invoke_result_t<Read, const Cursor&>>> all;
    for (const Cursor& item : items()) all.push_back(std::invoke(read, item.required()));
    return all;
  }

  // Refuses the value. `kind` completes the words "but must be".
  [[noreturn]] void expected(std::string_view kind) const;

 private:
  Cursor(const Json& json, std::string_view what, std::string path)
      : json_(&json), what_(what), path_(std::move(path)) {}

  bool spells(std::string_view name) const;
  [[noreturn]] void expected_one_of(const std::vector<std::string_view>& names) const;

  const Json* json_;
  std::string_view what_;
  std::string path_;  // For example, "results[0].case.ranks".
};

}  // namespace ringbench
