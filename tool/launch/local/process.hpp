// A worker's process, as its coordinator holds it. It does not outlive this object or its parent.
#pragma once

#include <sys/types.h>

#include <map>
#include <vector>

#include "tool/launch/local/message_socket.hpp"
#include "tool/transport/shared_region.hpp"

namespace ringbench {

// Changes to the environment. A name without a value removes that variable.
using Environment = std::map<std::string, std::optional<std::string>>;

// With these, NCCL accepts several ranks of one host on one GPU.
std::map<std::string, std::string> variables_to_share_gpus(int rank);

// What a worker must start with. With `nccl_shares_gpus`, it includes the variables above.
Environment worker_environment(int rank, bool nccl_shares_gpus);

// The strings in the form that exec takes, with a null at the end.
std::vector<char*> pointers_to(std::vector<std::string>& strings);

struct ChildOptions {
  std::vector<int> cpus;  // The child is pinned to these, unless there are none.
  Environment environment;
};

class Process {
 public:
  // Call it from the main thread: the child is killed when the thread that started it ends.
  Process(int rank, const SharedRegion& region, const ChildOptions& options);
  Process(const Process&) = delete;
  Process& operator=(const Process&) = delete;
  ~Process();

  MessageSocket& socket() { return socket_; }
  void kill() const;

  // How it ended, such as "was killed by signal 9 (Killed)". There is nothing while it lives.
  const std::optional<std::string>& ending();

  // Whether a signal or a debugger has stopped it.
  bool is_stopped() const;

 private:
  MessageSocket socket_{Descriptor()};
  pid_t pid_ = -1;
  std::optional<std::string> ending_;
};

}  // namespace ringbench
