// Reads the zip archives that NumPy writes, whose members are stored or deflated and have sizes of
// 32 or 64 bits.
//
// minizip is not used for this. Debian 12 packages its release of 2010, which ignores the 64-bit
// sizes and offsets and so cannot read what NumPy writes beyond 2 GiB.
#pragma once

#include <cstdint>
#include <memory>
#include <string>
#include <vector>

namespace ringbench {

struct ZipMember {
  std::string name;
  std::string_view packed;  // These bytes lie within the archive.
  uint64_t size = 0;        // The archive claims this size once it is unpacked.
  uint32_t checksum = 0;
  bool deflated = false;
};

bool is_zip(std::string_view content);

// `what` names the archive in messages.
std::vector<ZipMember> zip_members(std::string_view archive, const std::string& what);

// The member's bytes, with their size and checksum verified. A stored member is not copied, and a
// deflated one is inflated into memory that is added to `storage`.
std::string_view unpack(const ZipMember& member, std::vector<std::shared_ptr<const void>>& storage,
                        const std::string& what);

}  // namespace ringbench
