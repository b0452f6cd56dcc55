#include "tool/formats/tensors/zip.hpp"

#define ZLIB_CONST
#include <zlib.h>

#include <algorithm>
#include <cstring>

#include "tool/problem/fail.hpp"

namespace ringbench {
namespace {

// Each kind of record begins with its signature. PKWARE's APPNOTE.TXT defines them.
constexpr std::string_view kLocalHeader = "PK\3\4";
constexpr std::string_view kDirectoryEntry = "PK\1\2";
constexpr std::string_view kEnd = "PK\5\6";
constexpr std::string_view kEnd64 = "PK\6\6";
constexpr std::string_view kEnd64Locator = "PK\6\7";

// Reads little-endian fields in order, and never past the end.
class ByteReader {
 public:
  ByteReader(std::string_view bytes, const std::string& what) : rest_(bytes), what_(what) {}
  ByteReader(std::string_view bytes, uint64_t offset, const std::string& what)
      : ByteReader(bytes, what) {
    skip(offset);
  }

  [[noreturn]] void damaged(std::string_view how) const { refuse("{} is damaged: {}", what_, how); }

  std::string_view take(uint64_t count) {
    if (count > rest_.size()) damaged("its zip directory points past the end");
    const std::string_view taken = rest_.substr(0, count);
    rest_.remove_prefix(count);
    return taken;
  }

  void skip(uint64_t count) { take(count); }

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

// The archive ends with a record that says where the directory is. With zip64, a locator lies just
// before that record, and points to one with wider fields.
std::string_view directory_of(std::string_view archive, const std::string& what) {
  constexpr size_t kLocatorBytes = 20;
  constexpr size_t kMostEndBytes = 22 + UINT16_MAX;  // The record may end in a comment.
  const size_t tail = archive.size() - std::min(archive.size(), kMostEndBytes);
  const size_t found = archive.substr(tail).rfind(kEnd);
  if (found == std::string_view::npos)
    refuse("{} has no zip directory; the file is truncated", what);
  const size_t end = tail + found;

  ByteReader record(archive, what);
  size_t field_bytes = 4;
  if (end >= kLocatorBytes && archive.substr(end - kLocatorBytes).starts_with(kEnd64Locator)) {
    ByteReader locator(archive, end - kLocatorBytes, what);
    locator.skip(8);  // The signature and the disk.
    record.skip(locator.number(8));
    record.expect(kEnd64);
    record.skip(36);  // The record's size, the versions, the disks and the counts.
    field_bytes = 8;
  } else {
    record.skip(end);
    record.expect(kEnd);
    record.skip(8);  // The disks and the counts.
  }
  const uint64_t size = record.number(field_bytes);
  const uint64_t offset = record.number(field_bytes);
  return ByteReader(archive, offset, what).take(size);
}

// A field whose 32 bits are all ones has its real value in the zip64 extra field. `fields` must be
// in the order in which that lists them.
void read_zip64_values(std::initializer_list<uint64_t*> fields, std::string_view extras,
                       const std::string& what) {
  constexpr uint64_t kZip64 = 1;
  for (ByteReader reader(extras, what); !reader.done();) {
    const uint64_t kind = reader.number(2);
    const uint64_t size = reader.number(2);
    ByteReader values(reader.take(size), what);
    for (uint64_t* field : fields) {
      if (kind == kZip64 && *field == UINT32_MAX) *field = values.number(8);
    }
  }
}

// The bytes of the member whose local header is at `offset`.
std::string_view packed_bytes(std::string_view archive, uint64_t offset, uint64_t size,
                              const std::string& what) {
  ByteReader local(archive, offset, what);
  local.expect(kLocalHeader);
  local.skip(22);  // The directory has the same fields.
  const uint64_t name_bytes = local.number(2);
  const uint64_t extra_bytes = local.number(2);
  local.skip(name_bytes + extra_bytes);
  return local.take(size);
}

ZipMember next_member(ByteReader& directory, std::string_view archive, const std::string& what) {
  directory.expect(kDirectoryEntry);
  directory.skip(4);  // The versions.
  const bool encrypted = (directory.number(2) & 1) != 0;
  const uint64_t method = directory.number(2);
  directory.skip(4);  // The time and the date.
  const auto checksum = static_cast<uint32_t>(directory.number(4));
  uint64_t packed_size = directory.number(4);
  uint64_t size = directory.number(4);
  const uint64_t name_bytes = directory.number(2);
  const uint64_t extra_bytes = directory.number(2);
  const uint64_t comment_bytes = directory.number(2);
  directory.skip(8);  // The disk and the attributes.
  uint64_t offset = directory.number(4);
  const std::string name(directory.take(name_bytes));
  read_zip64_values({&size, &packed_size, &offset}, directory.take(extra_bytes), what);
  directory.skip(comment_bytes);

  constexpr std::string_view kCure = "save it with numpy.savez or numpy.savez_compressed";
  if (encrypted) refuse("{} in {} is encrypted; {}", quote(name), what, kCure);
  if (method != 0 && method != Z_DEFLATED)
    refuse("{} in {} is compressed by method {}; {}", quote(name), what, method, kCure);
  return {.name = name,
          .label = text("{} in {}", quote(name), what),
          .packed = packed_bytes(archive, offset, packed_size, what),
          .size = size,
          .checksum = checksum,
          .deflated = method == Z_DEFLATED};
}

[[noreturn]] void refuse_claimed_size(const ZipMember& member) {
  refuse("{} is damaged: it does not unpack to the {} bytes that it claims", member.label,
         member.size);
}

// Gives a member's bytes in order, and refuses one that has more or fewer than it claims.
class MemberReader {
 public:
  explicit MemberReader(const ZipMember& member) : member_(member), unread_(member.packed) {
    constexpr uint64_t kMostDeflateRatio = 1032;  // Two bits can stand for 258 bytes.
    if (member.size > member.packed.size() * (member.deflated ? kMostDeflateRatio : 1))
      refuse_claimed_size(member);
    if (inflateInit2(&stream_, -MAX_WBITS) != Z_OK) throw std::bad_alloc();
  }
  MemberReader(const MemberReader&) = delete;
  MemberReader& operator=(const MemberReader&) = delete;
  ~MemberReader() { inflateEnd(&stream_); }

  bool ended() const { return ended_; }

  // Gives at most `most` bytes, and perhaps none. They last until the next call.
  std::string_view next(size_t most) {
    const std::string_view piece = member_.deflated ? next_inflated(most) : next_stored(most);
    given_ += piece.size();
    if (given_ > member_.size || (ended_ && given_ < member_.size)) refuse_claimed_size(member_);
    return piece;
  }

  static constexpr size_t kPieceBytes = 256 << 10;

 private:
  std::string_view next_stored(size_t most) {
    const std::string_view piece = unread_.substr(0, most);
    unread_.remove_prefix(piece.size());
    ended_ = unread_.empty();
    return piece;
  }

  std::string_view next_inflated(size_t most) {
    buffer_.resize(most);
    const size_t offered = std::min(unread_.size(), kPieceBytes);
    stream_.next_in = reinterpret_cast<const Bytef*>(unread_.data());
    stream_.avail_in = offered;
    stream_.next_out = reinterpret_cast<Bytef*>(buffer_.data());
    stream_.avail_out = most;
    const int status = inflate(&stream_, Z_NO_FLUSH);
    if (status == Z_MEM_ERROR) throw std::bad_alloc();
    if (status != Z_OK && status != Z_STREAM_END)
      refuse("{} is damaged: it cannot be inflated", member_.label);
    unread_.remove_prefix(offered - stream_.avail_in);
    ended_ = status == Z_STREAM_END;
    return {buffer_.data(), most - stream_.avail_out};
  }

  const ZipMember& member_;
  std::string_view unread_;
  z_stream stream_{};
  std::string buffer_;
  uint64_t given_ = 0;
  bool ended_ = false;
};

}  // namespace

bool is_zip(std::string_view content) {
  return content.starts_with(kLocalHeader) || content.starts_with(kEnd);
}

std::vector<ZipMember> zip_members(std::string_view archive, const std::string& what) {
  std::vector<ZipMember> members;
  uint64_t packed = 0;
  for (ByteReader directory(directory_of(archive, what), what); !directory.done();) {
    members.push_back(next_member(directory, archive, what));
    // Members that shared their bytes could unpack to any multiple of the archive's size.
    packed += members.back().packed.size();
    if (packed > archive.size()) directory.damaged("its members overlap");
  }
  return members;
}

std::string start_of(const ZipMember& member, size_t count) {
  std::string start;
  for (MemberReader reader(member); start.size() < count && !reader.ended();) {
    reading_hooks.poll();
    start += reader.next(count - start.size());
  }
  return start;
}

void unpack(const ZipMember& member, const std::function<void(std::string_view)>& take) {
  // One byte more than is claimed is enough to show a member that is too long.
  const size_t most = std::min(member.size, MemberReader::kPieceBytes) + 1;
  uLong checksum = 0;
  for (MemberReader reader(member); !reader.ended();) {
    const std::string_view piece = reader.next(most);
    checksum = crc32_z(checksum, reinterpret_cast<const Bytef*>(piece.data()), piece.size());
    take(piece);
  }
  if (checksum != member.checksum) refuse("{} is damaged: its checksum is wrong", member.label);
}

}  // namespace ringbench
