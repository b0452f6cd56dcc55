#include "tool/check/reading/capture_record.hpp"

#include <charconv>

#include "tool/problem/fail.hpp"

namespace ringbench {
namespace {

constexpr std::string_view kCaptureVersion = "1";

constexpr auto kCaptureSettingNames = std::to_array<const char*>(
    {"layout", "shards", "ring-seq-size", "dtype", "mask", "window", "window-size", "causal-align",
     "chunk", "block-causal", "lengths", "query-lengths", "documents", "query-documents", "scale",
     "softcap", "latent", "kv-dtype"});

struct CaptureMetadata {
  const std::map<std::string, std::string>& values;
  const std::string& path;

  [[noreturn]] void refuse_value(const std::string& key) const {
    refuse("the capture in {} is damaged: its {} is {}; capture it again", quote(path), key,
           values.contains(key) ? quote(values.at(key)) : "missing");
  }

  std::string word_or_empty(const std::string& key) const {
    return values.contains(key) ? values.at(key) : "";
  }

  std::string word(const std::string& key) const {
    if (word_or_empty(key).empty()) refuse_value(key);
    return values.at(key);
  }

  int64_t count(const std::string& key, int64_t least, int64_t most) const {
    const std::string digits = word(key);
    const char* end = digits.data() + digits.size();
    int64_t value = 0;
    const auto [stop, error] = std::from_chars(digits.data(), end, value);
    if (error != std::errc() || stop != end || value < least || value > most) refuse_value(key);
    return value;
  }

  // The time is printed without quotes, so it may hold nothing else.
  std::string time() const {
    constexpr size_t kLongest = 32;
    std::string written = word("time");
    if (written.size() > kLongest ||
        written.find_first_not_of("0123456789-T:.Z") != std::string::npos)
      refuse_value("time");
    return written;
  }
};

}  // namespace

std::optional<CaptureRecord> capture_record_of(const TensorFile& file, const std::string& path) {
  const auto version = file.metadata.find("ringbench_capture");
  if (version == file.metadata.end()) return {};
  if (version->second != kCaptureVersion) {
    refuse("{} is a capture of version {}, but this ringbench reads version {}; upgrade it",
           quote(path), quote(version->second), kCaptureVersion);
  }
  const CaptureMetadata metadata{.values = file.metadata, .path = path};
  CaptureRecord record{.path = path};
  for (const auto& [name, tensor] : file.tensors) record.tensors.push_back(name);
  for (const char* name : kCaptureSettingNames) {
    if (file.metadata.contains(name)) record.settings[name] = metadata.word(name);
  }
  record.ranks = metadata.count("ranks", 1, INT32_MAX);
  record.rank = metadata.count("rank", 0, record.ranks - 1);
  record.world = metadata.count("world", record.ranks, INT32_MAX);
  record.group = metadata.word_or_empty("group");
  record.run = metadata.word("run");
  record.folder = metadata.word("folder");
  record.call = metadata.count("call", 1, INT64_MAX);
  record.group_call = metadata.count("group_call", 1, INT64_MAX);
  record.backward = metadata.count("backward", 0, INT64_MAX);
  record.time = metadata.time();
  record.note = metadata.word_or_empty("note");
  record.lost_gradients = split(metadata.word_or_empty("lost_gradients"), ',');
  std::erase(record.lost_gradients, "");
  return record;
}

}  // namespace ringbench
