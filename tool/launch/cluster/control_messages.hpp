// The messages between rank 0 and the other processes of a launcher. They start and stop workers,
// carry their requests and replies, and show that each side is alive.
//
// Groups of workers are numbered, because a broken one may still send when the next has begun.
#pragma once

#include <variant>

#include "tool/launch/host.hpp"
#include "tool/problem/errors.hpp"

namespace ringbench {

namespace control {

// Rank 0 sends these.

struct Exit {
  ExitCode code = ExitCode::success;
};

struct StartWorker {
  int64_t group = 0;
  std::vector<int> members;  // Each rank's process.
  std::vector<int> cpus;     // The worker is pinned to these, unless there are none.
  double timeout_seconds = 0;
};

struct Request {
  std::string bytes;
};

struct StopWorker {
  bool idle = false;  // If the worker is idle, it is safe to wait for its end.
};

// It is sent even if the counter has not changed.
struct ServerHeartbeat {
  uint64_t counter = 0;  // The sum of all the workers' progress.
};

// Rank 0 receives these.

struct Arrival {
  std::string host_name;
  Host host;
};

// It holds one worker's Progress, and is sent even if that has not changed.
struct WorkerHeartbeat {
  int64_t group = 0;
  uint64_t counter = 0;
  int32_t step = 0;
  bool waiting = false;
};

struct Reply {
  int64_t group = 0;
  std::string bytes;
};

// The process has had SIGINT or SIGTERM.
struct Interrupted {
  std::string host_name;
};

}  // namespace control

// Exit stays first and unchanged, so that a ringbench of another version understands it.
using ControlMessage = std::variant<control::Exit, control::StartWorker, control::Request,
                                    control::StopWorker, control::ServerHeartbeat, control::Arrival,
                                    control::WorkerHeartbeat, control::Reply, control::Interrupted>;

std::string encode(const ControlMessage& message);
ControlMessage decode_control_message(std::string_view bytes);

}  // namespace ringbench
