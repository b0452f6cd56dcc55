#include "tool/formats/files.hpp"

#include <fcntl.h>
#include <sys/mman.h>
#include <sys/stat.h>
#include <unistd.h>

#include <array>
#include <charconv>
#include <filesystem>
#include <optional>
#include <utility>

#include "tool/base/descriptor.hpp"
#include "tool/problem/fail.hpp"

namespace ringbench {
namespace {

namespace fs = std::filesystem;

[[noreturn]] void cannot_read(const std::string& path) {
  if (errno == ENOMEM || errno == EMFILE || errno == ENFILE) {  // no fault of the file's
    fail("cannot read {}: {}", quote(path), last_system_error());
  }
  refuse("cannot read {}: {}", quote(path), last_system_error());
}

[[noreturn]] void cannot_write(const std::string& path) {
  fail("cannot write {}: {}", quote(path), last_system_error());
}

void write_all(int fd, std::span<const std::string_view> parts, const std::string& path) {
  for (std::string_view rest : parts) {
    while (!rest.empty()) {
      const ssize_t written = write(fd, rest.data(), rest.size());
      if (written < 0 && errno != EINTR) cannot_write(path);
      if (written > 0) rest.remove_prefix(written);
    }
  }
}

// The descriptor that a path such as /dev/stderr or /dev/fd/3 stands for. Whatever it is open on,
// writing must go through it: a new file would cut off what else is written there.
std::optional<int> descriptor_named(std::string_view path) {
  if (path == "-" || path == "/dev/stdout") return STDOUT_FILENO;
  if (path == "/dev/stderr") return STDERR_FILENO;
  for (const std::string_view folder : {"/dev/fd/", "/proc/self/fd/"}) {
    if (!path.starts_with(folder)) continue;
    int fd = -1;
    const char* end = path.data() + path.size();
    if (std::from_chars(path.data() + folder.size(), end, fd).ptr == end) return fd;
  }
  return {};
}

// A new file beside its target. Where the file system allows, it has no name until it is whole, so
// that a process killed while writing leaves nothing.
class Draft {
 public:
  explicit Draft(const std::string& path) : path_(path), target_(path) {
    std::error_code ignored;
    for (int links = 0; links < 40 && fs::is_symlink(target_, ignored); ++links) {
      target_ = target_.parent_path() / fs::read_symlink(target_, ignored);
    }
    struct stat existing{};
    const bool exists = stat(target_.c_str(), &existing) == 0;
    if (exists && S_ISDIR(existing.st_mode)) fail("cannot write {}: it is a folder", quote(path));
    if (exists ? access(target_.c_str(), W_OK) != 0 : errno != ENOENT) cannot_write(path);

    const fs::path folder = target_.parent_path() / ".";
    draft_ = folder / text(".ringbench-{}.tmp", unique_word());
    file_ = Descriptor(open(folder.c_str(), O_WRONLY | O_TMPFILE | O_CLOEXEC, 0666));
    if (!file_) open_named();
    if (exists) mode_ = existing.st_mode & 0777;
  }
  Draft(const Draft&) = delete;
  Draft& operator=(const Draft&) = delete;
  ~Draft() { unlink(draft_.c_str()); }

  void publish(std::span<const std::string_view> parts) {
    store(parts);
    if (!named_ && !give_name()) {
      open_named();
      store(parts);
    }
    if (rename(draft_.c_str(), target_.c_str()) != 0) cannot_write(path_);
  }

 private:
  void open_named() {
    file_ = Descriptor(open(draft_.c_str(), O_WRONLY | O_CREAT | O_EXCL | O_CLOEXEC, 0666));
    if (!file_) cannot_write(path_);
    named_ = true;
  }

  bool give_name() const {
    const std::string unnamed = text("/proc/self/fd/{}", file_.get());
    return linkat(AT_FDCWD, unnamed.c_str(), AT_FDCWD, draft_.c_str(), AT_SYMLINK_FOLLOW) == 0;
  }

  void store(std::span<const std::string_view> parts) const {
    if (mode_) fchmod(file_.get(), *mode_);
    write_all(file_.get(), parts, path_);
    if (fsync(file_.get()) != 0 && errno != EINVAL) cannot_write(path_);
  }

  std::string path_;
  fs::path target_;
  fs::path draft_;
  Descriptor file_;
  bool named_ = false;
  std::optional<mode_t> mode_;  // of the file that is replaced
};

}  // namespace

MappedFile::MappedFile(const std::string& path) {
  const Descriptor file(open(path.c_str(), O_RDONLY | O_CLOEXEC | O_NONBLOCK));
  struct stat status{};
  if (!file || fstat(file.get(), &status) != 0) cannot_read(path);
  if (!S_ISREG(status.st_mode)) refuse("cannot read {}: it is not a regular file", quote(path));
  if (status.st_size == 0) return;
  const void* data = mmap(nullptr, status.st_size, PROT_READ, MAP_PRIVATE, file.get(), 0);
  if (data == MAP_FAILED) cannot_read(path);
  bytes_ = {static_cast<const char*>(data), static_cast<size_t>(status.st_size)};
}

MappedFile::~MappedFile() {
  if (!bytes_.empty()) munmap(const_cast<char*>(bytes_.data()), bytes_.size());
}

std::string read_file(const std::string& path, size_t limit) {
  const Descriptor file(open(path.c_str(), O_RDONLY | O_CLOEXEC));
  if (!file) cannot_read(path);
  std::string content;
  std::array<char, 1 << 16> block{};
  while (const ssize_t count = read(file.get(), block.data(), block.size())) {
    if (count < 0) cannot_read(path);
    content.append(block.data(), count);
    if (content.size() > limit) {
      refuse("{} is larger than the limit of {}", quote(path), bytes_text(limit));
    }
  }
  return content;
}

std::string unique_word() {
  uint32_t bits = 0;
  if (getentropy(&bits, sizeof bits) != 0) bits = getpid();
  return text("{:08x}", bits);
}

bool is_standard_output(const std::string& path) { return descriptor_named(path) == STDOUT_FILENO; }

bool is_stream(const std::string& path) {
  struct stat status{};
  return descriptor_named(path) ||
         (stat(path.c_str(), &status) == 0 && !S_ISREG(status.st_mode) && !S_ISDIR(status.st_mode));
}

bool same_file(const std::string& first, const std::string& second) {
  std::error_code ignored;
  const auto resolved = [&](const std::string& path) {
    return fs::weakly_canonical(fs::absolute(path, ignored), ignored);
  };
  return fs::equivalent(first, second, ignored) || resolved(first) == resolved(second);
}

void require_writable(const std::string& path) {
  if (!is_stream(path)) {
    const Draft trial(path);
  } else if (const auto fd = descriptor_named(path)) {
    if (fcntl(*fd, F_GETFD) < 0) cannot_write(path);
  } else if (access(path.c_str(), W_OK) != 0) {
    cannot_write(path);
  }
}

void replace_file(const std::string& path, std::span<const std::string_view> parts) {
  if (is_standard_output(path)) return write_all(STDOUT_FILENO, parts, "standard output");
  if (const auto fd = descriptor_named(path)) return write_all(*fd, parts, path);
  if (!is_stream(path)) return Draft(path).publish(parts);
  const Descriptor stream(open(path.c_str(), O_WRONLY | O_CLOEXEC));
  if (!stream) cannot_write(path);
  write_all(stream.get(), parts, path);
}

}  // namespace ringbench
