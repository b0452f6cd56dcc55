#include <cmath>
#include <nlohmann/json.hpp>

#include "tool/formats/configs/model_reading.hpp"

namespace ringbench {
namespace {

constexpr int64_t kMostScaleOrCap = 10000;  // It is the limit of --scale and --softcap.

bool is_stated_and_not_zero(const ConfigKeys& keys, ConfigKeys::Names names) {
  const auto entry = keys.find(names);
  return entry && *entry->value != 0 && *entry->value != false;
}

std::optional<double> softmax_scale_of(const ModelReading& reading) {
  const ConfigKeys& keys = reading.keys;
  if (family_does_not_scale_scores(reading.type) || keys.is_on({"scale_attn_weights"}) == false)
    return 1;
  if (const auto scalar = keys.positive({"query_pre_attn_scalar"}, kModelWidths.most))
    return 1 / std::sqrt(*scalar);
  if (const auto scale = keys.positive({"attention_multiplier", "softmax_scale"}, kMostScaleOrCap))
    return scale;
  if (reading.family.query_scalar > 0) return 1 / std::sqrt(reading.family.query_scalar);
  return {};
}

// YaRN's temperature is usually part of the rotary embedding. Only a part of a latent head is
// rotary, so these models multiply the whole score, once for the query and once for the key.
double yarn_scale_factor(const ConfigKeys& keys) {
  const auto entry = keys.find({"rope_scaling", "rope_parameters"});
  if (!entry || !entry->value->is_object()) return 1;
  const ConfigKeys rope = keys.inside(*entry);
  const std::string type = rope.word({"rope_type", "type"});
  if (type.empty() || type == "default" || !is_stated_and_not_zero(rope, {"mscale_all_dim"}))
    return 1;
  const double stretch = std::max(rope.positive({"factor"}, 1 << 20).value_or(1), 1.0);
  const double weight = rope.positive({"mscale_all_dim"}, 100).value_or(0);
  const double temperature = 0.1 * weight * std::log(stretch) + 1;
  return temperature * temperature;
}

// Gemma 3 keeps Gemma 2's key, but neither Transformers nor vLLM applies it.
double softcap_of(const ModelReading& reading) {
  const ConfigKeys::Names names = {"attn_logit_softcapping", "attn_logit_softcap"};
  if (reading.type == "gemma3" || !is_stated_and_not_zero(reading.keys, names)) return 0;
  return reading.keys.positive(names, kMostScaleOrCap).value_or(0);
}

// Falcon multiplies its slopes by the softmax scale.
bool has_papers_slopes(const ModelReading& reading) {
  return reading.type != "falcon" &&
         reading.keys.positive({"alibi_bias_max"}, kMostScaleOrCap).value_or(8) == 8;
}

}  // namespace

ScoreRules read_score_rules(ModelReading& reading, const LayerGroup& usual) {
  const ConfigKeys& keys = reading.keys;
  ScoreRules rules{.scale = softmax_scale_of(reading),
                   .softcap = softcap_of(reading),
                   .alibi = keys.is_on({"alibi"}).value_or(family_has_alibi(reading.type))};
  rules.divides_by_layer = keys.is_on({"scale_attn_by_inverse_layer_idx"}).value_or(false);
  if (usual.latent_dim > 0) rules.scale_factor = yarn_scale_factor(keys);

  if (rules.alibi && !has_papers_slopes(reading)) {
    reading.notes.push_back(
        text("{} has other ALiBi slopes than the paper's, which only a tensor alibi_slopes gives",
             keys.what()));
  }
  if (keys.find({"relative_attention_num_buckets"}))
    reading.notes.emplace_back("--model leaves out the learned bias for relative positions");
  return rules;
}

// MiMo has a key for each kind of layer, and by default sinks only in the sliding ones.
bool has_sinks(const ModelReading& reading, const LayerGroup& shape) {
  const bool usual = reading.family.has_sinks;
  if (shape.is_local()) return reading.keys.is_on({"add_swa_attention_sink_bias"}).value_or(usual);
  return reading.keys.is_on({"add_full_attention_sink_bias"})
      .value_or(usual && reading.type != "mimo-v2-flash");
}

}  // namespace ringbench
