#include "tool/formats/tensors/file_range.hpp"

#include <algorithm>

namespace ringbench {
namespace {

// Every process of a run is the same executable, so std::hash gives them all the same value.
uint64_t checksum_of(std::string_view bytes, const Poll& poll) {
  constexpr size_t kPieceBytes = 4 << 20;
  constexpr uint64_t kOddFactor = 0x9e3779b97f4a7c15;  // It makes the pieces' order count.
  uint64_t checksum = 0;
  for (size_t done = 0; done < bytes.size(); done += kPieceBytes) {
    poll();
    const std::string_view piece = bytes.substr(done, kPieceBytes);
    checksum = checksum * kOddFactor + std::hash<std::string_view>()(piece);
  }
  return checksum;
}

}  // namespace

void FileRange::load(const std::vector<FileRange*>& ranges, const Poll& poll) {
  std::vector<const ZipMember*> deflated;
  for (const FileRange* range : ranges) {
    if (range->is_loaded_ || !range->is_deflated()) continue;
    deflated.push_back(&*range->member_);
  }
  // The slices of a packed tensor have one range.
  std::ranges::sort(deflated);
  deflated.erase(std::unique(deflated.begin(), deflated.end()), deflated.end());
  require_room_to_inflate(deflated);
  for (FileRange* range : ranges) range->load_once(poll);
}

void FileRange::load_once(const Poll& poll) {
  const std::lock_guard lock(loading_);
  if (is_loaded_) return;
  checksum_ = checksum_of(stored_, poll);
  if (is_deflated()) {
    inflated_ = InflatedMember::inflate(*member_, poll);
  } else if (member_) {
    unpack(*member_, [&](std::string_view) { poll(); });
  }
  is_loaded_ = true;
}

void FileRange::adopt(const LoadedRange& other) {
  const std::lock_guard lock(loading_);
  if (is_loaded_) return;
  if (is_deflated()) {
    inflated_ = InflatedMember::borrow(*member_, other.place);
    if (!inflated_) return;
  }
  checksum_ = other.checksum;
  is_loaded_ = true;
}

std::string_view FileRange::bytes() {
  if (!is_loaded_) load_once(reading_hooks.poll);
  return inflated_ ? inflated_->bytes() : stored_;
}

LoadedRange FileRange::loaded() {
  load_once(reading_hooks.poll);
  return {.checksum = checksum_, .place = inflated_ ? inflated_->place() : InflatedPlace{}};
}

bool FileRange::has_changed(const Poll& poll) const {
  return is_loaded_ && checksum_of(stored_, poll) != checksum_;
}

}  // namespace ringbench
