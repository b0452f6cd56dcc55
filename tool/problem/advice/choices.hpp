// These are the named choices of a request for advice, and of its answer. Their names in flags and
// JSON are in tool/problem/names.cpp.
#pragma once

namespace ringbench {

// A model is training, reading a prompt, or generating one token.
enum class ModelPhase { train, prefill, decode };

// This says where a candidate's time comes from. It is partly measured if the model has several
// groups of layers and only some of them were measured, or a modelled exchange follows the case.
enum class TimeSource { modelled, partly_measured, measured };

// The best candidate has the most tokens a second for each GPU, or finishes one batch soonest.
enum class Goal { throughput, latency };

enum class Finetune { full, lora, qlora };

// The format of a served model's weights. `int4` stands for any format of four bits with scales.
enum class WeightFormat { bf16, fp8, int4 };

// A full loss holds the logits of all of a rank's tokens at once.
enum class Loss { full, chunked };

enum class Offload { optimizer, activations };

// A job is `tight` if the estimate is too near the limit to tell, and `unknown` if only
// attention was counted.
enum class Fit { fits, tight, no, unknown };

// With --reserved-memory, the items are `reserved`, `attention` for the layer that runs, and what
// the other layers keep as `activations` or `kv_cache`.
enum class MemoryItem {
  weights,
  gradients,
  optimizer_state,
  activations,
  logits,
  kv_cache,
  communication_buffers,
  runtime_overhead,
  reserved,
  attention,
};

// The language of a framework's settings. Flags are joined into one command line.
enum class SettingsFormat { flags, json, yaml, toml, python };

}  // namespace ringbench
