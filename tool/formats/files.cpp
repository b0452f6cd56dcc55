#include "tool/formats/files.hpp"

#include <fcntl.h>
#include <sys/stat.h>
#include <unistd.h>

#include <array>
#include <charconv>
#include <csignal>
#include <filesystem>
#include <optional>

#include "tool/base/descriptor.hpp"
#include "tool/problem/fail.hpp"

namespace ringbench {
namespace {

namespace fs = std::filesystem;

[[noreturn]] void cannot_write(const std::string& path) {
  fail("cannot write {}: {}", quote(path), last_system_error());
}

void write_all(int fd, std::span<const std::string_view> parts, const std::string& path,
               const std::function<void()>& poll) {
  constexpr size_t kMostBytesBetweenPolls = 16 << 20;
  for (std::string_view rest : parts) {
    while (!rest.empty()) {
      poll();
      const ssize_t written = write(fd, rest.data(), std::min(rest.size(), kMostBytesBetweenPolls));
      if (written < 0 && errno != EINTR) cannot_write(path);
      if (written > 0) rest.remove_prefix(written);
    }
  }
}

// The descriptor that a path such as /dev/stderr or /dev/fd/3 stands for. Even if it is open on a
// regular file, writing must go through it, because a new file would lose what else is written
// there.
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

// The file that a chain of symbolic links leads to. That file need not exist.
fs::path link_target(fs::path path) {
  constexpr int kMostLinks = 40;  // This is Linux's own limit.
  std::error_code ignored;
  for (int links = 0; links < kMostLinks && fs::is_symlink(path, ignored); ++links) {
    path = path.parent_path() / fs::read_symlink(path, ignored);
  }
  return path;
}

// While this lives, the signals that would end the process at once wait for the calling thread.
class BlockedSignals {
 public:
  BlockedSignals() {
    sigset_t blocked;
    sigemptyset(&blocked);
    for (const int signal : {SIGHUP, SIGINT, SIGTERM}) {
      struct sigaction action{};
      sigaction(signal, nullptr, &action);
      if (action.sa_handler == SIG_DFL) sigaddset(&blocked, signal);
    }
    pthread_sigmask(SIG_BLOCK, &blocked, &before_);
  }
  BlockedSignals(const BlockedSignals&) = delete;
  BlockedSignals& operator=(const BlockedSignals&) = delete;
  ~BlockedSignals() { pthread_sigmask(SIG_SETMASK, &before_, nullptr); }

 private:
  sigset_t before_{};
};

// A new file beside the one that it is to replace. It is removed unless it has been renamed.
class TemporaryFile {
 public:
  explicit TemporaryFile(const std::string& path) : path_(path), target_(link_target(path)) {
    struct stat existing{};
    const bool exists = stat(target_.c_str(), &existing) == 0;
    if (!exists && errno != ENOENT) cannot_write(path);
    mode_t mode = 0666;
    if (exists) {
      if (S_ISDIR(existing.st_mode)) fail("cannot write {}: it is a folder", quote(path));
      if (access(target_.c_str(), W_OK) != 0) cannot_write(path);
      mode = existing.st_mode & 0777;
    }

    temporary_ = target_.parent_path() / text(".ringbench-{}.tmp", unique_word());
    file_ = Descriptor(open(temporary_.c_str(), O_WRONLY | O_CREAT | O_EXCL | O_CLOEXEC, mode));
    if (!file_) cannot_write(path);
    if (exists) fchmod(file_.get(), mode);  // The umask may have taken some of its bits.
  }
  TemporaryFile(const TemporaryFile&) = delete;
  TemporaryFile& operator=(const TemporaryFile&) = delete;
  ~TemporaryFile() {
    // NFS would keep a file that is removed while it is open, under another hidden name.
    file_ = Descriptor();
    unlink(temporary_.c_str());
  }

  void write_and_rename(std::span<const std::string_view> parts,
                        const std::function<void()>& poll) const {
    write_all(file_.get(), parts, path_, poll);
    // EINVAL means that the file system has no fsync.
    if (fsync(file_.get()) != 0 && errno != EINVAL) cannot_write(path_);
    poll();
    if (rename(temporary_.c_str(), target_.c_str()) != 0) cannot_write(path_);
  }

 private:
  BlockedSignals blocked_;  // A command of one thread then leaves no file behind on Ctrl-C.
  std::string path_;        // As the user gave it, for messages.
  fs::path target_;
  fs::path temporary_;
  Descriptor file_;
};

}  // namespace

void cannot_read(const std::string& path) {
  // These errors are the machine's, so the file is not called bad input.
  if (errno == ENOMEM || errno == EMFILE || errno == ENFILE) {
    fail("cannot read {}: {}", quote(path), last_system_error());
  }
  refuse("cannot read {}: {}", quote(path), last_system_error());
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

bool has_contents(const std::string& path) {
  std::error_code ignored;
  return !is_stream(path) && fs::is_regular_file(path, ignored) && !fs::is_empty(path, ignored);
}

bool same_file(const std::string& first, const std::string& second) {
  std::error_code ignored;
  const auto resolved = [&](const std::string& path) {
    return fs::weakly_canonical(fs::absolute(link_target(path), ignored), ignored);
  };
  return fs::equivalent(first, second, ignored) || resolved(first) == resolved(second);
}

void require_writable(const std::string& path) {
  if (!is_stream(path)) {
    const TemporaryFile trial(path);
  } else if (const auto fd = descriptor_named(path)) {
    if (fcntl(*fd, F_GETFD) < 0) cannot_write(path);
  } else if (access(path.c_str(), W_OK) != 0) {
    cannot_write(path);
  }
}

void replace_file(const std::string& path, std::span<const std::string_view> parts,
                  const std::function<void()>& poll) {
  if (is_standard_output(path)) return write_all(STDOUT_FILENO, parts, "standard output", poll);
  if (const auto fd = descriptor_named(path)) return write_all(*fd, parts, path, poll);
  if (!is_stream(path)) return TemporaryFile(path).write_and_rename(parts, poll);
  const Descriptor stream(open(path.c_str(), O_WRONLY | O_CLOEXEC));
  if (!stream) cannot_write(path);
  write_all(stream.get(), parts, path, poll);
}

}  // namespace ringbench
