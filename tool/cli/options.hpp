// Holds the flags that the command line or a suite gave. Values are kept as text, and each is
// converted, or refused, when it is asked for by its flag's declared name.
#pragma once

#include <map>
#include <memory>

#include "tool/cli/flags.hpp"
#include "tool/cli/values.hpp"
#include "tool/problem/case_fields.hpp"

namespace ringbench {

class Options {
 public:
  // A shorthand sets the flag that it stands for. A second, different value is refused.
  void set(const Flag& flag, const std::string& value);

  // These options, together with those of `weaker` that are not among them.
  Options over(const Options& weaker) const;

  // These options, with this value for the flag in place of any other.
  Options with(std::string_view flag, std::string_view value) const;

  bool has(std::string_view flag) const { return values_.contains(flag); }
  std::optional<std::string> word(std::string_view flag) const;
  // The same without a copy, for a value that may be long. It is empty if the flag is absent.
  std::string_view view(std::string_view flag) const;
  bool on(std::string_view flag) const;
  bool is_none(std::string_view flag) const;  // That word turns off what a model would bring.
  std::optional<int64_t> count(std::string_view flag, int64_t most, int64_t least = 1) const;
  std::optional<std::vector<int64_t>> counts(std::string_view flag, int64_t most) const;
  std::vector<int64_t> lengths(std::string_view flag) const;  // There are none if it is absent.
  std::optional<double> real(std::string_view flag, double least, double most) const;

  // There is no value if the flag is absent or "auto".
  template <class Enum>
  std::optional<Enum> name(std::string_view flag) const {
    if (canonical(word(flag).value_or("auto")) == "auto") return {};
    return parse_name<Enum>(flag, *word(flag));
  }

  // The values that a field's flag gives, as its row says to read them: none if the flag is absent,
  // and more than one only if the field multiplies cases.
  std::vector<FieldValue> field_values(const CaseField& field) const;

 private:
  // All the cases of a suite share a value that is given once, so that a list of many documents is
  // neither copied nor read for each.
  struct Value {
    std::string text;
    std::vector<RepeatedLength> lengths;  // It is filled when it is first asked for.
  };

  std::map<std::string, std::shared_ptr<Value>, std::less<>> values_;
};

}  // namespace ringbench
