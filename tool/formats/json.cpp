#include "tool/formats/json.hpp"

#include <set>

#include "tool/problem/fail.hpp"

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

// The end of the string or comment that begins at `at`, or `at` if none does.
size_t past_text(std::string_view json, size_t at) {
  const std::string_view rest = json.substr(at);
  if (rest.starts_with("//")) return std::min(json.find('\n', at), json.size());
  if (rest.starts_with("/*")) return std::min(json.find("*/", at + 2), json.size() - 2) + 2;
  if (!rest.starts_with('"')) return at;
  for (++at; at < json.size() && json[at] != '"'; ++at) at += json[at] == '\\' ? 1 : 0;
  return std::min(at + 1, json.size());
}

// Python writes numbers that are not finite as bare words, which the library does not read.
std::string with_non_finite_quoted(std::string json) {
  if (json.find("Infinity") == std::string::npos && json.find("NaN") == std::string::npos)
    return json;
  std::string quoted;
  for (size_t at = 0; at < json.size();) {
    size_t end = std::max(past_text(json, at), at + 1);
    std::string_view mark;
    for (const std::string_view word : {"NaN", "Infinity", "-Infinity"}) {
      if (!std::string_view(json).substr(at).starts_with(word)) continue;
      end = at + word.size();
      mark = "\"";
    }
    quoted.append(mark).append(json, at, end - at).append(mark);
    at = end;
  }
  return quoted;
}

// Takes the parser's events. The library's own builders search an object at each key and a list at
// each object's end, which takes minutes for a few megabytes.
class Builder {
 public:
  Builder(Json& root, std::string_view what) : root_(root), what_(what) {}

  bool null() { return add(nullptr); }
  bool boolean(bool value) { return add(value); }
  bool number_integer(int64_t value) { return add(value); }
  bool number_unsigned(uint64_t value) { return add(value); }
  bool number_float(double value, const std::string& /*digits*/) { return add(value); }
  bool string(std::string& value) { return add(std::move(value)); }
  static bool binary(const Json::binary_t& /*value*/) { return false; }

  bool start_object(size_t /*size*/) { return open(Json::object()); }
  bool start_array(size_t /*size*/) { return open(Json::array()); }
  bool end_array() { return add(close().value); }

  bool end_object() {
    Open done = close();
    auto& members = done.value.get_ref<Json::object_t&>();
    members.reserve(done.members.size());
    for (auto& [name, value] : done.members)
      members.emplace_back(std::move(name), std::move(value));
    return add(std::move(done.value));
  }

  bool key(const std::string& name) {
    if (!open_.back().keys.insert(name).second)
      refuse("{} gives {} twice; keep one", what_, quote(name));
    open_.back().members.emplace_back(name, nullptr);
    return true;
  }

  bool parse_error(size_t /*at*/, const std::string& /*token*/,
                   const Json::exception& error) const {
    refuse("{} is not valid JSON: {}", what_, cause_of(error));
  }

 private:
  struct Open {
    Json value;
    std::vector<std::pair<std::string, Json>> members;  // of an object, until it ends
    std::set<std::string> keys;
  };

  bool add(Json value) {
    if (open_.empty()) {
      root_ = std::move(value);
    } else if (open_.back().value.is_array()) {
      open_.back().value.push_back(std::move(value));
    } else {
      open_.back().members.back().second = std::move(value);
    }
    return true;
  }

  bool open(Json empty) {
    if (std::ssize(open_) >= kMaxJsonDepth)
      refuse("{} nests deeper than {} levels", what_, kMaxJsonDepth);
    open_.emplace_back().value = std::move(empty);
    return true;
  }

  Open close() {
    Open last = std::move(open_.back());
    open_.pop_back();
    return last;
  }

  Json& root_;
  std::string_view what_;
  std::vector<Open> open_;  // from the outermost object or list inwards
};

}  // namespace

Json parse_json(std::string_view content, std::string_view what) {
  Json root;
  Builder builder(root, what);
  Json::sax_parse(with_non_finite_quoted(narrowed(content)), &builder, Json::input_format_t::json,
                  true, true);
  return root;
}

std::string dump_json(const Json& json, int indent) {
  return json.dump(indent, ' ', false, Json::error_handler_t::replace);
}

}  // namespace ringbench
