// A worker's process, as its coordinator holds it. It does not outlive this object or its parent.
#pragma once

#include <sys/types.h>

#include <map>
#include <vector>

#include "tool/launch/local/message_socket.hpp"

namespace ringbench {

// Changes to the environment; no value removes a variable.
using Environment = std::map<std::string, std::optional<std::string>>;

// What a worker must start with. With `nccl_shares_gpus`, NCCL accepts several ranks on one GPU.
Environment worker_environment(int rank, bool nccl_shares_gpus);

// As exec takes them, with a null at the end.
std::vector<char*> pointers_to(std::vector<std::string>& strings);

struct Spawn {
  int rank = 0;
  int ranks = 1;
  int region = -1;        // the shared region's descriptor
  std::vector<int> cpus;  // to pin it to
  Environment environment;
};

class Process {
 public:
  // Call it from the main thread: the child is killed when the thread that started it ends.
  explicit Process(const Spawn& spawn);
  Process(const Process&) = delete;
  Process& operator=(const Process&) = delete;
  ~Process();

  Link& link() { return link_; }
  void kill() const;

  // How it ended ("was killed by signal 9 (Killed)"), or nothing while it lives.
  const std::optional<std::string>& ending();

  // By a signal or a debugger.
  bool is_stopped() const;

 private:
  Link link_{Descriptor()};
  pid_t pid_ = -1;
  std::optional<std::string> ending_;
};

}  // namespace ringbench
