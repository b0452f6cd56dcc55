// Builds JSON from plain data.
#pragma once

#include <optional>

#include "tool/formats/json.hpp"

namespace ringbench {

// A field of an object. Lists of these compile far faster than the library's nested initialisers.
struct Field {
  template <class T>
  Field(const char* name, const T& given) : key(name), value(given) {}
  template <class T>
  Field(const char* name, const std::optional<T>& given) : key(name) {
    if (given) value = *given;
  }

  const char* key;
  Json value;
};

inline Json object(std::initializer_list<Field> fields) {
  Json json = Json::object();
  for (const Field& field : fields) json[field.key] = field.value;
  return json;
}

template <class T, class Convert>
Json list(const std::vector<T>& items, Convert convert) {
  Json json = Json::array();
  for (const T& item : items) json.push_back(convert(item));
  return json;
}

// null for what is off or absent.
template <class T>
Json unless_off(const T& value) {
  return value == T{} ? Json() : Json(value);
}

}  // namespace ringbench
