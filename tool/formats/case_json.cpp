#include "tool/formats/case_json.hpp"

#include "tool/formats/json_builder.hpp"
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

}  // namespace ringbench
