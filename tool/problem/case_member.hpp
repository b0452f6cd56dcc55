// Reads and writes a member of Case without knowing its C++ type, so that members of every type
// can be rows of one table (case_fields.hpp).
#pragma once

#include <variant>

#include "tool/problem/case.hpp"
#include "tool/problem/names.hpp"

namespace ringbench {

// Each kind is held by the type of FieldValue that is named beside it.
enum class FieldKind {
  boolean,  // bool
  count,    // int64_t
  seed,     // uint64_t
  real,     // double
  lengths,  // std::vector<int64_t>
  pair,     // std::vector<int64_t>: the two sides of a WindowSize
  choice,   // std::string: the name of an enum's value
  word,     // std::string
};

using FieldValue = std::variant<bool, int64_t, uint64_t, double, std::vector<int64_t>, std::string>;

struct CaseMember {
  FieldKind kind = FieldKind::boolean;
  FieldValue (*get)(const Case& c) = nullptr;

  // The value must be of the member's kind. A choice takes any spelling that it accepts.
  void (*set)(Case& c, const FieldValue& value) = nullptr;

  // Only a choice has these.
  std::vector<std::string> (*names)() = nullptr;
  bool (*accepts)(std::string_view spelling) = nullptr;
};

template <class T>
constexpr FieldKind field_kind_of() {
  if constexpr (std::is_same_v<T, bool>) {
    return FieldKind::boolean;
  } else if constexpr (std::is_same_v<T, int> || std::is_same_v<T, int64_t>) {
    return FieldKind::count;
  } else if constexpr (std::is_same_v<T, uint64_t>) {
    return FieldKind::seed;
  } else if constexpr (std::is_same_v<T, double>) {
    return FieldKind::real;
  } else if constexpr (std::is_same_v<T, std::vector<int64_t>>) {
    return FieldKind::lengths;
  } else if constexpr (std::is_same_v<T, WindowSize>) {
    return FieldKind::pair;
  } else if constexpr (std::is_enum_v<T>) {
    return FieldKind::choice;
  } else {
    static_assert(std::is_same_v<T, std::string>, "a member of this type needs a new FieldKind");
    return FieldKind::word;
  }
}

// `path` leads from a case to the member: &Case::heads, or &Case::layer and then &Layer::dim.
template <auto... path>
class CaseMemberAt {
 public:
  static constexpr CaseMember describe() {
    CaseMember member{.kind = kKind, .get = get, .set = set};
    if constexpr (kKind == FieldKind::choice) {
      member.names = all_names<T>;
      member.accepts = [](std::string_view word) { return value_named<T>(word).has_value(); };
    }
    return member;
  }

 private:
  using T = std::remove_reference_t<decltype((std::declval<Case&>().*....*path))>;
  static constexpr FieldKind kKind = field_kind_of<T>();

  static FieldValue get(const Case& c) {
    const T& member = (c.*....*path);
    if constexpr (kKind == FieldKind::choice) {
      return std::string(name_of(member));
    } else if constexpr (kKind == FieldKind::count) {
      return int64_t{member};
    } else if constexpr (kKind == FieldKind::pair) {
      return std::vector{member.left, member.right};
    } else {
      return member;
    }
  }

  static void set(Case& c, const FieldValue& value) {
    T& member = (c.*....*path);
    if constexpr (kKind == FieldKind::choice) {
      member = value_named<T>(std::get<std::string>(value)).value();
    } else if constexpr (kKind == FieldKind::count) {
      member = static_cast<T>(std::get<int64_t>(value));
    } else if constexpr (kKind == FieldKind::pair) {
      const auto& sides = std::get<std::vector<int64_t>>(value);
      member = {.left = sides.at(0), .right = sides.at(1)};
    } else {
      member = std::get<T>(value);
    }
  }
};

template <auto... path>
constexpr CaseMember case_member() {
  return CaseMemberAt<path...>::describe();
}

}  // namespace ringbench
