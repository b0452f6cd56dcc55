// Reads the zip archives that NumPy writes, whose members are stored or deflated and have sizes of
// 32 or 64 bits.
//
// minizip is not used for this. Debian 12 packages its release of 2010, which ignores the 64-bit
// sizes and offsets and so cannot read what NumPy writes beyond 2 GiB.
#pragma once

#include <cstdint>
#include <string>
#include <vector>

#include "tool/formats/tensors/reading_hooks.hpp"

namespace ringbench {

struct ZipMember {
  std::string name;
  std::string label;        // An example is "'q.npy' in 'inputs.npz'".
  std::string_view packed;  // These bytes lie within the archive.
  uint64_t size = 0;        // The archive claims this size once it is unpacked.
  uint32_t checksum = 0;
  bool deflated = false;
};

bool is_zip(std::string_view content);

// `what` names the archive in messages.
std::vector<ZipMember> zip_members(std::string_view archive, const std::string& what);

// The member's first `count` bytes, or all of them if it has fewer. Nothing more is inflated.
std::string start_of(const ZipMember& member, size_t count);

// Gives the member's bytes to `take`, in pieces that each need little time and may be empty, and
// verifies their size and checksum. It never gives more than the size that is claimed.
void unpack(const ZipMember& member, const std::function<void(std::string_view)>& take);

}  // namespace ringbench
