// Each direction is one file that only grows. It is opened anew for each use, because NFS promises
// to show a write only to those who open the file after the writer has closed it.
//
// Two jobs may be given the same folder, and a restarted job meets what is left of itself. Locks do
// not work on every shared file system, and hosts' clocks differ, so each rank keeps a file growing
// for as long as it lives. That tells a job that is running from one that has died.
#include "tool/launch/cluster/folder_channel.hpp"

#include <fcntl.h>
#include <sys/stat.h>
#include <unistd.h>

#include <cstdio>
#include <filesystem>
#include <map>
#include <optional>
#include <thread>
#include <utility>

#include "tool/base/clock.hpp"
#include "tool/base/descriptor.hpp"
#include "tool/formats/files.hpp"
#include "tool/problem/fail.hpp"

namespace ringbench {
namespace {

namespace fs = std::filesystem;

constexpr double kHeartbeatSeconds = 0.2;
constexpr double kSecondsToBeDead = 10 * kHeartbeatSeconds;

// A checksum precedes each piece. Over a network, a file can grow before all of its new bytes are
// there.
struct Checksum {
  size_t size = 0;
  size_t digest = 0;

  static Checksum of(std::string_view bytes) {
    return {bytes.size(), std::hash<std::string_view>()(bytes)};
  }
  bool operator==(const Checksum&) const = default;
};

struct Stream {
  std::string unsent;
  off_t written = 0;
  off_t read = 0;
};

[[noreturn]] void cannot_use(const fs::path& path) {
  fail(
      "cannot use {} to reach the other ranks: {}; give --rendezvous a folder that all hosts share",
      quote(path.string()), last_system_error());
}

void require_own(const fs::path& path, const struct stat& status) {
  if (status.st_uid == geteuid()) return;
  fail("{} belongs to another user; give --rendezvous a folder of your own", quote(path.string()));
}

Descriptor open_own(const fs::path& path, int flags) {
  Descriptor file(open(path.c_str(), flags | O_CLOEXEC | O_NOFOLLOW | O_NONBLOCK, 0600));
  struct stat status{};
  if (file && fstat(file.get(), &status) != 0) return Descriptor();
  if (file) require_own(path, status);
  return file;
}

// The next piece, if the file and all of the piece are there.
std::optional<std::string> read_piece(const Descriptor& file, off_t& offset) {
  Checksum checksum;
  if (pread(file.get(), &checksum, sizeof checksum, offset) != sizeof checksum) return {};
  const off_t start = offset + off_t{sizeof checksum};
  const off_t available = lseek(file.get(), 0, SEEK_END) - start;
  if (available < 0 || checksum.size > static_cast<size_t>(available)) return {};
  std::string piece(checksum.size, '\0');
  if (pread(file.get(), piece.data(), piece.size(), start) < 0 || Checksum::of(piece) != checksum)
    return {};
  offset = start + std::ssize(piece);
  return piece;
}

// Shows that this process is alive. The file starts with a unique word, and then keeps growing.
class HeartbeatFile {
 public:
  explicit HeartbeatFile(fs::path path) : path_(std::move(path)) {}

  bool start() {
    size_ = 0;
    return append(open_own(path_, O_WRONLY | O_CREAT | O_TRUNC), word_);
  }

  // Returns false if the file is no longer this process's, because the folder has been replaced.
  bool renew() {
    const Descriptor file = open_own(path_, O_RDWR);
    std::string found(word_.size(), '\0');
    if (pread(file.get(), found.data(), found.size(), 0) < 0 || found != word_) return false;
    if (since_last_.seconds() >= kHeartbeatSeconds) append(file, ".");
    return true;
  }

 private:
  bool append(const Descriptor& file, std::string_view bytes) {
    since_last_ = {};
    if (pwrite(file.get(), bytes.data(), bytes.size(), size_) != std::ssize(bytes)) return false;
    size_ += std::ssize(bytes);
    return true;
  }

  fs::path path_;
  std::string word_ = unique_word();
  off_t size_ = 0;
  Stopwatch since_last_;
};

// Watches another process's HeartbeatFile.
class HeartbeatReader {
 public:
  explicit HeartbeatReader(fs::path path) : path_(std::move(path)) {}

  // Whether the file has grown since the last call.
  bool has_grown() {
    const off_t size = lseek(open_own(path_, O_RDONLY).get(), 0, SEEK_END);
    const off_t before = std::exchange(size_, size);
    return before >= 0 && size > before;
  }

 private:
  fs::path path_;
  off_t size_ = -1;  // It is -1 while there is no file.
};

class FolderChannel final : public Channel {
 public:
  FolderChannel(const std::string& folder, int rank, int ranks, std::string clash_advice)
      : folder_(folder),
        rank_(rank),
        clash_advice_(std::move(clash_advice)),
        heartbeat_(heartbeat_path(rank)),
        rank_0_(heartbeat_path(0)),
        same_rank_(heartbeat_path(rank)) {
    if (rank > 0) streams_[0];
    for (int peer = 1; rank == 0 && peer < ranks; ++peer) streams_[peer];
    // This is not left to open(), because the wait for a dead job must not count against the ranks'
    // arrival.
    if (rank == 0) take_folder();
  }

  void open() override { require_writable_parent(); }

  void send(const Packet& packet) override {
    constexpr size_t kPiece = 4 << 20;
    for (size_t at = 0; at < packet.bytes.size(); at += kPiece) {
      const std::string_view piece = std::string_view(packet.bytes).substr(at, kPiece);
      const Checksum checksum = Checksum::of(piece);
      std::string& unsent = streams_.at(packet.peer).unsent;
      unsent.append(reinterpret_cast<const char*>(&checksum), sizeof checksum).append(piece);
    }
  }

  std::vector<Packet> poll() override {
    refresh();
    const bool accepted = rank_ == 0 || streams_.at(0).read > 0;
    if (accepted && !heartbeat_.renew()) {
      fail(
          "{} has been removed or replaced, so this job has ended or been restarted; if another "
          "job was started beside it, {}",
          quote(folder_.string()), clash_advice_);
    }
    if (!accepted && !announce(streams_.at(0))) return poll_while_rank_is_taken();

    std::vector<Packet> arrived;
    for (auto& [peer, stream] : streams_) {
      if (accepted) flush(peer, stream);
      const Descriptor file = open_own(path(peer, rank_), O_RDONLY);
      while (auto piece = read_piece(file, stream.read)) {
        arrived.push_back({peer, std::move(*piece)});
      }
    }
    return arrived;
  }

  double longest_sleep_seconds() const override { return 0.02; }

  void close(bool /*together*/) override {
    if (rank_ == 0) remove_folder();
  }

 private:
  fs::path path(int from, int to) const { return folder_ / text("{}-to-{}", from, to); }
  fs::path heartbeat_path(int rank) const { return folder_ / text("{}-lives", rank); }

  void require_writable_parent() const {
    if (access(folder_.parent_path().c_str(), W_OK) != 0) cannot_use(folder_.parent_path());
  }

  // Opening a folder makes NFS forget which names it did not find there.
  void refresh() const {
    for (const fs::path& folder : {folder_.parent_path(), folder_}) {
      const Descriptor refreshed(::open(folder.c_str(), O_RDONLY | O_DIRECTORY | O_CLOEXEC));
    }
  }

  [[noreturn]] void refuse_second_job() const {
    refuse("another running job meets in {}, and the two cannot be told apart; {}",
           quote(folder_.string()), clash_advice_);
  }

  // Rank 0 makes the folder, once any job that had it before is seen to be dead.
  void take_folder() {
    require_writable_parent();
    for (Stopwatch silence; mkdir(folder_.c_str(), 0700) != 0;) {
      if (errno != EEXIST) cannot_use(folder_);
      refresh();
      if (struct stat status{}; lstat(folder_.c_str(), &status) == 0) require_own(folder_, status);
      if (rank_0_.has_grown()) refuse_second_job();
      if (silence.seconds() > kSecondsToBeDead) {
        if (!remove_folder() && errno != ENOENT) cannot_use(folder_);
        silence = {};
      }
      std::this_thread::sleep_for(std::chrono::duration<double>(longest_sleep_seconds()));
    }
    if (!heartbeat_.start()) cannot_use(folder_);
  }

  // Until rank 0 answers, the folder may be a killed run's that is about to be replaced. So a rank
  // trusts it only once it has made its own file there, and keeps what it wrote for the next one.
  bool announce(const Stream& stream) {
    const fs::path own = path(rank_, 0);
    if (!announced_ || !heartbeat_.renew()) {
      announced_ = open_own(own, O_WRONLY | O_CREAT | O_EXCL) && heartbeat_.start();
    }
    if (!announced_) return false;
    const Descriptor file = open_own(own, O_WRONLY);
    announced_ = static_cast<bool>(file);
    write(file, stream);
    return announced_;
  }

  // A rank calls this if another process has made its files. Either that one or its rank 0 is dead
  // if this is the same job after a restart. A rank 0 that still lives will soon give up and be
  // restarted too, so its heartbeat is passed on as an empty packet, which keeps this rank waiting.
  std::vector<Packet> poll_while_rank_is_taken() {
    const bool rank_0_alive = rank_0_.has_grown();
    saw_rank_0_live_ |= rank_0_alive;
    saw_same_rank_live_ |= same_rank_.has_grown();
    if (saw_rank_0_live_ && saw_same_rank_live_) refuse_second_job();
    if (!rank_0_alive) return {};
    return {Packet{.peer = 0}};
  }

  void flush(int peer, Stream& stream) const {
    if (stream.unsent.empty()) return;
    const fs::path own = path(rank_, peer);
    if (!write(open_own(own, rank_ == 0 ? O_WRONLY | O_CREAT : O_WRONLY), stream)) cannot_use(own);
    stream.written += std::ssize(stream.unsent);
    std::string().swap(stream.unsent);
  }

  static bool write(const Descriptor& file, const Stream& stream) {
    for (off_t at = 0; at < std::ssize(stream.unsent);) {
      const ssize_t count =
          pwrite(file.get(), &stream.unsent[at], stream.unsent.size() - at, stream.written + at);
      if (count <= 0) return false;
      at += count;
    }
    return true;
  }

  // The folder is renamed first, so that no rank can add a file to what is being removed.
  bool remove_folder() const {
    const fs::path old = text("{}.{}", folder_.string(), unique_word());
    if (rename(folder_.c_str(), old.c_str()) != 0) return false;
    std::error_code ignored;
    fs::remove_all(old, ignored);
    return true;
  }

  fs::path folder_;
  int rank_;
  std::string clash_advice_;
  std::map<int, Stream> streams_;
  bool announced_ = false;

  HeartbeatFile heartbeat_;
  HeartbeatReader rank_0_;
  HeartbeatReader same_rank_;  // It watches whichever process has this rank in the folder.
  bool saw_rank_0_live_ = false;
  bool saw_same_rank_live_ = false;
};

}  // namespace

std::unique_ptr<Channel> make_folder_channel(const std::string& folder, int rank, int ranks,
                                             const std::string& clash_advice) {
  return std::make_unique<FolderChannel>(folder, rank, ranks, clash_advice);
}

}  // namespace ringbench
