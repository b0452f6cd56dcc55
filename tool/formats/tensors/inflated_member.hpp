// Holds the members of .npz files once they are inflated. They lie in one anonymous memory file,
// which other processes of this host can map, and which ends with the last of those.
#pragma once

#include <memory>
#include <span>

#include "tool/formats/tensors/zip.hpp"

namespace ringbench {

// Tells another process where a member lies.
struct InflatedPlace {
  int process = 0;
  int descriptor = -1;
  uint64_t device = 0;
  uint64_t inode = 0;
  uint64_t offset = 0;
};

// Raises the limit on what this process may inflate, for an archive of this size that it has
// opened.
void allow_inflating_for(uint64_t archive_bytes);

// Refuses members that would together pass that limit, or not fit in free memory.
void require_room_to_inflate(std::span<const ZipMember* const> members);

class InflatedMember {
 public:
  // This verifies the member's size and checksum.
  static std::unique_ptr<InflatedMember> inflate(const ZipMember& member, const Poll& poll);

  // Maps what another process has inflated. The result is null if this one cannot see that
  // process, as from another container.
  static std::unique_ptr<InflatedMember> borrow(const ZipMember& member,
                                                const InflatedPlace& place);

  // This only maps the place. `is_own` is whether it lies in this process's memory file.
  InflatedMember(const ZipMember& member, int descriptor, const InflatedPlace& place, bool is_own);
  InflatedMember(const InflatedMember&) = delete;
  InflatedMember& operator=(const InflatedMember&) = delete;
  ~InflatedMember();

  std::string_view bytes() const { return bytes_; }
  const InflatedPlace& place() const { return place_; }

 private:
  InflatedPlace place_;
  bool is_own_;
  std::string_view bytes_;
};

}  // namespace ringbench
