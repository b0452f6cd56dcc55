// A FileRange is the part of a mapped file that holds one tensor, one member of an archive or one
// header. It costs nothing until it is loaded. Loading inflates it if need be, and takes a checksum
// that later shows whether the file still holds the same bytes.
#pragma once

#include <atomic>
#include <mutex>
#include <optional>

#include "tool/formats/tensors/inflated_member.hpp"

namespace ringbench {

// What one process tells another about a range that it has loaded.
struct LoadedRange {
  uint64_t checksum = 0;
  InflatedPlace place;  // Only a deflated member has one.
};

class FileRange {
 public:
  explicit FileRange(std::string_view stored) : stored_(stored) {}
  explicit FileRange(const ZipMember& member) : stored_(member.packed), member_(member) {}

  // Loads the ranges. If there is no room for all of them, it refuses before it inflates any.
  static void load(const std::vector<FileRange*>& ranges, const Poll& poll);

  // Saves the work of loading. The other process must have this very file mapped, on this host.
  void adopt(const LoadedRange& other);

  // These two load the range first, if that has not been done.
  std::string_view bytes();
  LoadedRange loaded();

  // Whether the file holds other bytes than when this was loaded. It reads them all again.
  bool has_changed(const Poll& poll) const;

 private:
  bool is_deflated() const { return member_ && member_->deflated; }
  void load_once(const Poll& poll);

  std::string_view stored_;
  std::optional<ZipMember> member_;
  std::mutex loading_;
  std::atomic<bool> is_loaded_ = false;  // Once it is set, the members below never change.
  uint64_t checksum_ = 0;
  std::unique_ptr<InflatedMember> inflated_;
};

}  // namespace ringbench
