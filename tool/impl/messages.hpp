// What the coordinator asks of a worker about a user's function, and what the worker replies.
//
// No request keeps a worker for long, whatever the function does. One that is not done in time gets
// the reply `running`, and the coordinator then sends Wait until it is done or has hung.
#pragma once

#include <map>
#include <variant>

#include "tool/impl/impl_name.hpp"
#include "tool/plan/view.hpp"
#include "tool/problem/job.hpp"
#include "tool/problem/tensors.hpp"

namespace ringbench {

// Where one rank of the world runs.
struct RankPlace {
  int gpu = -1;           // It is -1 on the CPU.
  std::vector<int> cpus;  // The rank is pinned to these, unless there are none.
  // Those that torchrun would set, and any that the transport needs.
  std::map<std::string, std::string> variables;
};

// The global token of each of a rank's rows, or -1 for a row that only pads its shard.
struct RankTokens {
  std::vector<int32_t> queries;
  std::vector<int32_t> keys;
  std::optional<Heads> heads;  // The rank's query heads, unless it has them all.
};

namespace impl_request {

// Starts the interpreter, which imports PyTorch. The reply has `versions`.
struct Start {
  std::string python;
  DeviceKind device = DeviceKind::cpu;
};

// Rank 0 opens the port at which the ranks will meet, and replies with it.
struct Listen {
  bool is_local = true;  // Only this host can reach it.
};

// The workers that have a place each start a rank, which loads the function. The others stay idle
// until the next Load. The reply has `description` and `versions`.
struct Load {
  ImplName name;
  std::vector<RankPlace> places;
  int groups = 1;
  int threads = 1;
};

// Asks the function about a case. The reply has `tokens` and `notes`, or else the `reason` why the
// function does not support it.
struct Prepare {
  Job job;
};

// Gives the rank its inputs. Before a case's first, the function's setup() is called.
struct Fill {
  std::optional<Pattern> pattern;  // It is unset for the inputs that are timed.
};

// Runs the case once. The reply has `outputs`, `changed_inputs` and `without_gradient`.
struct Run {};

// The reply has `samples_ms`.
struct Time {
  int64_t samples = 0;
};

// Goes on waiting for the last request. A worker that has answered that replies `idle`.
struct Wait {};

// A rank that is still running says where it is, in `traceback` and `symptom`.
struct Locate {};

// Ends the rank, and every process that it has started.
struct Stop {};

}  // namespace impl_request

struct ImplRequest {
  std::variant<impl_request::Start, impl_request::Listen, impl_request::Load, impl_request::Prepare,
               impl_request::Fill, impl_request::Run, impl_request::Time, impl_request::Wait,
               impl_request::Locate, impl_request::Stop>
      step;
  double seconds = 0;  // The worker replies after about this long, at the latest.
};

// What a function's file says about it.
struct ImplDescription {
  std::string layout;
  std::string shards;                 // A sharding's name, or kOwnSharding.
  std::vector<std::string> keywords;  // The function takes these.
};

constexpr std::string_view kOwnSharding = "token_index";

// One rank's part of an output, dense, with the axes [batch, rows, heads, dim].
struct RankOutput {
  int micro_batch = 0;
  TensorId tensor = TensorId::unknown;
  // An LSE comes once for each order of axes that fits its shape. This numbers those orders, with
  // the usual one first.
  int reading = 0;
  DType dtype = DType::fp32;
  std::string bytes;
};

struct ImplReply {
  enum class State {
    idle,  // The request does not concern this worker.
    running,
    done,
    // These are failures, and have a `reason`. A later one is more likely the cause of an earlier
    // one on another rank than its effect.
    raised,
    died,
    out_of_memory,
    malformed,  // The function returned something of the wrong type, shape or dtype.
    refused,    // No case can run, as when the file has a syntax error.
  };

  State state = State::idle;
  bool is_asleep = false;  // It is running, but has lately used no processor time.
  std::string reason;
  std::string symptom;  // See ImplResult.
  std::string traceback;
  std::string printed;                // What the rank has written to its standard output and error.
  std::vector<std::string> warnings;  // Python's, each as it would have been printed.

  std::map<std::string, std::string> versions;
  int port = 0;
  ImplDescription description;
  RankTokens tokens;
  std::vector<std::string> notes;
  std::vector<RankOutput> outputs;
  std::vector<std::string> changed_inputs;
  std::vector<std::string> without_gradient;
  std::vector<double> samples_ms;

  bool has_failed() const { return state > State::done; }
};

}  // namespace ringbench
