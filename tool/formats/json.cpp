#include "tool/formats/json.hpp"

#include <set>

#include "tool/problem/errors.hpp"

namespace ringbench {
namespace {

// JSON begins with an ASCII character, so UTF-16 shows in its first two bytes. Characters beyond
// ASCII can only be inside strings, where their escapes mean the same.
std::string narrowed(std::string_view content) {
  if (content.size() < 2 || content.size() % 2 != 0) return std::string(content);
  const bool little = content.starts_with("\xff\xfe") || (content[0] != 0 && content[1] == 0);
  const bool big = content.starts_with("\xfe\xff") || (content[0] == 0 && content[1] != 0);
  if (!little && !big) return std::string(content);
  std::string ascii;
  for (size_t at = 0; at < content.size(); at += 2) {
    const auto byte = [&](size_t i) { return static_cast<unsigned char>(content[at + i]); };
    const unsigned unit = little ? byte(0) | byte(1) << 8 : byte(1) | byte(0) << 8;
    if (at == 0 && unit == 0xfeff) continue;
    ascii += unit < 0x80 ? std::string(1, static_cast<char>(unit)) : text("\\u{:04x}", unit);
  }
  return ascii;
}

// "at line 3, column 7: unexpected ...", without the library's prefix or a dump of raw bytes.
std::string cause_of(const Json::exception& error) {
  std::string_view message = error.what();
  message = message.substr(message.find("] ") + 2);
  return std::string(message.substr(0, std::min<size_t>(message.find("; last read"), 200)));
}

}  // namespace

Json parse_json(std::string_view content, std::string_view what) {
  std::vector<std::set<std::string>> open_objects;
  const auto watch = [&](int depth, Json::parse_event_t event, Json& parsed) {
    using Event = Json::parse_event_t;
    if (depth > kMaxJsonDepth) refuse("{} nests deeper than {} levels", what, kMaxJsonDepth);
    if (event == Event::object_start) open_objects.emplace_back();
    if (event == Event::object_end) open_objects.pop_back();
    if (event == Event::key && !open_objects.back().insert(parsed.get<std::string>()).second) {
      refuse("{} gives {} twice; keep one", what, quote(parsed.get<std::string>()));
    }
    return true;
  };
  try {
    return Json::parse(narrowed(content), watch, true, true);
  } catch (const Json::exception& error) {
    refuse("{} is not valid JSON: {}", what, cause_of(error));
  }
}

std::string dump_json(const Json& json, int indent) {
  return json.dump(indent, ' ', false, Json::error_handler_t::replace);
}

}  // namespace ringbench
