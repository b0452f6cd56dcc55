#include "tool/formats/tensors/safetensors.hpp"

#include <algorithm>
#include <array>
#include <bit>

#include "tool/formats/files.hpp"
#include "tool/formats/json.hpp"
#include "tool/problem/fail.hpp"

namespace ringbench {
namespace {

static_assert(std::endian::native == std::endian::little);

constexpr uint64_t kMaxHeaderBytes = 4 << 20;

struct ElementType {
  std::string_view name;
  Stored type;
  uint64_t bytes;
};

constexpr std::array<ElementType, 6> kElementTypes = {{{"BF16", Stored::bf16, 2},
                                                       {"F16", Stored::fp16, 2},
                                                       {"F32", Stored::fp32, 4},
                                                       {"F64", Stored::fp64, 8},
                                                       {"I32", Stored::int32, 4},
                                                       {"I64", Stored::int64, 8}}};

const ElementType& element_type(Stored type) {
  return *std::ranges::find(kElementTypes, type, &ElementType::type);
}

std::vector<int64_t> counts_of(const Json& entry, const char* key, const std::string& what) {
  const auto is_count = [](const Json& n) {
    return n.is_number_unsigned() && n.get<uint64_t>() <= uint64_t{INT64_MAX};
  };
  const auto list = entry.find(key);
  if (list == entry.end() || !list->is_array() ||
      !std::all_of(list->begin(), list->end(), is_count)) {
    refuse("{} has no valid \"{}\"", what, key);
  }
  return list->get<std::vector<int64_t>>();
}

StoredTensor parse_entry(const Json& entry, std::string_view data, const std::string& what) {
  if (!entry.is_object() || !entry.contains("dtype") || !entry["dtype"].is_string()) {
    refuse("{} has no valid \"dtype\"", what);
  }
  const std::vector<int64_t> offsets = counts_of(entry, "data_offsets", what);
  if (offsets.size() != 2 || offsets[0] > offsets[1])
    refuse("{} has no valid \"data_offsets\"", what);
  if (offsets[1] > std::ssize(data)) {
    refuse("{} ends at byte {} of the data, but there are only {}; the file is truncated", what,
           offsets[1], data.size());
  }
  StoredTensor tensor{Stored::other, counts_of(entry, "shape", what),
                      data.substr(offsets[0], offsets[1] - offsets[0])};
  const auto* known =
      std::ranges::find(kElementTypes, entry["dtype"].get<std::string>(), &ElementType::name);
  if (known == kElementTypes.end()) return tensor;

  tensor.type = known->type;
  if (dense_bytes(tensor.shape, known->bytes) != tensor.bytes.size()) {
    refuse("{} has {} bytes, which does not fit {} of shape {}", what, tensor.bytes.size(),
           known->name, quote(join(tensor.shape)));
  }
  return tensor;
}

// The format demands that the tensors tile the data: anything else means a damaged header.
void require_tiling(const TensorFile& file, std::string_view data, const std::string& what) {
  std::vector<std::pair<const char*, size_t>> extents;
  extents.reserve(file.tensors.size());
  for (const auto& [name, tensor] : file.tensors) {
    extents.emplace_back(tensor.bytes.data(), tensor.bytes.size());
  }
  extents.emplace_back(data.data() + data.size(), 0);
  std::ranges::sort(extents);
  const char* next = data.data();
  for (const auto& [begin, size] : extents) {
    if (begin != next) {
      refuse("{} is damaged: {} at byte {} of the data", what,
             begin < next ? "two tensors overlap" : "no tensor owns the bytes",
             std::min(begin, next) - data.data());
    }
    next = begin + size;
  }
}

}  // namespace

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
  if (header_bytes > content.size() || header_bytes > kMaxHeaderBytes) {
    refuse("{} claims a header of {} bytes, more than {}", what, header_bytes,
           header_bytes > content.size() ? "it holds; the file is truncated"
                                         : "the limit of " + bytes_text(kMaxHeaderBytes));
  }

  const Json header = parse_json(content.substr(0, header_bytes), "the header of " + what);
  const std::string_view data = content.substr(header_bytes);
  TensorFile file;
  for (const auto& [name, entry] : header.items()) {
    if (name != "__metadata__") {
      file.tensors[name] = parse_entry(entry, data, text("tensor {} in {}", quote(name), what));
      continue;
    }
    for (const auto& [key, value] : entry.items()) {
      if (value.is_string()) file.metadata[key] = value.get<std::string>();
    }
  }
  require_tiling(file, data, what);
  return file;
}

void write_safetensors(const std::string& path, const TensorFile& file) {
  Json header = Json::object();
  if (!file.metadata.empty()) header["__metadata__"] = file.metadata;
  std::vector<std::string_view> parts(2);
  size_t offset = 0;
  for (const uint64_t width : {8, 4, 2}) {  // widest first, so that every tensor is aligned
    for (const auto& [name, tensor] : file.tensors) {
      const ElementType& type = element_type(tensor.type);
      if (type.bytes != width) continue;
      header[name] = {{"dtype", type.name},
                      {"shape", tensor.shape},
                      {"data_offsets", {offset, offset + tensor.bytes.size()}}};
      offset += tensor.bytes.size();
      parts.push_back(tensor.bytes);
    }
  }
  std::string json = dump_json(header);
  json.resize(round_up(std::ssize(json), 8), ' ');
  const auto length = std::bit_cast<std::array<char, 8>>(uint64_t{json.size()});
  parts[0] = {length.data(), length.size()};
  parts[1] = json;
  replace_file(path, parts);
}

}  // namespace ringbench
