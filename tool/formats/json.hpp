// Parses JSON in the forms in which people's editors and shells save it, and writes it as text.
// Only formats/ includes this. A file that handles values also includes <nlohmann/json.hpp>, which
// is slow to compile.
#pragma once

#include <nlohmann/json_fwd.hpp>
#include <string>
#include <string_view>

namespace ringbench {

using Json = nlohmann::ordered_json;

constexpr int kMaxJsonDepth = 64;

// Takes UTF-8, UTF-16 or UTF-32, with or without a byte-order mark, and skips comments. It refuses
// a key that is given twice in one object. `what` names the source in messages.
Json parse_json(std::string_view content, std::string_view what);

// As parse_json, but also takes the bare words NaN, Infinity and -Infinity, which Python writes
// although JSON has no such numbers. They become strings.
Json parse_python_json(std::string_view content, std::string_view what);

// Both write text that is not UTF-8 with replacement characters, and a number that is not finite as
// null. The first gives one line. The second indents, and ends with a line break.
std::string dump_json(const Json& json);
std::string dump_json_file(const Json& json);

// A string's own text, without quotes, or the JSON of any other value.
std::string plain_text(const Json& value);

}  // namespace ringbench
