#include "tool/formats/json.hpp"

#include <rapidjson/encodedstream.h>
#include <rapidjson/memorystream.h>

#include <algorithm>
#include <nlohmann/json.hpp>
#include <set>

#include "tool/problem/fail.hpp"

namespace ringbench {
namespace {

// An output stream for RapidJSON's encoder.
struct Utf8Output {
  void Put(char byte) { bytes += byte; }

  std::string bytes;
};

std::string as_utf8(std::string_view content, std::string_view what) {
  rapidjson::MemoryStream bytes(content.data(), content.size());
  rapidjson::AutoUTFInputStream<unsigned, rapidjson::MemoryStream> input(bytes);
  // The parser checks UTF-8 itself, and names the line and the column of a wrong byte.
  if (input.GetType() == rapidjson::kUTF8) return std::string(content);

  Utf8Output output;
  while (input.Peek() != 0) {
    unsigned code = 0;
    if (!rapidjson::AutoUTF<unsigned>::Decode(input, &code)) {
      refuse("{} is not valid JSON: line {} has ill-formed UTF-16 or UTF-32; save it as UTF-8",
             what, std::ranges::count(output.bytes, '\n') + 1);
    }
    rapidjson::UTF8<>::Encode(output, code);
  }
  return std::move(output.bytes);
}

// The length of the NaN, Infinity or -Infinity with which `rest` begins, or 0 if there is none.
size_t non_finite_length(std::string_view rest) {
  for (const std::string_view word : {"NaN", "Infinity", "-Infinity"}) {
    if (rest.starts_with(word)) return word.size();
  }
  return 0;
}

// The length of the string or comment with which `rest` begins, or 0 if there is none. It may
// exceed that of `rest`, if the string or comment is never closed.
size_t string_or_comment_length(std::string_view rest) {
  if (rest.starts_with("//")) return rest.find('\n');
  if (rest.starts_with("/*")) return std::min(rest.find("*/", 2), rest.size()) + 2;
  if (!rest.starts_with('"')) return 0;
  size_t at = 1;
  while (at < rest.size() && rest[at] != '"') at += rest[at] == '\\' ? 2 : 1;
  return at + 1;
}

std::string with_non_finite_quoted(std::string_view rest) {
  std::string quoted;
  while (!rest.empty()) {
    size_t length = non_finite_length(rest);
    if (length > 0) {
      quoted += text("\"{}\"", rest.substr(0, length));
    } else {
      length = std::clamp<size_t>(string_or_comment_length(rest), 1, rest.size());
      quoted += rest.substr(0, length);
    }
    rest.remove_prefix(length);
  }
  return quoted;
}

// The library's message, such as "parse error at line 3, column 7: ...", without its prefix and
// without the raw bytes that it quotes.
std::string cause_of(const Json::exception& error) {
  constexpr size_t kLongest = 200;
  std::string_view message = error.what();
  message = message.substr(message.find("] ") + 2);
  return std::string(message.substr(0, std::min(message.find("; last read"), kLongest)));
}

// Builds a document from the parser's events. The library's own builders search an object at each
// key and a list at each object's end, which takes minutes for a few megabytes.
class DocumentBuilder {
 public:
  DocumentBuilder(Json& root, std::string_view source, std::string_view what)
      : root_(root), source_(source), what_(what) {}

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
    Container done = close();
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

  // The last of the `bytes_read` is the one that the parser could not take.
  bool parse_error(size_t bytes_read, const std::string& /*token*/,
                   const Json::exception& error) const {
    std::string cause = cause_of(error);
    if (non_finite_length(source_.substr(std::min(bytes_read - 1, source_.size()))) > 0)
      cause += "; JSON has no NaN or Infinity, so write a number or null";
    refuse("{} is not valid JSON: {}", what_, cause);
  }

 private:
  // An object or a list whose end has not been read yet.
  struct Container {
    Json value;
    std::vector<std::pair<std::string, Json>> members;  // An object's, kept apart until it ends.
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

  Container close() {
    Container last = std::move(open_.back());
    open_.pop_back();
    return last;
  }

  Json& root_;
  std::string_view source_;
  std::string_view what_;
  std::vector<Container> open_;  // The outermost comes first.
};

Json parse_utf8(const std::string& source, std::string_view what) {
  Json root;
  DocumentBuilder builder(root, source, what);
  Json::sax_parse(source, &builder, Json::input_format_t::json, /*strict=*/true,
                  /*ignore_comments=*/true);
  return root;
}

std::string dump_indented(const Json& json, int indent) {
  return json.dump(indent, ' ', /*ensure_ascii=*/false, Json::error_handler_t::replace);
}

}  // namespace

Json parse_json(std::string_view content, std::string_view what) {
  return parse_utf8(as_utf8(content, what), what);
}

Json parse_python_json(std::string_view content, std::string_view what) {
  return parse_utf8(with_non_finite_quoted(as_utf8(content, what)), what);
}

std::string dump_json(const Json& json) { return dump_indented(json, /*indent=*/-1); }

std::string dump_json_file(const Json& json) { return dump_indented(json, /*indent=*/1) + "\n"; }

std::string plain_text(const Json& value) {
  if (value.is_string()) return value.get_ref<const std::string&>();
  return dump_json(value);
}

}  // namespace ringbench
