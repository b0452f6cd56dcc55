#include "tool/formats/results/advice_reader.hpp"

namespace ringbench {
namespace {

Model model_from(const Cursor& json) {
  return {.name = json["name"].word(),
          .heads = json["heads"].count(),
          .kv_heads = json["kv_heads"].count(),
          .head_dim = json["head_dim"].count(),
          .value_dim = json["value_dim"].count(),
          .layers = json["layers"].count(),
          .window = json["window"].count(),
          .sliding_layers = json["sliding_layers"].count(),
          .other_layers = json["other_layers"].count(),
          .latent_dim = json["latent_dim"].count(),
          .rotary_dim = json["rotary_dim"].count()};
}

std::optional<MemoryUse> memory_from(const Cursor& json) {
  if (!json) return {};
  return MemoryUse{.tensors = json["tensors"].non_negative().value_or(0),
                   .buffers = json["buffers"].non_negative().value_or(0),
                   .other_layers = json["other_layers"].non_negative().value_or(0)};
}

Candidate candidate_from(const Cursor& json) {
  return {.algorithm = json["algorithm"].required().word(),
          .ranks = json["ranks"].required().small_count({.least = 1}),
          .ulysses_size = json["ulysses_size"].count(),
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
          .memory = memory_from(json["memory"])};
}

}  // namespace

Advice advice_from(const Cursor& json) {
  const Cursor hardware = json["hardware"];
  Advice advice{.model = model_from(json["model"]),
                .hardware = hardware["name"].word(),
                .device = hardware["device"].name(DeviceKind::cuda),
                .framework = json["framework"].word(),
                .tensor_parallel = json["tensor_parallel"].count({.otherwise = 1}),
                .gpus_per_node = hardware["gpus_per_node"].count({.otherwise = 1}),
                .memory_bytes = hardware["memory_bytes"].non_negative().value_or(0),
                .reserved_bytes = hardware["reserved_bytes"].non_negative().value_or(0),
                .min_efficiency = json["min_efficiency"].non_negative().value_or(0),
                .assumptions = json["assumptions"].words(),
                .candidates = json["candidates"].each(candidate_from),
                .why = json["why_best"].word(),
                .against_heuristic = json["against_heuristic"].word(),
                .settings = json["settings"].words(),
                .confirm = json["confirm"].word()};
  if (json["best"]) advice.best = candidate_from(json["best"]);
  return advice;
}

}  // namespace ringbench
