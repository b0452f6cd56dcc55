// What `advise` sets beside the heuristic: each way to split a model's attention, costed.
#pragma once

#include <optional>
#include <string>
#include <vector>

#include "tool/problem/breakdown.hpp"
#include "tool/problem/job.hpp"

namespace ringbench {

// What a model is doing: training, reading a prompt, or generating one token.
enum class ModelPhase { train, prefill, decode };

// Where a candidate's time comes from. It is partly measured if only some kinds of layer were.
enum class TimeSource { modelled, partly_measured, measured };

// The shape of a model's attention, before any tensor parallelism.
struct Model {
  std::string name;  // the preset or the file; empty if flags gave the shape
  int64_t heads = 0;
  int64_t kv_heads = 0;
  int64_t head_dim = 0;
  int64_t value_dim = 0;
  int64_t layers = 0;
  int64_t window = 0;          // of the sliding layers; 0 if there are none
  int64_t sliding_layers = 0;  // among `layers`
  int64_t other_layers = 0;    // among `layers`, those without attention
  // Latent attention caches one vector of latent_dim + rotary_dim a token, for all heads.
  int64_t latent_dim = 0;
  int64_t rotary_dim = 0;

  int64_t full_layers() const { return layers - sliding_layers - other_layers; }
  bool operator==(const Model&) const = default;
};

// Attention's bytes on the fullest GPU. Always modelled.
struct MemoryUse {
  double tensors = 0;       // one layer's inputs and outputs
  double buffers = 0;       // what that layer's plan needs beside them
  double other_layers = 0;  // their KV cache, or what they save for the backward pass

  double total() const { return tensors + buffers + other_layers; }
};

struct Candidate {
  std::string algorithm;
  int ranks = 1;
  int64_t ulysses_size = 0;  // for hybrid
  bool feasible = false;
  std::string reason;   // why it is ruled out
  std::string same_as;  // an algorithm with the same plan at this size, which stands for this one

  // One attention layer: the mean over the model's full and sliding ones, and each kind. A
  // candidate that lacks only memory has these too.
  std::optional<double> predicted_ms, full_layer_ms, sliding_layer_ms;
  std::optional<double> efficiency;  // one rank's time over ranks * this time
  std::optional<Bound> bound;
  std::optional<TimeSource> source;
  std::string kernel;  // that the time describes
  std::optional<MemoryUse> memory;
};

struct Advice {
  Model model;
  std::string hardware;
  DeviceKind device = DeviceKind::cuda;
  std::string framework;  // empty for any
  int64_t tensor_parallel = 1;
  int64_t gpus_per_node = 1;
  double memory_bytes = 0;  // of one GPU; 0 if unknown
  double reserved_bytes = 0;
  double min_efficiency = 0;
  std::vector<std::string> assumptions;

  std::vector<Candidate> candidates;  // the feasible ones first, fastest first
  std::optional<Candidate> best;
  std::string why;                    // it is the best, or there is none
  std::string against_heuristic;      // how it differs, and why
  std::vector<std::string> settings;  // the framework's, a line each
  std::string confirm;                // the sweep that would measure it
};

}  // namespace ringbench
