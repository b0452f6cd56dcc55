// What the coordinator asks of its workers, and what they answer. Every request goes to all ranks
// and gets one reply from each.
#pragma once

#include "tool/cases/rehearsal/turns.hpp"
#include "tool/cases/worker/rank_runner.hpp"
#include "tool/cases/worker/transfer_probe.hpp"
#include "tool/device/gpus.hpp"
#include "tool/problem/fail.hpp"
#include "tool/transport/nccl_api.hpp"

namespace ringbench {

namespace request {

// Initialises CUDA, in a worker that is started for nothing else.
struct Survey {
  std::string nccl_path;
};

// Opens the device, and the transport unless that is NCCL.
struct Start {
  Placement placement;
  std::vector<int> gpus;  // by rank, as that rank counts them
  std::string nccl_path;
  double timeout_seconds = 0;
  cuda::WgmmaUse wgmma = cuda::WgmmaUse::never;
  std::vector<int> hosts;  // by rank, numbered from 0
};

struct JoinNccl {
  nccl::Ids ids;
};

struct Load {
  Job job;
};

// Frees the loaded case.
struct Unload {};

// Writes the loaded case's inputs, before a Check or before any Time and Trace.
struct Fill {
  std::optional<Pattern> pattern;  // unset for the inputs that are timed
};

struct Check {
  bool keep_whole = false;
};

struct Time {
  int64_t samples = 0;
};

struct Trace {
  Part part = Part::both;
};

// A turn for each of the job's ranks, in a group of one worker.
struct Rehearse {
  Job job;
  int64_t runs = 1;
  bool scan_outputs = false;
};

// All ranks measure their multiply-add rate at once, as they compute at once.
struct MeasureLimit {
  DType dtype = DType::bf16;
};

// One rank sends numbered bytes to another, which checks them.
struct Ping {
  int from = 0;
  int to = 0;
  int64_t bytes = 0;
};

}  // namespace request

using Request =
    std::variant<request::Survey, request::Start, request::JoinNccl, request::Load, request::Unload,
                 request::Fill, request::Check, request::Time, request::Trace, request::Rehearse,
                 request::MeasureLimit, request::Ping, TransferProbe>;

struct Survey {
  GpuSurvey gpus;
  std::string nccl_path;
  std::string nccl_problem;  // empty if it loads
};

struct Failure {
  ExitCode code = ExitCode::broken;
  std::string message;
};

// A worker's answer to Load, Fill or Rehearse if memory ran out. Unlike after a Failure, the worker
// goes on (allocating.hpp).
struct Shortage {
  OutOfMemory::Kind kind = OutOfMemory::Kind::host;
  std::string message;
};

// Start gives rank 0's NCCL ids, Load the bytes taken, MeasureLimit a rate, and the two kinds of
// transfer their seconds.
using Reply =
    std::variant<std::monostate, Failure, Survey, nccl::Ids, int64_t, double, Observation,
                 std::vector<Elapsed>, std::vector<Activity>, std::vector<Turn>, Shortage>;

std::string encode(const Request& request);
std::string encode(const Reply& reply);
Request decode_request(std::string_view bytes);
Reply decode_reply(std::string_view bytes);

}  // namespace ringbench
