// These types hold the cost model's answer, which `advise` prints beside the heuristic's: each way
// to split a model's attention over GPUs, with its time and memory, and the best of them.
#pragma once

#include <optional>
#include <string>
#include <vector>

#include "tool/problem/breakdown.hpp"
#include "tool/problem/job.hpp"

namespace ringbench {

// A model is training, reading a prompt, or generating one token.
enum class ModelPhase { train, prefill, decode };

// This says where a candidate's time comes from. It is partly measured if the model has both full
// and sliding layers, and only one of the two was measured.
enum class TimeSource { modelled, partly_measured, measured };

// This is the shape of a model's attention, before any tensor parallelism.
struct Model {
  std::string name;  // It names the preset or the file, and is empty if flags gave the shape.
  int64_t heads = 0;
  int64_t kv_heads = 0;
  int64_t head_dim = 0;
  int64_t value_dim = 0;
  int64_t layers = 0;
  int64_t window = 0;          // It is 0 if there are no sliding layers.
  int64_t sliding_layers = 0;  // This many of `layers` see only the window.
  int64_t other_layers = 0;    // This many of `layers` have no attention.
  // Latent attention caches one vector of latent_dim + rotary_dim for each token, which all the
  // heads share. Both are 0 for ordinary attention.
  int64_t latent_dim = 0;
  int64_t rotary_dim = 0;

  int64_t full_layers() const { return layers - sliding_layers - other_layers; }
  bool operator==(const Model&) const = default;
};

// These are the bytes that attention takes on the fullest GPU while one layer runs. They are
// always modelled, never measured.
struct MemoryUse {
  double tensors = 0;       // The running layer's inputs and outputs take this much.
  double buffers = 0;       // Its plan needs this much beside them.
  double other_layers = 0;  // They hold their KV cache, or what they saved for the backward pass.

  double total() const { return tensors + buffers + other_layers; }
};

// A candidate is one algorithm at one sequence-parallel size.
struct Candidate {
  std::string algorithm;
  int ranks = 1;
  int64_t ulysses_size = 0;  // It is 0 unless the algorithm takes --ulysses-size.
  bool feasible = false;
  std::string reason;  // It says why the candidate is ruled out, if it is.
  // If another algorithm has the same plan at this size and is listed in its place, this names it.
  std::string same_as;

  // The fields below are also set for a candidate that is ruled out only for lack of memory.

  // Each is the time of one attention layer. The first is the mean over the model's layers.
  std::optional<double> predicted_ms, full_layer_ms, sliding_layer_ms;
  std::optional<double> efficiency;  // It is one rank's time / (ranks * this time).
  std::optional<Bound> bound;
  std::optional<TimeSource> source;
  std::string kernel;  // The time is that of this kernel.
  std::optional<MemoryUse> memory;
};

struct Advice {
  // These repeat the request.
  Model model;
  std::string hardware;
  DeviceKind device = DeviceKind::cuda;
  std::string framework;  // It is empty if none was asked for.
  int64_t tensor_parallel = 1;
  int64_t gpus_per_node = 1;
  double memory_bytes = 0;  // This is one GPU's memory, or 0 if that is unknown.
  double reserved_bytes = 0;
  double min_efficiency = 0;
  std::vector<std::string> assumptions;

  std::vector<Candidate> candidates;  // The feasible ones come first, from the fastest.
  std::optional<Candidate> best;
  std::string why;                // It says why `best` is the best, or why there is none.
  std::string against_heuristic;  // It says why the heuristic's size lost, if that is not `best`'s.
  std::vector<std::string> settings;  // These lines make the framework run `best`.
  std::string confirm;                // This is the `sweep` command that would measure `best`.
};

}  // namespace ringbench
