#include "tool/formats/results/case_json.hpp"

#include <nlohmann/json.hpp>

#include "tool/formats/results/case_key.hpp"
#include "tool/problem/case_fields.hpp"

namespace ringbench {
namespace {

constexpr const char* kLayerKey = "layer";

Json field_json(const CaseField& field, const Case& c) {
  if (is_off(field, c)) return {};
  return std::visit([](const auto& value) { return Json(value); }, field.member.get(c));
}

// `json` is not null.
FieldValue field_from(const CaseField& field, const Cursor& json) {
  switch (field.member.kind) {
    case FieldKind::boolean:
      return json.flag();
    case FieldKind::count: {
      const int64_t least = field.zero_is_off ? 0 : field.count.least;
      return json.count({.least = least, .most = field.count.most_in_results});
    }
    case FieldKind::seed:
      return json.unsigned_count();
    case FieldKind::real:
      if (field.real.least < 0) return *json.real();
      return *json.non_negative();
    case FieldKind::lengths:
      return json.each([](const Cursor& length) { return length.count({.most = INT32_MAX}); });
    case FieldKind::pair: {
      std::vector<int64_t> sides = json.each([&](const Cursor& side) {
        return side.count({.least = field.count.least, .most = field.count.most});
      });
      if (sides.size() != 2) json.expected("a list of two numbers");
      return sides;
    }
    case FieldKind::choice:
      if (!field.member.accepts(json.word())) {
        json.expected(join(field.member.names(), ", ", " or "));
      }
      break;
    case FieldKind::word:
      break;
  }
  return json.word();
}

}  // namespace

Json case_json(const Case& c) {
  Json json = Json::object();
  for (const CaseField& field : case_fields()) {
    Json& parent = field.in_layer ? json[kLayerKey] : json;
    parent[field.key] = field_json(field, c);
  }
  if (!c.layer) json[kLayerKey] = nullptr;
  return json;
}

std::string case_key(const Case& c) { return dump_json(case_json(c)); }

Case case_from(const Cursor& json) {
  for (const char* key : {"algorithm", "ranks", "seq_len"}) json[key].required();
  Case c;
  for (const CaseField& field : case_fields()) {
    const Cursor stored = field.in_layer ? json[kLayerKey][field.key] : json[field.key];
    if (stored) {
      field.member.set(c, field_from(field, stored));
    } else {
      field.member.set(c, default_value(field, c));
    }
  }
  return c;
}

}  // namespace ringbench
