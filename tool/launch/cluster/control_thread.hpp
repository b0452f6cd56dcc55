// The thread that owns a channel. It carries whole messages for the other threads, and goes on
// doing so however long a kernel keeps them busy.
#pragma once

#include <functional>
#include <future>
#include <optional>

#include "tool/launch/cluster/channel.hpp"

namespace ringbench {

// The thread may be stuck inside MPI or a file system, so it cannot be joined. This object and its
// channel must therefore live until the process ends.
class ControlThread {
 public:
  // The control thread calls all of these.
  struct Handlers {
    std::function<void(int peer, std::string message)> message;
    // It is called when any bytes arrive. `midway` means that a long message is not yet whole.
    std::function<void(int peer, bool midway)> heard;
    // It is called after each poll of the channel.
    std::function<void()> tick;
  };

  ControlThread(Channel& channel, int self, Handlers handlers);
  void start();

  // `peer` may be this process itself.
  void send(int peer, std::string_view message);

  // Throws the exception that ended the thread, if one has.
  void check() const;

  // Sends what is left, and closes the channel. Returns whether that was over within `seconds`.
  bool close(bool together, double seconds);

 private:
  void run();
  void receive(const Packet& packet, std::string& incoming) const;

  Channel& channel_;
  int self_;
  Handlers handlers_;
  std::shared_future<void> ended_;
  std::mutex mutex_;  // It guards the members below.
  std::vector<Packet> outbox_;
  std::optional<bool> closing_together_;
};

}  // namespace ringbench
