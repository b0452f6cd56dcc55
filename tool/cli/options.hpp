// The flags that were given, from the command line or a suite, still as text.
#pragma once

#include <map>

#include "tool/cli/flags.hpp"
#include "tool/cli/values.hpp"

namespace ringbench {

class Options {
 public:
  // Resolves a shorthand. Refuses a second, different value for one flag.
  void set(const Flag& flag, const std::string& value);

  // These, and those of `weaker` that are not among them.
  Options over(const Options& weaker) const;

  bool has(std::string_view flag) const { return values_.contains(flag); }
  std::optional<std::string> word(std::string_view flag) const;
  bool on(std::string_view flag) const;
  std::optional<int64_t> count(std::string_view flag, int64_t most, int64_t least = 1) const;
  std::optional<std::vector<int64_t>> counts(std::string_view flag, int64_t most) const;
  std::optional<double> real(std::string_view flag, double least, double most) const;

  // Unset for "auto".
  template <class Enum>
  std::optional<Enum> name(std::string_view flag) const {
    if (canonical(word(flag).value_or("auto")) == "auto") return {};
    return parse_name<Enum>(flag, *word(flag));
  }

  template <class Enum>
  std::vector<Enum> names(std::string_view flag, Enum otherwise) const {
    if (!has(flag)) return {otherwise};
    std::vector<Enum> list;
    for (const std::string& item : split(*word(flag), ','))
      add_once(list, parse_name<Enum>(flag, item));
    return list;
  }

 private:
  std::map<std::string, std::string, std::less<>> values_;
};

}  // namespace ringbench
