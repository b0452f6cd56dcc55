// What the coordinator asks of its workers, and what they reply. Every request goes to all ranks
// and gets one reply from each.
#pragma once

#include "tool/cases/rehearsal/turns.hpp"
#include "tool/cases/worker/rank_runner.hpp"
#include "tool/cases/worker/speed_probes.hpp"
#include "tool/cases/worker/transfer_probe.hpp"
#include "tool/device/gpus.hpp"
#include "tool/impl/messages.hpp"
#include "tool/problem/errors.hpp"
#include "tool/transport/nccl_api.hpp"
#include "tool/verify/inputs_record.hpp"

namespace ringbench {

// The reply is empty (std::monostate) unless a comment names another.
namespace request {

// Initialises CUDA, in a worker that is started for nothing else. The reply is a GpuInventory.
struct ListGpus {
  std::string nccl_path;
};

// Opens the device, and the transport unless that is NCCL. With NCCL, rank 0 replies with the ids
// for JoinNccl.
struct Start {
  Placement placement;
  std::vector<int> gpus;  // Each rank's GPU, as that rank numbers them.
  std::string nccl_path;
  double timeout_seconds = 0;
  PreferredKernel gpu_kernel;
  std::vector<int> hosts;  // Each rank's host, numbered from 0.
};

struct JoinNccl {
  nccl::Ids ids;
};

// Fails unless the worker's --inputs is unchanged, and holds what the coordinator has read.
struct ConfirmInputs {
  Job job;
  InputsRecord record;
};

// Allocates a case's memory, in place of the last case's. The reply is the number of bytes.
struct Load {
  Job job;
};

// Frees the loaded case.
struct Unload {};

// Writes the loaded case's inputs. It comes before each Check, and before the first Time or Trace.
struct Fill {
  std::optional<Pattern> pattern;  // It is unset for the inputs that are timed.
};

// Runs the loaded case once. The reply is an Observation.
struct Check {
  bool keep_whole = false;  // The reply then has every row of each output, for --save.
};

// The reply is a list with one Elapsed for each sample.
struct Time {
  int64_t samples = 0;
};

// The reply is a list of Activity.
struct Trace {
  Part part = Part::both;
};

// Asks a group of one worker to run each of the job's ranks in turn. The reply is a list of Turn.
struct Rehearse {
  Job job;
  int64_t runs = 1;
  bool scan_outputs = false;
};

// All ranks measure their multiply-add rate together, because they compute together. The reply is
// in FLOP/s.
struct MeasurePeak {
  DType dtype = DType::bf16;
};

// One rank sends numbered bytes to another, which checks them. The reply is the seconds that this
// took.
struct Ping {
  int from = 0;
  int to = 0;
  int64_t bytes = 0;
};

}  // namespace request

// The reply to a TransferProbe is the seconds of one round. That to a RankProbe is an Elapsed, and
// that to a PairProbe is a PairTimes. That to an ImplRequest is an ImplReply.
using Request =
    std::variant<request::ListGpus, request::Start, request::JoinNccl, request::Load,
                 request::Unload, request::Fill, request::Check, request::Time, request::Trace,
                 request::Rehearse, request::MeasurePeak, request::Ping, TransferProbe, RankProbe,
                 PairProbe, request::ConfirmInputs, ImplRequest>;

// The reply to any request that throws. The worker stops after it.
struct Failure {
  ExitCode code = ExitCode::broken;
  std::string message;
};

// The reply to Start, Load, Fill or Rehearse if memory ran out. None of those makes a transfer, so
// no other rank is left waiting. The worker frees the case's buffers and goes on.
struct MemoryShortage {
  OutOfMemory::Kind kind = OutOfMemory::Kind::host;
  std::string message;
};

using Reply = std::variant<std::monostate, Failure, GpuInventory, nccl::Ids, int64_t, double,
                           Observation, std::vector<Elapsed>, std::vector<Activity>,
                           std::vector<Turn>, MemoryShortage, Elapsed, PairTimes, ImplReply>;

std::string encode(const Request& request);
std::string encode(const Reply& reply);
Request decode_request(std::string_view bytes);
Reply decode_reply(std::string_view bytes);

}  // namespace ringbench
