#include "tool/formats/mapped_file.hpp"

#include <fcntl.h>
#include <sys/mman.h>
#include <sys/stat.h>

#include "tool/base/descriptor.hpp"
#include "tool/formats/files.hpp"
#include "tool/problem/fail.hpp"

namespace ringbench {
namespace {

// Without O_NONBLOCK, opening a pipe would wait for a writer before it could be refused.
Descriptor open_to_map(const std::string& path) {
  return Descriptor(open(path.c_str(), O_RDONLY | O_CLOEXEC | O_NONBLOCK));
}

FileStamp stamp_of(const Descriptor& file, const std::string& path) {
  struct stat status{};
  if (!file || fstat(file.get(), &status) != 0) cannot_read(path);
  if (!S_ISREG(status.st_mode)) refuse("cannot read {}: it is not a regular file", quote(path));
  return {.device = status.st_dev,
          .inode = status.st_ino,
          .size = status.st_size,
          .changed_seconds = status.st_ctim.tv_sec,
          .changed_nanoseconds = status.st_ctim.tv_nsec};
}

}  // namespace

MappedFile::MappedFile(std::string path) : path_(std::move(path)) {
  const Descriptor file = open_to_map(path_);
  stamp_ = stamp_of(file, path_);
  if (stamp_.size == 0) return;
  const void* data = mmap(nullptr, stamp_.size, PROT_READ, MAP_PRIVATE, file.get(), 0);
  if (data == MAP_FAILED) cannot_read(path_);
  bytes_ = {static_cast<const char*>(data), static_cast<size_t>(stamp_.size)};
  guard_.emplace(bytes_);
}

MappedFile::~MappedFile() {
  guard_.reset();
  if (!bytes_.empty()) munmap(const_cast<char*>(bytes_.data()), bytes_.size());
}

FileStamp MappedFile::current_stamp() const {
  // Opening the file makes NFS ask its server, where stat() would answer from a cache.
  const Descriptor file = open_to_map(path_);
  if (!file && errno == ENOENT) refuse_change("was deleted or moved");
  return stamp_of(file, path_);
}

void MappedFile::require_same_stamp() const {
  FileStamp now = current_stamp();
  // A file that is deleted or replaced just after it was opened looks merely changed.
  if (now != stamp_) now = current_stamp();
  if (now.device != stamp_.device || now.inode != stamp_.inode) refuse_change("was replaced");
  if (now.size < stamp_.size) refuse_change("was truncated");
  if (now != stamp_) refuse_change("changed");
  if (guard_ && guard_->lost_pages()) refuse_change("was truncated or became unreadable");
}

void MappedFile::refuse_change(std::string_view how) const {
  refuse("{} {} while it was in use; run again once nothing writes to it, or on a copy",
         quote(path_), how);
}

}  // namespace ringbench
