// How the processes that a launcher started talk to each other: a stream of bytes each way between
// rank 0 and every other. One thread makes all the calls, and none waits for another process.
#pragma once

#include <condition_variable>
#include <mutex>
#include <string>
#include <vector>

#include "tool/base/clock.hpp"
#include "tool/device/progress.hpp"

namespace ringbench {

// Paces a thread that polls: the longer nothing has happened, the longer it rests.
class Backoff {
 public:
  void stir();  // from any thread; ends the rest
  void rest(double longest_seconds);

 private:
  std::mutex mutex_;
  std::condition_variable changed_;
  bool stirred_ = false;
  Stopwatch idle_;
};

struct Packet {
  int peer = 0;
  std::string bytes;
};

class Channel {
 public:
  virtual ~Channel() = default;

  // May wait for the other processes.
  virtual void open() = 0;

  virtual void send(const Packet& parcel) = 0;

  // Moves what it can, and returns what has arrived.
  virtual std::vector<Packet> poll() = 0;
  virtual double longest_rest_seconds() const = 0;

  // With `together`, all are known to close, and it may wait for them.
  virtual void close(bool together) = 0;

  Backoff pacer;
};

}  // namespace ringbench
