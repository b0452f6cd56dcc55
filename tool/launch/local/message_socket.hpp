// Whole messages over a socket, without ever blocking: the other end may have been stopped halfway.
#pragma once

#include <poll.h>

#include <optional>

#include "tool/base/descriptor.hpp"

namespace ringbench {

// A stream holds messages, each after its size.
void append_message(std::string& stream, std::string_view message);
std::optional<std::string> take_message(std::string& stream);

class Link {
 public:
  explicit Link(Descriptor socket) : socket_(std::move(socket)) {}

  void post(std::string_view message) { append_message(outgoing_, message); }

  // Sends and receives what it can. Returns whether any byte moved.
  bool pump();

  std::optional<std::string> take() { return take_message(incoming_); }

  bool closed() const { return !socket_; }
  void close() { socket_ = Descriptor(); }
  pollfd interest() const;

 private:
  Descriptor socket_;
  std::string outgoing_;
  size_t sent_ = 0;
  std::string incoming_;
};

}  // namespace ringbench
