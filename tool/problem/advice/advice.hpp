// This holds the advisor's answer to one GPU count and length, which `advise` prints beside the
// heuristic's: each way to split the job, and the best of them.
#pragma once

#include <optional>
#include <string>
#include <vector>

#include "tool/problem/advice/candidate.hpp"
#include "tool/problem/advice/model.hpp"
#include "tool/problem/job.hpp"

namespace ringbench {

// These say how the job is run. Each is what the user gave, or else the framework's default.
struct JobOptions {
  int64_t batch = 1;         // A replica runs this many sequences at once.
  int64_t global_batch = 0;  // A training step has this many sequences. 0 allows any number.

  int zero = 3;  // This ZeRO stage shards over the data- and sequence-parallel ranks together.
  Finetune finetune = Finetune::full;
  Loss loss = Loss::chunked;
  bool recompute = false;  // The backward pass repeats each layer's forward pass.
  bool offload_optimizer = false;
  bool offload_activations = false;

  WeightFormat weights = WeightFormat::bf16;
  DType kv_dtype = DType::bf16;
  double memory_utilization = 1;  // The job may use this share of a GPU's memory.

  // Each document has this many queries, and the rest of its keys are cached. If it is empty, every
  // token is a query.
  std::vector<int64_t> query_documents{};
  CausalAlign align = CausalAlign::bottom_right;
};

// This is one file or command line of a framework's settings.
struct SettingsBlock {
  std::string title;  // It says where the lines go, as in "Flags of vllm serve".
  SettingsFormat format = SettingsFormat::flags;
  std::vector<std::string> lines;
};

// This is a change to a job that does not fit, after which it does.
struct Remedy {
  std::string change;  // It is a phrase such as "--recompute" or "32 GPUs with --recompute".
  int64_t gpus = 1;
  Candidate best;  // This is the best candidate after the change. Its fit may be tight or unknown.
};

struct Advice {
  // These repeat the request.
  Model model;
  std::string hardware;
  DeviceKind device = DeviceKind::cuda;
  std::string framework;          // It is empty if none was asked for.
  std::string framework_version;  // Its rules and settings were checked against this version.
  Goal goal = Goal::latency;
  JobOptions options;
  int64_t tensor_parallel = 1;  // This is the size that was given, or else `best`'s.
  int64_t gpus_per_node = 1;
  double memory_bytes = 0;  // This is one GPU's memory, or 0 if that is unknown.
  double reserved_bytes = 0;
  double min_efficiency = 0;
  double kv_cache_bytes = 0;  // This is the whole model's, at this length and batch.
  std::vector<std::string> assumptions;

  std::vector<Candidate> candidates;  // The feasible ones come first, from the fastest.
  std::optional<Candidate> best;
  std::string why;                // It says why `best` is the best, or why there is none.
  std::string against_heuristic;  // It says why the heuristic's size lost, if that is not `best`'s.
  // It says whether any candidate of the heuristic's size is feasible. Older files do not say.
  std::optional<bool> heuristic_feasible;
  // This is the longest length at which a candidate is feasible, or 0 if there is none. It is
  // absent if the job was not counted.
  std::optional<int64_t> longest_length;

  std::optional<Candidate> closest;  // If nothing fits, this one needs the least memory.
  // They are set if `best` is absent or above the limit, and begin with the smallest change.
  std::vector<Remedy> remedies;

  std::vector<SettingsBlock> settings;  // They make the framework run `best`.
  std::string confirm;                  // This is the `sweep` command that would measure `best`.

  double memory_limit() const { return memory_bytes * options.memory_utilization; }
};

// This is one cell of the page's grid of lengths by GPU counts.
struct GridCell {
  int64_t gpus = 1;
  int64_t length = 0;
  std::optional<Candidate> best;
  std::optional<Candidate> closest;  // Without `best`, it is set if memory is what is lacking.
};

}  // namespace ringbench
