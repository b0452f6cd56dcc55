// The keys of a model's config.json that describe its language model, under any of their spellings.
#pragma once

#include <map>
#include <optional>

#include "tool/formats/json.hpp"
#include "tool/problem/fail.hpp"

namespace ringbench {

class ConfigKeys {
 public:
  using Names = std::initializer_list<std::string_view>;

  struct Entry {
    std::string key;  // as the file writes it
    const Json* value;
  };

  // Both must outlive it. `what` names the file in messages.
  ConfigKeys(const Json& root, std::string_view what);

  // The first of `names` that is there and not null. Case, '_' and '-' are ignored.
  std::optional<Entry> find(Names names) const;

  // Numbers may be written as 32.0 or "32". A list with one for each layer is a count if they are
  // all the same, and otherwise there is none.
  std::optional<int64_t> count(Names names, int64_t most, int64_t least = 1) const;
  int64_t count(const Entry& entry, int64_t most, int64_t least = 1) const;
  std::optional<bool> is_on(Names names) const;
  std::string word(Names names) const;  // in canonical form; empty if there is none

  std::string_view what() const { return what_; }
  [[noreturn]] void expected(const Entry& entry, std::string_view kind) const;
  [[noreturn]] void lacks(std::string_view key, std::string_view flag) const;

 private:
  void take(const Json& object);

  std::map<std::string, Entry> entries_;  // by their folded keys
  std::string_view what_;
  std::string place_;  // "text_config.", where the keys are nested
};

}  // namespace ringbench
