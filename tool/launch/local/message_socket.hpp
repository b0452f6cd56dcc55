// Sends and receives whole messages over a socket. It never blocks, because the other end may have
// been stopped halfway through a message.
#pragma once

#include <poll.h>

#include <optional>
#include <string>

#include "tool/base/descriptor.hpp"

namespace ringbench {

// A stream holds messages, each after its size. take_message removes the first, if all of it is
// there.
void append_message(std::string& stream, std::string_view message);
std::optional<std::string> take_message(std::string& stream);

class MessageSocket {
 public:
  explicit MessageSocket(Descriptor socket) : socket_(std::move(socket)) {}

  // These two touch only the buffers. transfer() moves bytes between those and the socket.
  void post(std::string_view message) { append_message(outgoing_, message); }
  std::optional<std::string> take() { return take_message(incoming_); }

  // Sends and receives what it can. Returns whether any byte moved.
  bool transfer();

  bool closed() const { return !socket_; }
  void close() { socket_ = Descriptor(); }

  // What to give poll(), to wait until transfer() can do more.
  pollfd poll_request() const;

 private:
  Descriptor socket_;
  std::string outgoing_;
  size_t sent_ = 0;
  std::string incoming_;
};

}  // namespace ringbench
