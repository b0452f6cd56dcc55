#include "tool/formats/results/case_json.hpp"

#include <cmath>

#include "tool/formats/json_builder.hpp"
#include "tool/formats/results/case_key.hpp"
#include "tool/problem/names.hpp"

namespace ringbench {
namespace {

Json layer_json(const Layer& layer) {
  if (!layer) return {};
  return object({{"dim", layer.dim},
                 {"rotary", layer.rotary},
                 {"auto_shard_seq", layer.auto_shard_seq},
                 {"ring_attn", layer.ring_attn}});
}

Layer layer_from(const Cursor& json) {
  return {json["dim"].count(), json["rotary"].flag(), json["auto_shard_seq"].flag(true),
          json["ring_attn"].flag(true)};
}

}  // namespace

Json case_json(const Case& c) {
  return object({{"algorithm", c.algorithm},
                 {"ranks", c.ranks},
                 {"seq_len", c.seq_len},
                 {"query_len", c.query_len},
                 {"batch", c.batch},
                 {"heads", c.heads},
                 {"kv_heads", c.kv_heads},
                 {"head_dim", c.head_dim},
                 {"value_dim", c.value_dim},
                 {"dtype", name_of(c.dtype)},
                 {"mask", name_of(c.mask)},
                 {"lengths", unless_off(c.lengths)},
                 {"query_lengths", unless_off(c.query_lengths)},
                 {"documents", unless_off(c.documents)},
                 {"window", unless_off(c.window)},
                 {"scale", c.scale},
                 {"softcap", unless_off(c.softcap)},
                 {"alibi", c.alibi},
                 {"sinks", c.sinks},
                 {"dropout", c.dropout},
                 {"backward", c.backward},
                 {"layout", name_of(c.layout)},
                 {"packing", name_of(c.packing)},
                 {"page_size", unless_off(c.page_size)},
                 {"ring_seq_size", unless_off(c.ring_seq_size)},
                 {"ulysses_size", unless_off(c.ulysses_size)},
                 {"layer", layer_json(c.layer)},
                 {"seed", c.seed}});
}

std::string case_key(const Case& c) { return dump_json(case_json(c)); }

Case case_from(const Cursor& json) {
  const auto extent = [&](const char* key, int64_t otherwise) {
    return json[key].count({.otherwise = otherwise, .least = 1, .most = INT32_MAX});
  };
  const auto lengths = [&](const char* key) {
    return json[key].each([](const Cursor& length) { return length.count({.most = INT32_MAX}); });
  };
  for (const char* key : {"algorithm", "ranks", "seq_len"}) json[key].required();
  Case c;
  c.algorithm = json["algorithm"].word();
  c.ranks = json["ranks"].small_count({.otherwise = 1, .least = 1});
  c.seq_len = json["seq_len"].count(
      {.least = 1, .most = int64_t{1} << 48});  // documents may add up to too many
  c.query_len =
      json["query_len"].count({.otherwise = c.seq_len, .least = 1, .most = int64_t{1} << 48});
  c.batch = extent("batch", 1);
  c.heads = extent("heads", 8);
  c.kv_heads = extent("kv_heads", c.heads);
  c.head_dim = extent("head_dim", 128);
  c.value_dim = extent("value_dim", c.head_dim);
  c.dtype = json["dtype"].name(c.dtype);
  c.mask = json["mask"].name(c.mask);
  c.lengths = lengths("lengths");
  c.query_lengths = lengths("query_lengths");
  c.documents = lengths("documents");
  c.window = json["window"].count();
  c.scale = json["scale"].real().value_or(1 / std::sqrt(c.head_dim));
  c.softcap = json["softcap"].non_negative().value_or(0);
  c.alibi = json["alibi"].flag();
  c.sinks = json["sinks"].flag();
  c.dropout = json["dropout"].non_negative().value_or(0);
  c.backward = json["backward"].flag();
  c.layout = json["layout"].name(c.layout);
  c.packing = json["packing"].name(c.packing);
  c.page_size = json["page_size"].count();
  c.ring_seq_size = json["ring_seq_size"].count();
  c.ulysses_size = json["ulysses_size"].count();
  c.layer = layer_from(json["layer"]);
  c.seed = json["seed"].unsigned_count();
  return c;
}

}  // namespace ringbench
