// JSON as people's editors and shells save it. Only formats/ includes this.
#pragma once

#include <nlohmann/json.hpp>
#include <string_view>

namespace ringbench {

using Json = nlohmann::ordered_json;

constexpr int kMaxJsonDepth = 64;

// Takes UTF-8 or UTF-16, with or without a byte-order mark, and comments. Python's NaN, Infinity
// and -Infinity become those strings. Refuses a key given twice in one object. `what` names the
// source in messages.
Json parse_json(std::string_view content, std::string_view what);

// Text that is not UTF-8 is written with replacement characters.
std::string dump_json(const Json& json, int indent = -1);

}  // namespace ringbench
