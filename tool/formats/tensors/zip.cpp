#include "tool/formats/tensors/zip.hpp"

#define ZLIB_CONST
#include <zlib.h>

#include <algorithm>
#include <cstring>

#include "tool/problem/fail.hpp"

namespace ringbench {
namespace {

constexpr std::string_view kLocalHeader = "PK\3\4";
constexpr std::string_view kDirectoryEntry = "PK\1\2";
constexpr std::string_view kEnd = "PK\5\6";
constexpr std::string_view kEnd64 = "PK\6\6";
constexpr std::string_view kEnd64Locator = "PK\6\7";

// Reads little-endian fields in order, and never past the end.
class ByteReader {
 public:
  ByteReader(std::string_view bytes, uint64_t offset, const std::string& what)
      : rest_(bytes), what_(what) {
    take(offset);
  }

  [[noreturn]] void damaged(std::string_view how) const { refuse("{} is damaged: {}", what_, how); }

  std::string_view take(uint64_t count) {
    if (count > rest_.size()) damaged("its zip directory points past the end");
    const std::string_view taken = rest_.substr(0, count);
    rest_.remove_prefix(count);
    return taken;
  }

  uint64_t number(size_t bytes) {
    uint64_t value = 0;
    std::memcpy(&value, take(bytes).data(), bytes);
    return value;
  }

  void expect(std::string_view signature) {
    if (take(signature.size()) != signature) damaged("a zip record is not where it should be");
  }

  bool done() const { return rest_.empty(); }

 private:
  std::string_view rest_;
  const std::string& what_;
};

std::string_view directory_of(std::string_view archive, const std::string& what) {
  constexpr size_t kLocatorBytes = 20;
  const size_t end = archive.rfind(kEnd);
  if (end == std::string_view::npos) refuse("{} has no zip directory; the file is truncated", what);
  const bool wide =
      end >= kLocatorBytes && archive.substr(end - kLocatorBytes).starts_with(kEnd64Locator);
  ByteReader record(archive, wide ? ByteReader(archive, end - 12, what).number(8) : end, what);
  record.expect(wide ? kEnd64 : kEnd);
  record.take(wide ? 36 : 8);  // versions, disks and counts
  const uint64_t size = record.number(wide ? 8 : 4);
  return ByteReader(archive, record.number(wide ? 8 : 4), what).take(size);
}

// Each of `fields` that is all ones has its real value in the zip64 extra field, in this order.
void widen(std::initializer_list<uint64_t*> fields, std::string_view extras,
           const std::string& what) {
  constexpr uint64_t kZip64 = 1;
  for (ByteReader cursor(extras, 0, what); !cursor.done();) {
    const uint64_t kind = cursor.number(2);
    ByteReader values(cursor.take(cursor.number(2)), 0, what);
    for (uint64_t* field : fields) {
      if (kind == kZip64 && *field == UINT32_MAX) *field = values.number(8);
    }
  }
}

ZipMember next_member(ByteReader& directory, std::string_view archive, const std::string& what) {
  directory.expect(kDirectoryEntry);
  directory.take(4);  // versions
  const bool encrypted = (directory.number(2) & 1) != 0;
  const uint64_t method = directory.number(2);
  directory.take(4);  // time and date
  const auto checksum = static_cast<uint32_t>(directory.number(4));
  uint64_t packed_size = directory.number(4);
  uint64_t size = directory.number(4);
  const uint64_t name_bytes = directory.number(2);
  const uint64_t extra_bytes = directory.number(2);
  const uint64_t comment_bytes = directory.number(2);
  directory.take(8);  // disk and attributes
  uint64_t offset = directory.number(4);
  const std::string name(directory.take(name_bytes));
  widen({&size, &packed_size, &offset}, directory.take(extra_bytes), what);
  directory.take(comment_bytes);
  if (encrypted || (method != 0 && method != Z_DEFLATED)) {
    refuse("{} in {} is {}; save it with numpy.savez or numpy.savez_compressed", quote(name), what,
           encrypted ? "encrypted" : text("compressed by method {}", method));
  }

  ByteReader local(archive, offset, what);
  local.expect(kLocalHeader);
  local.take(22);  // what the directory has said
  const uint64_t local_name_bytes = local.number(2);
  local.take(local_name_bytes + local.number(2));
  return {name, local.take(packed_size), size, checksum, method == Z_DEFLATED};
}

// Memory grows with the bytes that really arrive, and stops just past the claimed size.
std::string inflated(const ZipMember& member, const std::string& what) {
  constexpr uint64_t kStep = 1 << 30;  // zlib counts in 32 bits
  z_stream stream{};
  if (inflateInit2(&stream, -MAX_WBITS) != Z_OK) throw std::bad_alloc();
  const std::unique_ptr<z_stream, int (*)(z_stream*)> ends(&stream, inflateEnd);
  std::string bytes;
  int status = Z_OK;
  while (status == Z_OK && stream.total_out <= member.size) {
    if (stream.total_out == bytes.size()) {
      bytes.resize(std::min<uint64_t>(2 * (bytes.size() + member.packed.size()), member.size) + 1);
    }
    stream.next_in = reinterpret_cast<const Bytef*>(member.packed.data()) + stream.total_in;
    stream.avail_in = std::min<uint64_t>(member.packed.size() - stream.total_in, kStep);
    stream.next_out = reinterpret_cast<Bytef*>(bytes.data()) + stream.total_out;
    stream.avail_out = std::min<uint64_t>(bytes.size() - stream.total_out, kStep);
    status = inflate(&stream, Z_NO_FLUSH);
  }
  if (status == Z_MEM_ERROR) throw std::bad_alloc();
  if (status != Z_OK && status != Z_STREAM_END)
    refuse("{} is damaged: it cannot be inflated", what);
  bytes.resize(stream.total_out);
  return bytes;
}

}  // namespace

bool is_zip(std::string_view content) {
  return content.starts_with(kLocalHeader) || content.starts_with(kEnd);
}

std::vector<ZipMember> zip_members(std::string_view archive, const std::string& what) {
  std::vector<ZipMember> members;
  uint64_t packed = 0;
  for (ByteReader directory(directory_of(archive, what), 0, what); !directory.done();) {
    members.push_back(next_member(directory, archive, what));
    // Members that shared their bytes could unpack to any multiple of the archive.
    packed += members.back().packed.size();
    if (packed > archive.size()) directory.damaged("its members overlap");
  }
  return members;
}

std::string_view unpack(const ZipMember& member, std::vector<std::shared_ptr<const void>>& storage,
                        const std::string& what) {
  std::string_view bytes = member.packed;
  if (member.deflated) {
    const auto owned = std::make_shared<const std::string>(inflated(member, what));
    storage.push_back(owned);
    bytes = *owned;
  }
  if (bytes.size() != member.size) {
    refuse("{} is damaged: it does not unpack to the {} bytes that it claims", what, member.size);
  }
  if (crc32_z(0, reinterpret_cast<const Bytef*>(bytes.data()), bytes.size()) != member.checksum) {
    refuse("{} is damaged: its checksum is wrong", what);
  }
  return bytes;
}

}  // namespace ringbench
