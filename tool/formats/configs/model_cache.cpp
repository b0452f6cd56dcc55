#include <nlohmann/json.hpp>

#include "tool/formats/configs/model_reading.hpp"

namespace ringbench {
namespace {

// compressed-tensors describes the format in an object. ModelOpt does that too, or names it.
bool is_fp8_cache_format(const ConfigKeys& keys, const ConfigKeys::Entry& format) {
  if (!format.value->is_object()) {
    const std::string name = canonical(plain_text(*format.value));
    return name == "fp8" || name == "fp8-e4m3";
  }
  const ConfigKeys scheme = keys.inside(format);
  const auto type = scheme.find({"type"});
  const auto bits = scheme.find({"num_bits"});
  return type && bits && canonical(plain_text(*type->value)) == "float" &&
         (*bits->value == 8 || *bits->value == "8");
}

}  // namespace

bool read_fp8_cache(ModelReading& reading) {
  const auto outer = reading.keys.find({"quantization_config", "compression_config"});
  if (!outer || !outer->value->is_object()) return false;
  const ConfigKeys::Names names = {"kv_cache_scheme", "kv_cache_quant_algo"};
  const ConfigKeys keys = reading.keys.inside(*outer);
  auto format = keys.find(names);
  const auto inner = keys.find({"quantization"});
  if (!format && inner && inner->value->is_object()) format = keys.inside(*inner).find(names);
  if (!format || format->value->empty()) return false;
  if (is_fp8_cache_format(keys, *format)) return true;
  if (!reading.flags.trains && canonical(plain_text(*format->value)) != "none") {
    reading.notes.push_back(text("{} in {} is not fp8, so the KV cache is taken as not quantised",
                                 quote(format->key), keys.what()));
  }
  return false;
}

}  // namespace ringbench
