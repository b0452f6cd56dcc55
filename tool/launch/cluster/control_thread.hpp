// The thread that owns a channel. It carries whole messages for the other threads, and goes on
// doing so however long a kernel keeps them busy.
#pragma once

#include <functional>
#include <future>
#include <optional>

#include "tool/launch/cluster/channel.hpp"

namespace ringbench {

// Its thread may be stuck inside MPI or a file system, so it cannot be joined: a switchboard and
// its channel must live until the process ends.
class ControlThread {
 public:
  // All are called on its thread.
  struct Handlers {
    std::function<void(int peer, std::string message)> message;
    std::function<void(int peer, bool midway)> heard;  // `midway` through a long message
    std::function<void()> tick;                        // after each poll
  };

  ControlThread(Channel& channel, int self, Handlers handlers);
  void start();

  void send(int peer, std::string_view message);  // also to itself

  // Throws what ended the thread, if something has.
  void check() const;

  // Sends what is left, and closes the channel. Returns whether that was over within `seconds`.
  bool close(bool together, double seconds);

 private:
  void run();
  void receive(const Packet& parcel, std::string& incoming) const;

  Channel& channel_;
  int self_;
  Handlers handlers_;
  std::shared_future<void> ended_;
  std::mutex mutex_;  // for the rest
  std::vector<Packet> outbox_;
  std::optional<bool> closing_together_;
};

}  // namespace ringbench
