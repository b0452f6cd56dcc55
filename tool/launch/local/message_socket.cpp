#include "tool/launch/local/message_socket.hpp"

#include <sys/socket.h>

#include <array>
#include <cstring>

namespace ringbench {

void append_message(std::string& stream, std::string_view message) {
  const size_t size = message.size();
  stream.append(reinterpret_cast<const char*>(&size), sizeof size).append(message);
}

std::optional<std::string> take_message(std::string& stream) {
  size_t size = 0;
  if (stream.size() < sizeof size) return {};
  std::memcpy(&size, stream.data(), sizeof size);
  if (stream.size() < sizeof size + size) return {};
  std::string message = std::move(stream);
  stream = message.substr(sizeof size + size);
  message.resize(sizeof size + size);
  message.erase(0, sizeof size);
  return message;
}

bool MessageSocket::transfer() {
  bool moved = false;
  while (!closed() && sent_ < outgoing_.size()) {
    const ssize_t count = send(socket_.get(), &outgoing_[sent_], outgoing_.size() - sent_,
                               MSG_DONTWAIT | MSG_NOSIGNAL);
    if (count < 0) break;  // The socket is full, or closed. The loop below notices a close.
    sent_ += count;
    moved = true;
  }
  if (sent_ == outgoing_.size()) {
    std::string().swap(outgoing_);
    sent_ = 0;
  }
  std::array<char, 1 << 16> block;
  while (!closed()) {
    const ssize_t count = recv(socket_.get(), block.data(), block.size(), MSG_DONTWAIT);
    if (count < 0 && (errno == EAGAIN || errno == EINTR)) break;
    if (count <= 0) close();
    if (count > 0) incoming_.append(block.data(), count);
    moved = true;
  }
  return moved;
}

pollfd MessageSocket::poll_request() const {
  pollfd request{.fd = socket_.get(), .events = POLLIN};
  if (!outgoing_.empty()) request.events |= POLLOUT;
  return request;
}

}  // namespace ringbench
