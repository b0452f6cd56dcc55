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

std::optional<MemoryUse> memory_from(const Cursor& candidate) {
  if (const Cursor items = candidate["memory"]) {
    return MemoryUse{items["tensors"].size().value_or(0), items["buffers"].size().value_or(0),
                     items["other_layers"].size().value_or(0)};
  }
  const auto total = candidate["bytes_per_rank"].size();
  return total ? std::optional(MemoryUse{*total}) : std::nullopt;
}

Candidate candidate_from(const Cursor& json) {
  return {.algorithm = json["algorithm"].required().word(),
          .ranks = json["ranks"].required().small_count(1, 1),
          .ulysses_size = json["ulysses_size"].count(),
          .feasible = json["feasible"].flag(true),
          .reason = json["reason"].word(),
          .same_as = json["same_as"].word(),
          .predicted_ms = json["predicted_ms"].size(),
          .full_layer_ms = json["full_layer_ms"].size(),
          .sliding_layer_ms = json["sliding_layer_ms"].size(),
          .efficiency = json["efficiency"].size(),
          .bound = json["bound"].optional_name<Bound>(),
          .source = json["source"].optional_name<TimeSource>(),
          .kernel = json["kernel"].word(),
          .memory = memory_from(json)};
}

}  // namespace

Advice advice_from(const Cursor& recommendation) {
  const Cursor& json = recommendation;
  const Cursor hardware = json["hardware"];
  Advice advice{.model = model_from(json["model"]),
                .hardware = hardware["name"].word(),
                .device = hardware["device"].name(DeviceKind::cuda),
                .framework = json["framework"].word(),
                .tensor_parallel = json["tensor_parallel"].count(1),
                .gpus_per_node = hardware["gpus_per_node"].count(1),
                .memory_bytes = hardware["memory_bytes"].size().value_or(0),
                .reserved_bytes = hardware["reserved_bytes"].size().value_or(0),
                .min_efficiency = json["min_efficiency"].size().value_or(0),
                .assumptions = json["assumptions"].each(&Cursor::word),
                .candidates = json["candidates"].each(candidate_from),
                .why = json["why_best"].word(),
                .against_heuristic = json["against_heuristic"].word(),
                .settings = json["settings"].each(&Cursor::word),
                .confirm = json["confirm"].word()};
  if (json["best"]) advice.best = candidate_from(json["best"]);
  return advice;
}

}  // namespace ringbench
