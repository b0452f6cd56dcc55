// What passes between rank 0 and the other processes of a launcher, around the workers' requests
// and replies. Groups are numbered, because a broken one may still speak when the next has begun.
#pragma once

#include <variant>

#include "tool/launch/host.hpp"
#include "tool/problem/fail.hpp"

namespace ringbench {
namespace note {

// From rank 0.

struct Leave {
  ExitCode code = ExitCode::success;
};

// Start a worker.
struct Form {
  int64_t group = 0;
  std::vector<int> members;  // each rank's process
  std::vector<int> cpus;     // to pin it to
  double timeout_seconds = 0;
};

struct Ask {
  std::string request;
};

struct Disband {
  bool sound = false;  // the worker is idle, so it is safe to wait for its end
};

// The sum of all the workers' progress. It is sent even when unchanged, as a sign of life.
struct Beat {
  uint64_t counter = 0;
};

// To rank 0.

struct Arrival {
  std::string host_name;
  Host host;
};

// One worker's progress, and likewise a sign of life.
struct Pulse {
  int64_t group = 0;
  uint64_t counter = 0;
  int32_t step = 0;
  bool waiting = false;
};

struct Answer {
  int64_t group = 0;
  std::string reply;
};

}  // namespace note

// Leave stays first and unchanged, so that a ringbench of another version understands it.
using Note = std::variant<note::Leave, note::Form, note::Ask, note::Disband, note::Beat,
                          note::Arrival, note::Pulse, note::Answer>;

std::string encode(const Note& note);
Note decode_note(std::string_view bytes);

}  // namespace ringbench
