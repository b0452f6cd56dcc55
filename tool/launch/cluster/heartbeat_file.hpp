// Tells, through a shared folder, whether another process is alive.
//
// Locks do not work on every shared file system, and hosts' clocks differ, so each process keeps a
// file growing. A stopped process is as silent as a dead one, so the file also says which process
// writes it, and a reader on the same host asks the system.
#pragma once

#include <filesystem>
#include <optional>
#include <string>

#include "tool/base/clock.hpp"
#include "tool/base/descriptor.hpp"

namespace ringbench {

// Opens a file that only this user may read. It fails if the file is another user's.
Descriptor open_own(const std::filesystem::path& path, int flags);

// The side of the process that shows itself alive.
class HeartbeatFile {
 public:
  explicit HeartbeatFile(std::filesystem::path path) : path_(std::move(path)) {}

  // Both return whether the file could be opened. Call renew() several times a second.
  bool start();
  bool renew();

 private:
  bool append(const Descriptor& file, std::string_view bytes);

  std::filesystem::path path_;
  off_t size_ = 0;
  Stopwatch since_last_;
};

enum class Liveness {
  undecided,  // It has not been watched for long enough.
  running,
  stopped,  // It is silent, but exists on this host.
  silent,   // It is on another host, so it may be stopped or dead.
  dead,     // It ran on this host, and no longer exists.
};

inline bool is_alive(Liveness liveness) {
  return liveness == Liveness::running || liveness == Liveness::stopped;
}

inline bool is_gone(Liveness liveness) {
  return liveness == Liveness::silent || liveness == Liveness::dead;
}

// Watches another process's HeartbeatFile.
class HeartbeatReader {
 public:
  explicit HeartbeatReader(std::filesystem::path path) : path_(std::move(path)) {}

  // Only `dead` can be told at the first call.
  Liveness look();

 private:
  std::filesystem::path path_;
  off_t size_ = -1;  // It is -1 while there is no file.
  bool has_grown_ = false;
  Stopwatch silence_;
};

}  // namespace ringbench
