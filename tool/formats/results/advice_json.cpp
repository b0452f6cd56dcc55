#include "tool/formats/results/advice_json.hpp"

#include <cmath>

#include "tool/formats/json_builder.hpp"
#include "tool/problem/names.hpp"

namespace ringbench {
namespace {

// Bytes and other counts are written as an integer unless they are too many for one.
Json bytes_json(double bytes) {
  if (bytes < 0x1p62) return static_cast<int64_t>(bytes);
  return bytes;
}

Json total_bytes_json(const MemoryUse& memory) { return bytes_json(memory.total()); }

Json layer_group_json(const LayerGroup& group) {
  Json json = object({{"count", group.count},
                      {"heads", group.heads},
                      {"kv_heads", group.kv_heads},
                      {"head_dim", group.head_dim},
                      {"value_dim", group.value_dim},
                      {"window", unless_off(group.window)}});
  // Most groups have none of these, and then do not list them.
  for (const JsonMember& member : {JsonMember{"chunk", unless_off(group.chunk)},
                                   JsonMember{"block_causal", unless_off(group.block_causal)},
                                   JsonMember{"compress_ratio", unless_off(group.compress_ratio)},
                                   JsonMember{"selected_keys", unless_off(group.selected_keys)},
                                   JsonMember{"latent_dim", unless_off(group.latent_dim)},
                                   JsonMember{"rotary_dim", unless_off(group.rotary_dim)}}) {
    if (!member.value.is_null()) json[member.key] = member.value;
  }
  if (group.shares_cache) json["shares_cache"] = true;
  if (group.window_size)
    json["window_size"] = std::vector{group.window_size.left, group.window_size.right};
  if (group.latent) json["latent"] = true;
  return json;
}

Json parameters_json(const ModelSize& size) { return bytes_json(std::round(size.parameters())); }

Json active_parameters_json(const ModelSize& size) { return bytes_json(std::round(size.active)); }

Json model_json(const Advice& advice) {
  const Model& m = advice.model;
  return object({{"name", unless_off(m.name)},
                 {"heads", m.heads},
                 {"kv_heads", m.kv_heads},
                 {"head_dim", m.head_dim},
                 {"value_dim", m.value_dim},
                 {"layers", m.layers},
                 {"window", unless_off(m.window)},
                 {"sliding_layers", m.sliding_layers},
                 {"chunk", unless_off(m.chunk)},
                 {"chunked_layers", m.chunked_layers},
                 {"other_layers", m.other_layers},
                 {"latent_dim", unless_off(m.latent_dim)},
                 {"rotary_dim", unless_off(m.rotary_dim)},
                 {"parameters", if_set(m.size, parameters_json)},
                 {"active_parameters", if_set(m.size, active_parameters_json)},
                 {"causal", m.causal},
                 {"linear_layers", m.linear_layers},
                 {"kv_cache_bytes", bytes_json(advice.kv_cache_bytes)},
                 {"layer_groups", list(m.groups, layer_group_json)}});
}

// `reserved` and `attention` are listed only if they stand in place of the estimate.
Json job_memory_json(const JobMemory& memory) {
  Json json = Json::object();
  for (const MemoryItem item : JobMemory::kItems) {
    const bool replaces_estimate = item == MemoryItem::reserved || item == MemoryItem::attention;
    if (!replaces_estimate || memory[MemoryItem::attention] > 0)
      json[std::string(name_of(item))] = bytes_json(memory[item]);
  }
  return json;
}

// It is the sum of the items as they are written.
Json job_bytes_json(const JobMemory& memory) {
  double total = 0;
  for (const MemoryItem item : JobMemory::kItems) total += std::floor(memory[item]);
  return bytes_json(total);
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
                 {"memory", if_set(c.memory, memory_json)},
                 {"tensor_parallel", c.tensor_parallel},
                 {"pipeline_parallel", c.pipeline_parallel},
                 {"data_parallel", c.data_parallel},
                 {"expert_parallel", c.expert_parallel},
                 {"virtual_stages", c.virtual_stages},
                 {"micro_batches", c.micro_batches},
                 {"fit", name_of(c.fit)},
                 {"job_bytes_per_rank", if_set(c.job_memory, job_bytes_json)},
                 {"job_memory", if_set(c.job_memory, job_memory_json)},
                 {"step_ms", c.step_ms},
                 {"batch_ms", c.batch_ms},
                 {"tokens_per_s_per_gpu", c.tokens_per_s_per_gpu},
                 {"cached_tokens", if_set(c.cached_tokens, bytes_json)}});
}

Json job_options_json(const JobOptions& options) {
  std::vector<std::string_view> offload;
  if (options.offload_optimizer) offload.push_back(name_of(Offload::optimizer));
  if (options.offload_activations) offload.push_back(name_of(Offload::activations));
  Json query_documents;
  if (!options.query_documents.empty()) query_documents = options.query_documents;
  return object({{"batch", options.batch},
                 {"global_batch", unless_off(options.global_batch)},
                 {"zero", options.zero},
                 {"finetune", name_of(options.finetune)},
                 {"loss", name_of(options.loss)},
                 {"recompute", options.recompute},
                 {"offload", offload},
                 {"weights", name_of(options.weights)},
                 {"kv_dtype", name_of(options.kv_dtype)},
                 {"memory_utilization", options.memory_utilization},
                 {"query_documents", query_documents},
                 {"causal_align", name_of(options.align)}});
}

Json settings_block_json(const SettingsBlock& block) {
  return object(
      {{"title", block.title}, {"format", name_of(block.format)}, {"lines", block.lines}});
}

Json remedy_json(const Remedy& remedy) {
  return object({{"change", remedy.change},
                 {"gpu_count", remedy.gpus},
                 {"best", candidate_json(remedy.best)}});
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
  std::vector<std::string> main_settings;
  if (!advice.settings.empty()) main_settings = advice.settings.front().lines;
  return object({{"best", best},
                 {"why_best", advice.why},
                 {"against_heuristic", unless_off(advice.against_heuristic)},
                 {"heuristic_feasible", advice.heuristic_feasible},
                 {"longest_length", advice.longest_length},
                 {"closest", if_set(advice.closest, candidate_json)},
                 {"remedies", list(advice.remedies, remedy_json)},
                 {"goal", name_of(advice.goal)},
                 {"job", job_options_json(advice.options)},
                 {"model", model_json(advice)},
                 {"hardware", hardware},
                 {"tensor_parallel", advice.tensor_parallel},
                 {"min_efficiency", advice.min_efficiency},
                 {"framework", unless_off(advice.framework)},
                 {"framework_version", unless_off(advice.framework_version)},
                 {"settings", main_settings},
                 {"setting_blocks", list(advice.settings, settings_block_json)},
                 {"confirm", unless_off(advice.confirm)},
                 {"assumptions", advice.assumptions},
                 {"candidates", list(advice.candidates, candidate_json)}});
}

}  // namespace ringbench
