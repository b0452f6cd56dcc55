#include "tool/formats/tensors/inflated_member.hpp"

#include <fcntl.h>
#include <sys/mman.h>
#include <sys/stat.h>

#include <algorithm>
#include <atomic>

#include "tool/base/descriptor.hpp"
#include "tool/problem/fail.hpp"

namespace ringbench {
namespace {

// Activations hardly shrink, so the factor admits them at any size. Masks and sparse gradients
// shrink a thousandfold, and the fixed part is for those.
constexpr uint64_t kInflatedFixedBytes = uint64_t{1} << 30;
constexpr uint64_t kInflatedFactor = 16;

std::atomic<uint64_t> opened_archive_bytes = 0;
std::atomic<uint64_t> held_inflated_bytes = 0;
std::atomic<uint64_t> memory_file_end = 0;

constexpr std::string_view kInflatingRemedy =
    "save it uncompressed, with numpy.savez or as safetensors, or leave it out with --ignore";

[[noreturn]] void cannot_hold(const ZipMember& member) {
  fail("cannot hold the {} of {} in shared memory: {}", bytes_text(member.size), member.label,
       last_system_error());
}

int memory_file(const ZipMember& member) {
  static const int descriptor = [&] {
    const int made = memfd_create("ringbench-tensors", MFD_CLOEXEC);
    if (made < 0) cannot_hold(member);
    return made;
  }();
  return descriptor;
}

InflatedPlace new_place(const ZipMember& member) {
  const int descriptor = memory_file(member);
  struct stat status{};
  if (fstat(descriptor, &status) != 0) cannot_hold(member);
  const uint64_t page = getpagesize();
  return {.process = getpid(),
          .descriptor = descriptor,
          .device = status.st_dev,
          .inode = status.st_ino,
          .offset = memory_file_end.fetch_add((member.size + page - 1) / page * page)};
}

void require_free_memory(const ZipMember& member, uint64_t needed_bytes) {
  const double free_bytes = reading_hooks.free_memory_bytes();
  if (needed_bytes <= free_bytes) return;
  refuse("{} would inflate to {}; the tensors in use need {} more of memory, and {} is free; {}",
         member.label, bytes_text(member.size), bytes_text(needed_bytes), bytes_text(free_bytes),
         kInflatingRemedy);
}

}  // namespace

void allow_inflating_for(uint64_t archive_bytes) { opened_archive_bytes += archive_bytes; }

void require_room_to_inflate(std::span<const ZipMember* const> members) {
  if (members.empty()) return;
  uint64_t needed = 0;
  for (const ZipMember* member : members) needed += member->size;
  const ZipMember& largest = *std::ranges::max(members, {}, &ZipMember::size);
  const uint64_t total = held_inflated_bytes + needed;
  if (total > kInflatedFixedBytes + kInflatedFactor * opened_archive_bytes) {
    refuse(
        "{} would inflate to {}, and the tensors in use to {}, but the limit is {} plus {} times "
        "the {} of .npz files; {}",
        largest.label, bytes_text(largest.size), bytes_text(total), bytes_text(kInflatedFixedBytes),
        kInflatedFactor, bytes_text(opened_archive_bytes), kInflatingRemedy);
  }
  require_free_memory(largest, needed);
}

std::unique_ptr<InflatedMember> InflatedMember::inflate(const ZipMember& member, const Poll& poll) {
  // Other processes may be filling memory too, so it is looked at again after this many bytes.
  constexpr uint64_t kBytesBetweenLooks = 64 << 20;
  require_room_to_inflate(std::array{&member});
  const InflatedPlace place = new_place(member);
  auto inflated = std::make_unique<InflatedMember>(member, place.descriptor, place, true);
  uint64_t done = 0;
  uint64_t next_look = kBytesBetweenLooks;
  unpack(member, [&](std::string_view piece) {
    poll();
    if (done >= next_look) {
      require_free_memory(member, member.size - done);
      next_look += kBytesBetweenLooks;
    }
    while (!piece.empty()) {
      const ssize_t written =
          pwrite(place.descriptor, piece.data(), piece.size(), place.offset + done);
      if (written < 0 && errno == EINTR) continue;
      if (written < 0) cannot_hold(member);
      piece.remove_prefix(written);
      done += written;
    }
  });
  return inflated;
}

std::unique_ptr<InflatedMember> InflatedMember::borrow(const ZipMember& member,
                                                       const InflatedPlace& place) {
  // In another container the same number is another process, whose files must not be opened.
  const std::string path = text("/proc/{}/fd/{}", place.process, place.descriptor);
  struct stat status{};
  if (stat(path.c_str(), &status) != 0) return nullptr;
  if (status.st_dev != place.device || status.st_ino != place.inode) return nullptr;
  const Descriptor file(open(path.c_str(), O_RDONLY | O_CLOEXEC));
  if (!file) return nullptr;
  return std::make_unique<InflatedMember>(member, file.get(), place, false);
}

InflatedMember::InflatedMember(const ZipMember& member, int descriptor, const InflatedPlace& place,
                               bool is_own)
    : place_(place), is_own_(is_own) {
  const void* data = mmap(nullptr, member.size, PROT_READ, MAP_SHARED, descriptor, place.offset);
  if (data == MAP_FAILED) cannot_hold(member);
  bytes_ = {static_cast<const char*>(data), member.size};
  if (is_own_) held_inflated_bytes += bytes_.size();
}

InflatedMember::~InflatedMember() {
  munmap(const_cast<char*>(bytes_.data()), bytes_.size());
  if (!is_own_) return;
  const uint64_t page = getpagesize();
  fallocate(place_.descriptor, FALLOC_FL_PUNCH_HOLE | FALLOC_FL_KEEP_SIZE, place_.offset,
            (bytes_.size() + page - 1) / page * page);
  held_inflated_bytes -= bytes_.size();
}

}  // namespace ringbench
