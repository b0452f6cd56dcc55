// Each direction is one file that only grows. It is opened anew for each use, because NFS promises
// to show a write only to those who open the file after the writer has closed it.
#include "tool/transport/folder_channel.hpp"

#include <fcntl.h>
#include <sys/stat.h>
#include <unistd.h>

#include <filesystem>
#include <map>
#include <optional>

#include "tool/formats/files.hpp"
#include "tool/problem/errors.hpp"

namespace ringbench {
namespace {

namespace fs = std::filesystem;

// Precedes each piece. Over a network, a file can grow before all of its new bytes are there.
struct Seal {
  size_t size = 0;
  size_t digest = 0;

  static Seal of(std::string_view bytes) {
    return {bytes.size(), std::hash<std::string_view>()(bytes)};
  }
  bool operator==(const Seal&) const = default;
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

Descriptor open_own(const fs::path& path, int flags) {
  Descriptor file(open(path.c_str(), flags | O_CLOEXEC | O_NOFOLLOW | O_NONBLOCK, 0600));
  struct stat status{};
  if (file && (fstat(file.get(), &status) != 0 || status.st_uid != geteuid())) {
    fail("{} belongs to another user; give --rendezvous a folder of your own",
         quote(path.string()));
  }
  return file;
}

// The next piece, if the file and all of the piece are there.
std::optional<std::string> read_piece(const Descriptor& file, off_t& offset) {
  Seal seal;
  if (pread(file.get(), &seal, sizeof seal, offset) != sizeof seal) return {};
  const off_t start = offset + off_t{sizeof seal};
  const off_t available = lseek(file.get(), 0, SEEK_END) - start;
  if (available < 0 || seal.size > static_cast<size_t>(available)) return {};
  std::string piece(seal.size, '\0');
  if (pread(file.get(), piece.data(), piece.size(), start) < 0 || Seal::of(piece) != seal)
    return {};
  offset = start + std::ssize(piece);
  return piece;
}

class FolderChannel final : public Channel {
 public:
  FolderChannel(const std::string& folder, int rank, int ranks) : folder_(folder), rank_(rank) {
    if (rank > 0) streams_[0];
    for (int peer = 1; rank == 0 && peer < ranks; ++peer) streams_[peer];
  }

  void open() override {
    if (access(folder_.parent_path().c_str(), W_OK) != 0) cannot_use(folder_.parent_path());
    if (rank_ > 0) return;
    remove_folder();
    if (mkdir(folder_.c_str(), 0700) != 0) cannot_use(folder_);
  }

  void send(const Parcel& parcel) override {
    constexpr size_t kPiece = 4 << 20;
    for (size_t at = 0; at < parcel.bytes.size(); at += kPiece) {
      const std::string_view piece = std::string_view(parcel.bytes).substr(at, kPiece);
      const Seal seal = Seal::of(piece);
      std::string& unsent = streams_.at(parcel.peer).unsent;
      unsent.append(reinterpret_cast<const char*>(&seal), sizeof seal).append(piece);
    }
  }

  std::vector<Parcel> poll() override {
    // Opening a folder makes NFS forget which names it did not find there.
    for (const fs::path& folder : {folder_.parent_path(), folder_}) {
      const Descriptor refreshed(::open(folder.c_str(), O_RDONLY | O_DIRECTORY | O_CLOEXEC));
    }
    std::vector<Parcel> arrived;
    for (auto& [peer, stream] : streams_) {
      if (rank_ == 0 || stream.read > 0) {
        flush(peer, stream);
      } else if (!knock(stream)) {
        continue;
      }
      const Descriptor file = open_own(path(peer, rank_), O_RDONLY);
      while (auto piece = read_piece(file, stream.read)) {
        arrived.push_back({peer, std::move(*piece)});
      }
    }
    return arrived;
  }

  double longest_rest_seconds() const override { return 0.02; }

  void close(bool /*together*/) override {
    if (rank_ == 0) remove_folder();
  }

 private:
  fs::path path(int from, int to) const { return folder_ / text("{}-to-{}", from, to); }

  // Until rank 0 answers, the folder may be a killed run's that is about to be replaced. So a rank
  // trusts it only once it has made its own file there, and keeps what it wrote for the next one.
  bool knock(const Stream& stream) {
    const fs::path own = path(rank_, 0);
    knocked_ |= static_cast<bool>(open_own(own, O_WRONLY | O_CREAT | O_EXCL));
    if (knocked_) write(open_own(own, O_WRONLY), stream);
    return knocked_;
  }

  void flush(int peer, Stream& stream) const {
    if (stream.unsent.empty()) return;
    const fs::path own = path(rank_, peer);
    if (!write(open_own(own, O_WRONLY | O_CREAT), stream)) cannot_use(own);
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

  // Renamed first, so that no rank can add a file to what is being removed.
  void remove_folder() const {
    const fs::path old = text("{}.{}", folder_.string(), getpid());
    std::error_code error;
    fs::rename(folder_, old, error);
    if (!error) fs::remove_all(old, error);
  }

  fs::path folder_;
  int rank_;
  std::map<int, Stream> streams_;
  bool knocked_ = false;
};

}  // namespace

std::unique_ptr<Channel> make_folder_channel(const std::string& folder, int rank, int ranks) {
  return std::make_unique<FolderChannel>(folder, rank, ranks);
}

}  // namespace ringbench
