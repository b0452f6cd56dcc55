// The zip archives that NumPy writes: members are stored or deflated, with 32- or 64-bit sizes.
#pragma once

#include <cstdint>
#include <memory>
#include <string>
#include <vector>

namespace ringbench {

struct ZipMember {
  std::string name;
  std::string_view packed;  // within the archive
  uint64_t size = 0;        // unpacked, as claimed
  uint32_t checksum = 0;
  bool deflated = false;
};

bool is_zip(std::string_view content);

// `what` names the archive in messages.
std::vector<ZipMember> zip_members(std::string_view archive, const std::string& what);

// The member's bytes, with their size and checksum verified. A stored member is not copied; a
// deflated one is inflated into memory that is added to `storage`.
std::string_view unpack(const ZipMember& member, std::vector<std::shared_ptr<const void>>& storage,
                        const std::string& what);

}  // namespace ringbench
