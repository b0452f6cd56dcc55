// Each direction is one file that only grows. It is opened anew for each use, because NFS promises
// to show a write only to those who open the file after the writer has closed it.
#include "tool/launch/cluster/folder_channel.hpp"

#include <fcntl.h>
#include <unistd.h>

#include <map>
#include <optional>
#include <utility>

#include "tool/problem/fail.hpp"

namespace ringbench {
namespace {

constexpr double kSecondsBetweenPolls = 0.02;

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

// Both directions between this process and one other.
class FileStream {
 public:
  void queue(std::string_view bytes) {
    constexpr size_t kPiece = 4 << 20;
    for (size_t at = 0; at < bytes.size(); at += kPiece) {
      const std::string_view piece = bytes.substr(at, kPiece);
      const Checksum checksum = Checksum::of(piece);
      unsent_.append(reinterpret_cast<const char*>(&checksum), sizeof checksum).append(piece);
    }
  }

  // Writes what is queued, and keeps it.
  bool copy_to(const Descriptor& file) const {
    for (off_t at = 0; at < std::ssize(unsent_);) {
      const ssize_t count = pwrite(file.get(), &unsent_[at], unsent_.size() - at, written_ + at);
      if (count <= 0) return false;
      at += count;
    }
    return true;
  }

  void flush_to(const std::filesystem::path& path) {
    if (unsent_.empty()) return;
    if (!copy_to(open_own(path, O_WRONLY | O_CREAT))) cannot_meet_in(path);
    written_ += std::ssize(unsent_);
    std::string().swap(unsent_);
  }

  void read_from(const std::filesystem::path& path, int peer, std::vector<Packet>& arrived) {
    const Descriptor file = open_own(path, O_RDONLY);
    while (auto piece = read_piece(file, read_)) arrived.push_back({peer, std::move(*piece)});
  }

 private:
  std::string unsent_;
  off_t written_ = 0;
  off_t read_ = 0;
};

void renew_in(const JobFolder& folder, HeartbeatFile& heartbeat) {
  folder.refresh();
  if (heartbeat.renew()) return;
  fail("{} has been removed, so this job has ended or been restarted", quote(folder.path.string()));
}

class FolderServer final : public Channel {
 public:
  FolderServer(const JobFolder& folder, int ranks)
      : folder_(folder), heartbeat_(folder.heartbeat(0)) {
    for (int peer = 1; peer < ranks; ++peer) streams_[peer];
    if (!heartbeat_.start()) cannot_meet_in(folder_.path);
  }

  void open() override {}
  void send(const Packet& packet) override { streams_.at(packet.peer).queue(packet.bytes); }

  std::vector<Packet> poll() override {
    renew_in(folder_, heartbeat_);
    std::vector<Packet> arrived;
    for (auto& [peer, stream] : streams_) {
      stream.flush_to(folder_.stream(0, peer));
      stream.read_from(folder_.stream(peer, 0), peer, arrived);
    }
    return arrived;
  }

  double longest_sleep_seconds() const override { return kSecondsBetweenPolls; }
  void close(bool /*together*/) override { folder_.remove(); }

 private:
  JobFolder folder_;
  HeartbeatFile heartbeat_;
  std::map<int, FileStream> streams_;
};

// Some folders of the job's name may be left from runs that were killed. So a rank claims its place
// in each, and stays with the one in which rank 0 answers.
class FolderClient final : public Channel {
 public:
  FolderClient(JobFolders folders, int rank) : folders_(std::move(folders)), rank_(rank) {}

  void open() override { folders_.require_writable_parent(); }
  void send(const Packet& packet) override { stream_.queue(packet.bytes); }

  std::vector<Packet> poll() override {
    if (joined_ == nullptr) return search();
    const JobFolder& folder = joined_->folder;
    renew_in(folder, joined_->own);
    stream_.flush_to(folder.stream(rank_, 0));
    std::vector<Packet> arrived;
    stream_.read_from(folder.stream(0, rank_), 0, arrived);
    return arrived;
  }

  double longest_sleep_seconds() const override { return kSecondsBetweenPolls; }
  void close(bool /*together*/) override {}

 private:
  struct Candidate {
    Candidate(const JobFolder& place, int rank)
        : folder(place),
          own(place.heartbeat(rank)),
          rank_0(place.heartbeat(0)),
          holder(place.heartbeat(rank)) {}

    JobFolder folder;
    bool claimed = false;
    HeartbeatFile own;
    HeartbeatReader rank_0;
    HeartbeatReader holder;  // It watches whichever process has this rank in the folder.
  };

  std::vector<Packet> search() {
    std::vector<Candidate*> available;
    std::vector<Packet> arrived;
    bool undecided = false;
    for (const JobFolder& folder : folders_.list()) {
      Candidate& candidate = candidates_.try_emplace(folder, folder, rank_).first->second;
      folder.refresh();
      if (candidate.claimed || !open_own(folder.heartbeat(rank_), O_RDONLY)) {
        available.push_back(&candidate);
        continue;
      }
      // Another process has taken this rank. If both it and its rank 0 are alive, they are a rival.
      const Liveness rank_0 = candidate.rank_0.look();
      const Liveness holder = candidate.holder.look();
      if (is_alive(rank_0) && is_alive(holder)) {
        open_own(folder.contest(), O_WRONLY | O_CREAT);
        folders_.refuse_rival();
      }
      undecided |= !is_gone(rank_0) && !is_gone(holder);
      // If only rank 0 is, they are this job before a restart. It will soon give up and be
      // restarted too, so an empty packet, which counts as a sign of life, keeps this rank waiting.
      if (rank_0 == Liveness::running) arrived.push_back({.peer = 0});
    }
    for (Candidate* candidate : available) {
      if (!candidate->claimed && !undecided) candidate->claimed = candidate->own.start();
      if (candidate->claimed && is_answered_in(*candidate, arrived)) {
        joined_ = candidate;
        break;
      }
    }
    return arrived;
  }

  // What this rank has sent so far is kept, for the other folders.
  bool is_answered_in(Candidate& candidate, std::vector<Packet>& arrived) {
    candidate.own.renew();
    stream_.copy_to(open_own(candidate.folder.stream(rank_, 0), O_WRONLY | O_CREAT));
    const size_t before = arrived.size();
    stream_.read_from(candidate.folder.stream(0, rank_), 0, arrived);
    return arrived.size() > before;
  }

  JobFolders folders_;
  int rank_;
  FileStream stream_;
  std::map<JobFolder, Candidate> candidates_;
  Candidate* joined_ = nullptr;
};

}  // namespace

std::unique_ptr<Channel> serve_in_folder(const JobFolder& folder, int ranks) {
  return std::make_unique<FolderServer>(folder, ranks);
}

std::unique_ptr<Channel> join_in_folder(JobFolders folders, int rank) {
  return std::make_unique<FolderClient>(std::move(folders), rank);
}

}  // namespace ringbench
