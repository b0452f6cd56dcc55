// Reading a page that a mapped file has lost, by truncation or by a disk's error, raises SIGBUS. A
// MappingGuard lets the process live: the mapping then reads as zeros, and the loss is recorded.
#pragma once

#include <string_view>

namespace ringbench {

struct GuardedMapping;

class MappingGuard {
 public:
  // `mapping` is all of one read-only mapping, and must outlive the guard.
  explicit MappingGuard(std::string_view mapping);
  MappingGuard(const MappingGuard&) = delete;
  MappingGuard& operator=(const MappingGuard&) = delete;
  ~MappingGuard();

  bool lost_pages() const;

 private:
  GuardedMapping* entry_;
};

}  // namespace ringbench
