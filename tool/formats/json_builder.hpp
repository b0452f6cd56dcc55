// Builds JSON objects and lists from plain data.
#pragma once

#include <nlohmann/json.hpp>
#include <optional>

#include "tool/formats/json.hpp"

namespace ringbench {

// One member of an object. Lists of these compile far faster than the library's nested
// initialisers, provided that the conversions are not inlined at each of their hundreds of uses.
struct JsonMember {
  template <class T>
  [[gnu::noinline]] JsonMember(const char* name, const T& given) : key(name), value(given) {}

  // An unset value is null.
  template <class T>
  [[gnu::noinline]] JsonMember(const char* name, const std::optional<T>& given) : key(name) {
    if (given) value = *given;
  }

  const char* key;
  Json value;
};

// The members keep their order.
inline Json object(std::initializer_list<JsonMember> members) {
  Json json = Json::object();
  for (const JsonMember& member : members) json[member.key] = member.value;
  return json;
}

template <class T, class Convert>
Json list(const std::vector<T>& items, Convert convert) {
  Json json = Json::array();
  for (const T& item : items) json.push_back(convert(item));
  return json;
}

// The converted value, or null if it is unset.
template <class T, class Convert>
Json if_set(const std::optional<T>& value, Convert convert) {
  if (!value) return {};
  return convert(*value);
}

// The value, or null if it is 0 or empty, which is how an option says that it is off.
template <class T>
Json unless_off(const T& value) {
  if (value == T{}) return {};
  return Json(value);
}

}  // namespace ringbench
