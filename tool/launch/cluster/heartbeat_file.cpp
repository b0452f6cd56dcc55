// The file's first line is the writer's process table, process id and start time, with tabs between
// them. Each heartbeat adds a dot.
#include "tool/launch/cluster/heartbeat_file.hpp"

#include <fcntl.h>
#include <sys/stat.h>
#include <sys/utsname.h>

#include <cerrno>

#include "tool/base/boot_id.hpp"
#include "tool/problem/fail.hpp"

namespace ringbench {
namespace {

constexpr double kHeartbeatSeconds = 0.2;
constexpr double kSecondsToBeSilent = 10 * kHeartbeatSeconds;

// It is empty unless the whole line is there.
std::string opening_line(const Descriptor& file) {
  std::string bytes(2048, '\0');
  if (pread(file.get(), bytes.data(), bytes.size(), 0) < 0) return "";
  const size_t end = bytes.find('\n');
  return end == std::string::npos ? "" : bytes.substr(0, end);
}

// A process id means the same to two processes only if this is the same: the host, its boot and the
// container.
const std::string& process_table() {
  static const std::string table = [] {
    utsname system{};
    uname(&system);
    std::error_code ignored;
    return text("{} {} {}", system.nodename, boot_id(),
                std::filesystem::read_symlink("/proc/self/ns/pid", ignored).string());
  }();
  return table;
}

// The start time tells a process from a later one with the same id. It is empty if the process has
// ended, and there is none if the system does not say.
std::optional<std::string> start_time_of(const std::string& pid) {
  const Descriptor file(open(text("/proc/{}/stat", pid).c_str(), O_RDONLY | O_CLOEXEC));
  if (!file && errno == ENOENT) return "";
  const std::string line = opening_line(file);
  // These are counted from the end of the program's name, which may hold spaces.
  constexpr size_t kState = 1;
  constexpr size_t kStartTime = 20;
  const size_t name_end = line.rfind(')');
  if (name_end == std::string::npos) return {};
  const std::vector<std::string> fields = split(line.substr(name_end), ' ');
  if (fields.size() <= kStartTime) return {};
  return fields[kState] == "Z" ? "" : fields[kStartTime];
}

// Whether the process that wrote `file` exists. There is no answer if it ran on another host.
std::optional<bool> writer_exists(const Descriptor& file) {
  const std::vector<std::string> fields = split(opening_line(file), '\t');
  if (fields.size() != 3 || fields[0] != process_table()) return {};
  const std::optional<std::string> start_time = start_time_of(fields[1]);
  if (!start_time) return {};
  return *start_time == fields[2];
}

}  // namespace

Descriptor open_own(const std::filesystem::path& path, int flags) {
  Descriptor file(open(path.c_str(), flags | O_CLOEXEC | O_NOFOLLOW | O_NONBLOCK, 0600));
  struct stat status{};
  if (file && fstat(file.get(), &status) != 0) return Descriptor();
  if (file && status.st_uid != geteuid()) {
    fail("{} belongs to another user; give --rendezvous a folder of your own",
         quote(path.string()));
  }
  return file;
}

bool HeartbeatFile::start() {
  const std::string pid = std::to_string(getpid());
  return append(open_own(path_, O_WRONLY | O_CREAT | O_EXCL),
                text("{}\t{}\t{}\n", process_table(), pid, start_time_of(pid).value_or("")));
}

bool HeartbeatFile::renew() {
  const Descriptor file = open_own(path_, O_WRONLY);
  if (file && since_last_.seconds() >= kHeartbeatSeconds) append(file, ".");
  return static_cast<bool>(file);
}

bool HeartbeatFile::append(const Descriptor& file, std::string_view bytes) {
  since_last_ = {};
  if (pwrite(file.get(), bytes.data(), bytes.size(), size_) != std::ssize(bytes)) return false;
  size_ += std::ssize(bytes);
  return true;
}

Liveness HeartbeatReader::look() {
  const Descriptor file = open_own(path_, O_RDONLY);
  const std::optional<bool> exists = writer_exists(file);
  if (exists && !*exists) return Liveness::dead;

  const off_t size = lseek(file.get(), 0, SEEK_END);
  const off_t before = std::exchange(size_, size);
  if (before >= 0 && size > before) {
    has_grown_ = true;
    silence_ = {};
  }
  if (silence_.seconds() > kSecondsToBeSilent) return exists ? Liveness::stopped : Liveness::silent;
  return has_grown_ && file ? Liveness::running : Liveness::undecided;
}

}  // namespace ringbench
