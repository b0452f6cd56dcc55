#include "tool/formats/results/advice_reader.hpp"

#include <algorithm>

namespace ringbench {
namespace {

WindowSize group_window_size_from(const Cursor& json) {
  if (!json) return {};
  const std::vector<int64_t> sides = json.each([](const Cursor& side) {
    return side.count({.least = WindowSize::kNoBound, .most = kMaxLength});
  });
  if (sides.size() != 2) json.expected("a list of two numbers");
  return {.left = sides[0], .right = sides[1]};
}

LayerGroup layer_group_from(const Cursor& json) {
  return {.count = json["count"].count(),
          .heads = json["heads"].count(),
          .kv_heads = json["kv_heads"].count(),
          .head_dim = json["head_dim"].count(),
          .value_dim = json["value_dim"].count(),
          .window = json["window"].count(),
          .chunk = json["chunk"].count(),
          .block_causal = json["block_causal"].count(),
          .latent_dim = json["latent_dim"].count(),
          .rotary_dim = json["rotary_dim"].count(),
          .shares_cache = json["shares_cache"].flag(/*otherwise=*/false),
          .compress_ratio = json["compress_ratio"].count(),
          .selected_keys = json["selected_keys"].count(),
          .window_size = group_window_size_from(json["window_size"]),
          .latent = json["latent"].flag(/*otherwise=*/false)};
}

// The file has only the sums of the parameters.
std::optional<ModelSize> model_size_from(const Cursor& model) {
  if (!model["parameters"]) return {};
  return ModelSize{.other = *model["parameters"].non_negative(),
                   .active = model["active_parameters"].non_negative().value_or(0)};
}

Model model_from(const Cursor& json) {
  return {.name = json["name"].word(),
          .heads = json["heads"].count(),
          .kv_heads = json["kv_heads"].count(),
          .head_dim = json["head_dim"].count(),
          .value_dim = json["value_dim"].count(),
          .latent_dim = json["latent_dim"].count(),
          .rotary_dim = json["rotary_dim"].count(),
          .layers = json["layers"].count(),
          .window = json["window"].count(),
          .sliding_layers = json["sliding_layers"].count(),
          .chunk = json["chunk"].count(),
          .chunked_layers = json["chunked_layers"].count(),
          .other_layers = json["other_layers"].count(),
          .linear_layers = json["linear_layers"].count(),
          .groups = json["layer_groups"].each(layer_group_from),
          .causal = json["causal"].flag(/*otherwise=*/true),
          .size = model_size_from(json)};
}

std::optional<JobMemory> job_memory_from(const Cursor& json) {
  if (!json) return {};
  JobMemory memory;
  for (const MemoryItem item : JobMemory::kItems)
    memory[item] = json[name_of(item)].non_negative().value_or(0);
  return memory;
}

std::optional<MemoryUse> memory_from(const Cursor& json) {
  if (!json) return {};
  return MemoryUse{.tensors = json["tensors"].non_negative().value_or(0),
                   .buffers = json["buffers"].non_negative().value_or(0),
                   .other_layers = json["other_layers"].non_negative().value_or(0)};
}

Candidate candidate_from(const Cursor& json) {
  constexpr CountRule kSize{.otherwise = 1, .least = 1, .most = INT32_MAX};
  return {.algorithm = json["algorithm"].required().word(),
          .ranks = json["ranks"].required().small_count({.least = 1}),
          .ulysses_size = json["ulysses_size"].count(),
          .tensor_parallel = json["tensor_parallel"].count(kSize),
          .pipeline_parallel = json["pipeline_parallel"].count(kSize),
          .data_parallel = json["data_parallel"].count(kSize),
          .expert_parallel = json["expert_parallel"].count(kSize),
          .virtual_stages = json["virtual_stages"].count(kSize),
          .micro_batches = json["micro_batches"].count(kSize),
          .feasible = json["feasible"].flag(/*otherwise=*/true),
          .reason = json["reason"].word(),
          .same_as = json["same_as"].word(),
          .predicted_ms = json["predicted_ms"].non_negative(),
          .full_layer_ms = json["full_layer_ms"].non_negative(),
          .sliding_layer_ms = json["sliding_layer_ms"].non_negative(),
          .efficiency = json["efficiency"].non_negative(),
          .bound = json["bound"].optional_name<Bound>(),
          .source = json["source"].optional_name<TimeSource>(),
          .kernel = json["kernel"].word(),
          .memory = memory_from(json["memory"]),
          .fit = json["fit"].name(Fit::unknown),
          .job_memory = job_memory_from(json["job_memory"]),
          .step_ms = json["step_ms"].non_negative(),
          .batch_ms = json["batch_ms"].non_negative(),
          .tokens_per_s_per_gpu = json["tokens_per_s_per_gpu"].non_negative(),
          .cached_tokens = json["cached_tokens"].non_negative()};
}

JobOptions job_options_from(const Cursor& json) {
  const std::vector<std::string> offload = json["offload"].words();
  const JobOptions usual;
  return {.batch = json["batch"].count({.otherwise = usual.batch}),
          .global_batch = json["global_batch"].count(),
          .zero = json["zero"].small_count({.otherwise = usual.zero, .most = 3}),
          .finetune = json["finetune"].name(usual.finetune),
          .loss = json["loss"].name(usual.loss),
          .recompute = json["recompute"].flag(),
          .offload_optimizer = std::ranges::count(offload, name_of(Offload::optimizer)) > 0,
          .offload_activations = std::ranges::count(offload, name_of(Offload::activations)) > 0,
          .weights = json["weights"].name(usual.weights),
          .kv_dtype = json["kv_dtype"].name(usual.kv_dtype),
          .memory_utilization = json["memory_utilization"].non_negative().value_or(1),
          .query_documents = json["query_documents"].each(
              [](const Cursor& queries) { return queries.count({.most = kMaxLength}); }),
          .align = json["causal_align"].name(usual.align)};
}

SettingsBlock settings_block_from(const Cursor& json) {
  return {.title = json["title"].word(),
          .format = json["format"].name(SettingsFormat::flags),
          .lines = json["lines"].words()};
}

// A file without `setting_blocks` has the lines of one block, which are flags or a config's keys.
std::vector<SettingsBlock> settings_from(const Cursor& json) {
  if (json["setting_blocks"]) return json["setting_blocks"].each(settings_block_from);
  const std::vector<std::string> lines = json["settings"].words();
  if (lines.empty()) return {};
  const bool are_flags = lines.front().starts_with("--");
  return {{.format = are_flags ? SettingsFormat::flags : SettingsFormat::yaml, .lines = lines}};
}

Remedy remedy_from(const Cursor& json) {
  return {.change = json["change"].word(),
          .gpus = json["gpu_count"].count({.otherwise = 1}),
          .best = candidate_from(json["best"].required())};
}

}  // namespace

Advice advice_from(const Cursor& json) {
  const Cursor hardware = json["hardware"];
  Advice advice{.model = model_from(json["model"]),
                .hardware = hardware["name"].word(),
                .device = hardware["device"].name(DeviceKind::cuda),
                .framework = json["framework"].word(),
                .framework_version = json["framework_version"].word(),
                .goal = json["goal"].name(Goal::latency),
                .options = job_options_from(json["job"]),
                .tensor_parallel = json["tensor_parallel"].count({.otherwise = 1}),
                .gpus_per_node = hardware["gpus_per_node"].count({.otherwise = 1}),
                .memory_bytes = hardware["memory_bytes"].non_negative().value_or(0),
                .reserved_bytes = hardware["reserved_bytes"].non_negative().value_or(0),
                .min_efficiency = json["min_efficiency"].non_negative().value_or(0),
                .kv_cache_bytes = json["model"]["kv_cache_bytes"].non_negative().value_or(0),
                .assumptions = json["assumptions"].words(),
                .candidates = json["candidates"].each(candidate_from),
                .why = json["why_best"].word(),
                .against_heuristic = json["against_heuristic"].word(),
                .remedies = json["remedies"].each(remedy_from),
                .settings = settings_from(json),
                .confirm = json["confirm"].word()};
  if (json["best"]) advice.best = candidate_from(json["best"]);
  if (json["closest"]) advice.closest = candidate_from(json["closest"]);
  if (json["heuristic_feasible"]) advice.heuristic_feasible = json["heuristic_feasible"].flag();
  if (json["longest_length"]) advice.longest_length = json["longest_length"].count();
  // A file without `job` gives the tensor-parallel size once, for all of its candidates.
  if (!json["job"]) {
    for (Candidate& candidate : advice.candidates)
      candidate.tensor_parallel = advice.tensor_parallel;
    if (advice.best) advice.best->tensor_parallel = advice.tensor_parallel;
  }
  return advice;
}

}  // namespace ringbench
