#include "tool/formats/results/advice_json.hpp"

#include "tool/formats/json_builder.hpp"
#include "tool/problem/names.hpp"

namespace ringbench {
namespace {

// Bytes are written as an integer unless they are too many for one.
Json bytes_json(double bytes) {
  if (bytes < 0x1p62) return static_cast<int64_t>(bytes);
  return bytes;
}

Json total_bytes_json(const MemoryUse& memory) { return bytes_json(memory.total()); }

Json model_json(const Model& m) {
  return object({{"name", unless_off(m.name)},
                 {"heads", m.heads},
                 {"kv_heads", m.kv_heads},
                 {"head_dim", m.head_dim},
                 {"value_dim", m.value_dim},
                 {"layers", m.layers},
                 {"window", unless_off(m.window)},
                 {"sliding_layers", m.sliding_layers},
                 {"other_layers", m.other_layers},
                 {"latent_dim", unless_off(m.latent_dim)},
                 {"rotary_dim", unless_off(m.rotary_dim)}});
}

Json memory_json(const MemoryUse& memory) {
  return object({{"tensors", bytes_json(memory.tensors)},
                 {"buffers", bytes_json(memory.buffers)},
                 {"other_layers", bytes_json(memory.other_layers)},
                 {"source", "modelled"}});
}

Json candidate_json(const Candidate& c) {
  return object({{"algorithm", c.algorithm},
                 {"ranks", c.ranks},
                 {"ulysses_size", unless_off(c.ulysses_size)},
                 {"feasible", c.feasible},
                 {"reason", unless_off(c.reason)},
                 {"same_as", unless_off(c.same_as)},
                 {"predicted_ms", c.predicted_ms},
                 {"full_layer_ms", c.full_layer_ms},
                 {"sliding_layer_ms", c.sliding_layer_ms},
                 {"efficiency", c.efficiency},
                 {"bound", unless_off(name_of(c.bound))},
                 {"source", unless_off(name_of(c.source))},
                 {"kernel", unless_off(c.kernel)},
                 {"bytes_per_rank", if_set(c.memory, total_bytes_json)},
                 {"memory", if_set(c.memory, memory_json)}});
}

}  // namespace

Json advice_json(const Advice& advice) {
  Json best;
  if (advice.best) {
    best = candidate_json(*advice.best);
    best["device"] = name_of(advice.device);
  }
  const Json hardware = object({{"name", advice.hardware},
                                {"device", name_of(advice.device)},
                                {"gpus_per_node", advice.gpus_per_node},
                                {"memory_bytes", bytes_json(advice.memory_bytes)},
                                {"reserved_bytes", bytes_json(advice.reserved_bytes)}});
  return object({{"best", best},
                 {"why_best", advice.why},
                 {"against_heuristic", unless_off(advice.against_heuristic)},
                 {"model", model_json(advice.model)},
                 {"hardware", hardware},
                 {"tensor_parallel", advice.tensor_parallel},
                 {"min_efficiency", advice.min_efficiency},
                 {"framework", unless_off(advice.framework)},
                 {"settings", advice.settings},
                 {"confirm", unless_off(advice.confirm)},
                 {"assumptions", advice.assumptions},
                 {"candidates", list(advice.candidates, candidate_json)}});
}

}  // namespace ringbench
