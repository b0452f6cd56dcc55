// In the paged KV cache, each rank has a pool of pages for its own shard of every sequence. They
// are handed out in a shuffled order, as a server's pool is after a while.
#pragma once

#include "tool/plan/plan.hpp"

namespace ringbench {

// Tokens [begin, end) of a batch row.
struct Sequence {
  int64_t batch = 0;
  int64_t begin = 0;
  int64_t end = 0;
};

// The real part of each batch row or, in a prefill of packed documents, each document.
std::vector<Sequence> sequences_of(const Case& c);

struct PageTable {
  int64_t pages = 0;  // in the pool; one is spare, and must stay untouched
  int64_t per_sequence = 0;
  std::vector<int32_t> entries;  // [sequences, per_sequence]; -1 after a sequence's last page
};

PageTable page_table_of(const Case& c, const Shard& keys);

// Each is [pages, page size, kv heads, dim].
KeyValues cache_views(const Case& c, const Shard& keys);

// A prefill also writes the cache. A decode reads it, and a set-up step fills it beforehand.
Plan with_paged_cache(const Case& c, Plan plan);

}  // namespace ringbench
