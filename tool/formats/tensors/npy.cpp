#include "tool/formats/tensors/npy.hpp"

#include <charconv>

#include "tool/problem/fail.hpp"

namespace ringbench {
namespace {

constexpr size_t kMaxDimensions = 64;  // This is NumPy's own limit.

// This is all that version 1 can hold. NumPy refuses more than 10,000 bytes unless it is told not
// to.
constexpr size_t kMaxDictBytes = 65535;

// NumPy writes a type's code, but reads its name too.
struct NumpyType {
  std::string_view code;
  std::string_view name;
  Stored type;
};

constexpr std::array kNumpyTypes = {
    // NumPy has no bfloat16, and saves that of ml_dtypes and JAX as two opaque bytes.
    NumpyType{.code = "V2", .name = "bfloat16", .type = Stored::bf16},
    NumpyType{.code = "f2", .name = "float16", .type = Stored::fp16},
    NumpyType{.code = "f4", .name = "float32", .type = Stored::fp32},
    NumpyType{.code = "f8", .name = "float64", .type = Stored::fp64},
    NumpyType{.code = "b1", .name = "bool", .type = Stored::boolean},
    NumpyType{.code = "i1", .name = "int8", .type = Stored::int8},
    NumpyType{.code = "i2", .name = "int16", .type = Stored::int16},
    NumpyType{.code = "i4", .name = "int32", .type = Stored::int32},
    NumpyType{.code = "i8", .name = "int64", .type = Stored::int64},
    NumpyType{.code = "u1", .name = "uint8", .type = Stored::uint8},
    // Each kind of float8 is saved as one opaque byte, so only the user can say which it is.
    NumpyType{.code = "V1", .name = "void8", .type = Stored::uint8},
    NumpyType{.code = "u2", .name = "uint16", .type = Stored::uint16},
    NumpyType{.code = "u4", .name = "uint32", .type = Stored::uint32},
    NumpyType{.code = "u8", .name = "uint64", .type = Stored::uint64},
};

Stored numpy_type(std::string_view code_or_name) {
  for (const NumpyType& row : kNumpyTypes) {
    if (code_or_name == row.code || code_or_name == row.name) return row.type;
  }
  return Stored::other;
}

// Reads a dict such as {'descr': '<f4', 'fortran_order': False, 'shape': (2, 3), }.
class NpyHeader {
 public:
  NpyHeader(std::string_view dict, const std::string& what) : dict_(dict), what_(what) {}

  // The byte order and the type. It is empty for an array of records, whose type is a list.
  std::string_view descr() const {
    const std::string_view rest = after("descr");
    if (rest.starts_with('[')) return {};
    if (!rest.starts_with('\'') && !rest.starts_with('"')) invalid("descr");
    return up_to(rest.substr(1), rest.front(), "descr");
  }

  bool fortran_order() const {
    const std::string_view rest = after("fortran_order");
    if (!rest.starts_with("True") && !rest.starts_with("False")) invalid("fortran_order");
    return rest.starts_with("True");
  }

  std::vector<int64_t> shape() const {
    const std::string_view rest = after("shape");
    if (!rest.starts_with('(')) invalid("shape");
    const std::string_view list = up_to(rest.substr(1), ')', "shape");
    if (static_cast<size_t>(std::ranges::count(list, ',')) > kMaxDimensions) invalid("shape");
    std::vector<std::string> words = split(list, ',');
    if (words.back().empty()) words.pop_back();
    std::vector<int64_t> extents;
    for (const std::string& word : words) {
      const char* end = word.data() + word.size();
      const auto [stop, error] = std::from_chars(word.data(), end, extents.emplace_back());
      if (error != std::errc() || stop != end || extents.back() < 0) invalid("shape");
    }
    return extents;
  }

 private:
  [[noreturn]] void invalid(std::string_view key) const {
    refuse("the header of {} has no valid '{}'; the file is damaged", what_, key);
  }

  // The text from the value of `key` onwards. It takes the last mention of the key, because a field
  // of a record may have the same name.
  std::string_view after(std::string_view key) const {
    size_t at = dict_.rfind(text("'{}'", key));
    if (at == std::string_view::npos) at = dict_.rfind(text("\"{}\"", key));
    if (at == std::string_view::npos) invalid(key);
    const std::string_view rest = trim(std::string_view(dict_).substr(at + key.size() + 2));
    if (!rest.starts_with(':')) invalid(key);
    return trim(rest.substr(1));
  }

  std::string_view up_to(std::string_view rest, char closer, std::string_view key) const {
    const size_t end = rest.find(closer);
    if (end == std::string_view::npos) invalid(key);
    return rest.substr(0, end);
  }

  std::string dict_;  // It is a copy, because a mapped file can change while it is parsed.
  const std::string& what_;
};

// Takes the next `count` bytes off `content`.
std::string_view take(std::string_view& content, size_t count, const std::string& what) {
  if (count > content.size()) refuse("{} ends within its header; the file is truncated", what);
  const std::string_view taken = content.substr(0, count);
  content.remove_prefix(count);
  return taken;
}

// The width of the field that gives the dict's length.
size_t length_field_bytes(int version) { return version == 1 ? 2 : 4; }

uint32_t dict_length(std::string_view field) {
  uint32_t length = 0;
  field.copy(reinterpret_cast<char*>(&length), sizeof length);
  return length;
}

}  // namespace

size_t npy_header_bytes(std::string_view start) {
  constexpr size_t kLengthOffset = kNpyMagic.size() + 2;
  if (start.size() < kLengthOffset) return kLengthOffset;
  const size_t width = length_field_bytes(start[kNpyMagic.size()]);
  const size_t length = dict_length(start.substr(kLengthOffset, width));
  return kLengthOffset + width + std::min(length, kMaxDictBytes);
}

StoredTensor parse_npy(std::string_view start, const TensorBytes& whole, const std::string& what) {
  std::string_view rest = start;
  if (take(rest, kNpyMagic.size(), what) != kNpyMagic) refuse("{} is not a .npy file", what);
  const int version = static_cast<unsigned char>(take(rest, 2, what).front());
  if (version < 1 || version > 3) refuse("{} is .npy version {}, not 1, 2 or 3", what, version);
  const uint32_t length = dict_length(take(rest, length_field_bytes(version), what));
  if (length > kMaxDictBytes) {
    refuse("{} claims a header of {} bytes, more than the limit of {}; the file is damaged", what,
           length, kMaxDictBytes);
  }
  const NpyHeader header(take(rest, length, what), what);

  std::string_view code = header.descr();
  StoredTensor tensor{.shape = header.shape(),
                      .bytes = whole.from(start.size() - rest.size()),
                      .big_endian = code.starts_with('>'),
                      .column_major = header.fortran_order()};
  if (code.find_first_of("<>|=") == 0) code.remove_prefix(1);
  tensor.type = numpy_type(code);
  if (tensor.type == Stored::other) return tensor;

  const auto bytes = dense_bytes(tensor.shape, tensor.type);
  if (bytes && *bytes < rest.size() && rest.substr(*bytes).starts_with(kNpyMagic)) {
    refuse("{} holds several arrays, one after another; give them names with numpy.savez", what);
  }
  if (bytes != tensor.bytes.size()) {
    refuse(
        "{} has {} bytes of data, which does not fit {} of shape {}; the file is truncated or "
        "damaged",
        what, tensor.bytes.size(), code, quote(join(tensor.shape)));
  }
  return tensor;
}

}  // namespace ringbench
