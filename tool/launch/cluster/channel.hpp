// How the processes that a launcher started talk to each other: a stream of bytes each way between
// rank 0 and every other. One thread makes all the calls, and none waits for another process.
#pragma once

#include <condition_variable>
#include <mutex>
#include <string>
#include <vector>

#include "tool/base/clock.hpp"

namespace ringbench {

// Paces a thread that polls: the longer nothing has happened, the longer it sleeps.
class Backoff {
 public:
  // Ends the sleep, and makes the next ones short again. Any thread may call it.
  void wake();
  void sleep(double longest_seconds);

 private:
  std::mutex mutex_;
  std::condition_variable changed_;
  bool woken_ = false;
  Stopwatch idle_;
};

// Some bytes of the stream to or from one process.
struct Packet {
  int peer = 0;
  std::string bytes;
};

class Channel {
 public:
  virtual ~Channel() = default;

  // It may wait for the other processes.
  virtual void open() = 0;

  virtual void send(const Packet& packet) = 0;

  // Moves what it can, and returns what has arrived.
  virtual std::vector<Packet> poll() = 0;
  virtual double longest_sleep_seconds() const = 0;

  // `together` means that all processes are known to close too, so it may wait for them.
  virtual void close(bool together) = 0;

  Backoff backoff;
};

}  // namespace ringbench
