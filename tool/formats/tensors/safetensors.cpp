#include "tool/formats/tensors/safetensors.hpp"

#include <algorithm>
#include <array>
#include <bit>

#include "tool/formats/files.hpp"
#include "tool/formats/json_builder.hpp"
#include "tool/problem/fail.hpp"

namespace ringbench {
namespace {

static_assert(std::endian::native == std::endian::little);

constexpr uint64_t kMaxHeaderBytes = 4 << 20;

struct SafetensorsType {
  std::string_view name;
  Stored type;
};

constexpr std::array kSafetensorsTypes = {
    SafetensorsType{.name = "BF16", .type = Stored::bf16},
    SafetensorsType{.name = "F16", .type = Stored::fp16},
    SafetensorsType{.name = "F32", .type = Stored::fp32},
    SafetensorsType{.name = "F64", .type = Stored::fp64},
    SafetensorsType{.name = "F8_E4M3", .type = Stored::fp8},
    SafetensorsType{.name = "BOOL", .type = Stored::boolean},
    SafetensorsType{.name = "I8", .type = Stored::int8},
    SafetensorsType{.name = "I16", .type = Stored::int16},
    SafetensorsType{.name = "I32", .type = Stored::int32},
    SafetensorsType{.name = "I64", .type = Stored::int64},
    SafetensorsType{.name = "U8", .type = Stored::uint8},
    SafetensorsType{.name = "U16", .type = Stored::uint16},
    SafetensorsType{.name = "U32", .type = Stored::uint32},
    SafetensorsType{.name = "U64", .type = Stored::uint64},
};

Stored safetensors_type(std::string_view name) {
  for (const SafetensorsType& row : kSafetensorsTypes) {
    if (row.name == name) return row.type;
  }
  return Stored::other;
}

std::string_view safetensors_name(Stored type) {
  for (const SafetensorsType& row : kSafetensorsTypes) {
    if (row.type == type) return row.name;
  }
  fail("a tensor has a type that safetensors has no name for");
}

[[noreturn]] void refuse_entry(const std::string& what, std::string_view key) {
  refuse("{} has no valid \"{}\"", what, key);
}

std::vector<int64_t> counts_of(const Json& entry, const std::string& key, const std::string& what) {
  const auto items = entry.find(key);
  if (items == entry.end() || !items->is_array()) refuse_entry(what, key);
  std::vector<int64_t> counts;
  for (const Json& item : *items) {
    if (!item.is_number_unsigned() || item.get<uint64_t>() > uint64_t{INT64_MAX})
      refuse_entry(what, key);
    counts.push_back(item.get<int64_t>());
  }
  return counts;
}

// Reads one tensor's entry of the header. `data` is all that follows the header.
StoredTensor parse_entry(const Json& entry, std::string_view data, const std::string& what) {
  const auto dtype = entry.find("dtype");
  if (dtype == entry.end() || !dtype->is_string()) refuse_entry(what, "dtype");
  const std::string type_name = plain_text(*dtype);

  const std::vector<int64_t> offsets = counts_of(entry, "data_offsets", what);
  if (offsets.size() != 2 || offsets[0] > offsets[1]) refuse_entry(what, "data_offsets");
  if (offsets[1] > std::ssize(data)) {
    refuse("{} ends at byte {} of the data, but there are only {}; the file is truncated", what,
           offsets[1], data.size());
  }

  StoredTensor tensor{.type = safetensors_type(type_name),
                      .shape = counts_of(entry, "shape", what),
                      .bytes = data.substr(offsets[0], offsets[1] - offsets[0])};
  if (tensor.type != Stored::other &&
      dense_bytes(tensor.shape, tensor.type) != tensor.bytes.size()) {
    refuse("{} has {} bytes, which does not fit {} of shape {}", what, tensor.bytes.size(),
           type_name, quote(join(tensor.shape)));
  }
  return tensor;
}

// The format demands that each byte of the data belongs to exactly one tensor, so a gap or an
// overlap means that the header is damaged.
void require_tiling(const TensorFile& file, std::string_view data, const std::string& what) {
  std::vector<std::pair<size_t, size_t>> extents;  // Each is an offset and a size, in bytes.
  extents.reserve(file.tensors.size() + 1);
  for (const auto& [name, tensor] : file.tensors) {
    extents.emplace_back(tensor.bytes.data() - data.data(), tensor.bytes.size());
  }
  extents.emplace_back(data.size(), 0);
  std::sort(extents.begin(), extents.end());
  size_t covered = 0;
  for (const auto& [offset, size] : extents) {
    if (offset < covered)
      refuse("{} is damaged: two tensors overlap at byte {} of the data", what, offset);
    if (offset > covered)
      refuse("{} is damaged: no tensor owns the bytes at byte {} of the data", what, covered);
    covered = offset + size;
  }
}

}  // namespace

size_t safetensors_header_bytes(std::string_view start) {
  uint64_t length = 0;
  start.copy(reinterpret_cast<char*>(&length), sizeof length);
  return sizeof length + std::min(length, kMaxHeaderBytes);
}

TensorFile parse_safetensors(std::string_view content, const std::string& what) {
  uint64_t header_bytes = 0;
  if (content.size() < sizeof header_bytes + 2) {
    refuse("{} has only {}; it is truncated or not a safetensors file", what,
           counted(std::ssize(content), "byte"));
  }
  std::memcpy(&header_bytes, content.data(), sizeof header_bytes);
  content.remove_prefix(sizeof header_bytes);
  if (content.front() != '{') {
    refuse("{} is not a safetensors, .npz or .npy file; save it with safetensors.torch.save_file",
           what);
  }
  if (header_bytes > content.size()) {
    refuse("{} claims a header of {} bytes, more than it holds; the file is truncated", what,
           header_bytes);
  }
  if (header_bytes > kMaxHeaderBytes) {
    refuse("{} claims a header of {} bytes, more than the limit of {}", what, header_bytes,
           bytes_text(kMaxHeaderBytes));
  }

  // It is parsed from a copy, because a mapped file can change meanwhile.
  const Json header =
      parse_json(std::string(content.substr(0, header_bytes)), "the header of " + what);
  const std::string_view data = content.substr(header_bytes);
  TensorFile file;
  for (const auto& [name, entry] : header.items()) {
    if (name != "__metadata__") {
      file.tensors[name] = parse_entry(entry, data, text("tensor {} in {}", quote(name), what));
      continue;
    }
    for (const auto& [key, value] : entry.items()) {
      if (value.is_string()) file.metadata[key] = plain_text(value);
    }
  }
  require_tiling(file, data, what);
  return file;
}

void write_safetensors(const std::string& path, const TensorFile& file,
                       const std::function<void()>& poll) {
  Json header = Json::object();
  if (!file.metadata.empty()) header["__metadata__"] = file.metadata;
  std::vector<std::string_view> data;
  size_t offset = 0;
  // The widest elements come first, so that every tensor is aligned.
  for (const uint64_t width : {8, 4, 2, 1}) {
    for (const auto& [name, tensor] : file.tensors) {
      if (stored_bytes(tensor.type) != width) continue;
      const size_t end = offset + tensor.bytes.size();
      header[name] = object({{"dtype", safetensors_name(tensor.type)},
                             {"shape", tensor.shape},
                             {"data_offsets", std::array{offset, end}}});
      data.push_back(tensor.bytes);
      offset = end;
    }
  }
  std::string json = dump_json(header);
  json.resize(round_up(std::ssize(json), 8), ' ');
  const auto length = std::bit_cast<std::array<char, 8>>(uint64_t{json.size()});

  std::vector<std::string_view> parts = {{length.data(), length.size()}, json};
  parts.insert(parts.end(), data.begin(), data.end());
  replace_file(path, parts, poll);
}

}  // namespace ringbench
