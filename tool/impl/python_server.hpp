// A worker's Python process (tool/python/ringbench_rank/server.py). Messages go through a socket,
// and tensors through two files in memory. Neither it nor its descendants outlive this object or
// the thread that made it.
#pragma once

#include <sys/types.h>

#include <memory>

#include "tool/launch/local/message_socket.hpp"

namespace ringbench {

class PythonServer {
 public:
  // It refuses an interpreter that cannot be started, in words that follow the interpreter's name.
  explicit PythonServer(const std::string& python);
  PythonServer(const PythonServer&) = delete;
  PythonServer& operator=(const PythonServer&) = delete;
  ~PythonServer();

  void send(std::string_view message) { socket_.post(message); }
  // Returns nothing if no whole message has come within `seconds`, or the server has gone.
  std::optional<std::string> receive(double seconds);

  bool has_gone() const { return socket_.closed(); }
  // The last line that the server itself has printed, which says why it has gone.
  std::string last_words() const;

  // Makes room for the inputs, in place of the last ones.
  std::shared_ptr<std::byte> map_inputs(int64_t bytes);
  std::string read_outputs(int64_t offset, int64_t bytes) const;

 private:
  Descriptor inputs_, outputs_, log_;
  MessageSocket socket_{Descriptor()};
  pid_t pid_ = -1;
};

}  // namespace ringbench
