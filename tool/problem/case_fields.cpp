#include "tool/problem/case_fields.hpp"

#include "tool/base/wire.hpp"

namespace ringbench {

void wire_members(Wire& wire, Case& c) {
  wire.transfer_each(c.algorithm, c.ranks, c.ring_seq_size, c.ulysses_size, c.seq_len, c.query_len,
                     c.batch, c.heads, c.kv_heads, c.head_dim, c.value_dim, c.dtype, c.mask,
                     c.lengths, c.query_lengths, c.documents, c.window, c.scale, c.softcap, c.alibi,
                     c.sinks, c.dropout, c.backward, c.layout, c.packing, c.page_size, c.layer,
                     c.seed);
}

}  // namespace ringbench
