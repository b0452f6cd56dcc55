#include "tool/plan/pages.hpp"

#include <numeric>

#include "kernels/random.hpp"
#include "tool/plan/algorithms.hpp"

namespace ringbench {
namespace {

std::vector<int64_t> pages_needed(const Case& c, const Shard& keys) {
  std::vector<int64_t> pages;
  for (const Sequence& sequence : sequences_of(c)) {
    const int64_t rows = keys.rows_before(sequence.end) - keys.rows_before(sequence.begin);
    pages.push_back(ceil_div(rows, c.page_size));
  }
  return pages;
}

int64_t pool_size(const std::vector<int64_t>& needed) {
  return std::accumulate(needed.begin(), needed.end(), int64_t{1});
}

}  // namespace

std::vector<Sequence> sequences_of(const Case& c) {
  const std::vector<int64_t> parts =
      c.documents.empty() || decodes(c) ? std::vector{c.seq_len} : c.documents;
  std::vector<Sequence> sequences;
  for (int64_t b = 0; b < c.batch; ++b) {
    int64_t begin = 0;
    for (const int64_t length : parts) {
      sequences.push_back({b, begin, std::min(begin + length, c.real_keys(b))});
      begin = sequences.back().end;
    }
  }
  return sequences;
}

PageTable page_table_of(const Case& c, const Shard& keys) {
  const std::vector<int64_t> needed = pages_needed(c, keys);
  PageTable table{pool_size(needed), std::max<int64_t>(std::ranges::max(needed), 1)};

  // std::shuffle differs between standard libraries, and saved tables should not.
  std::vector<int32_t> pool(table.pages);
  std::iota(pool.begin(), pool.end(), 0);
  const uint64_t key = derive(derive(c.seed, keys.begin), keys.phase);
  for (int64_t i = table.pages - 1; i > 0; --i) std::swap(pool[i], pool[derive(key, i) % (i + 1)]);

  auto next = pool.begin();
  for (const int64_t pages : needed) {
    table.entries.insert(table.entries.end(), next, next + pages);
    table.entries.insert(table.entries.end(), table.per_sequence - pages, -1);
    next += pages;
  }
  return table;
}

KeyValues cache_views(const Case& c, const Shard& keys) {
  const int64_t pages = pool_size(pages_needed(c, keys));
  const auto cache = [&](std::string_view name, int64_t dim) {
    return dense_view({name}, c.dtype_of_kv(), {pages, c.page_size, c.kv_heads, dim});
  };
  if (c.latent) return KeyValues::in_keys(cache("k_cache", c.head_dim), c.value_dim);
  return {cache("k_cache", c.head_dim), cache("v_cache", c.value_dim)};
}

Plan with_paged_cache(const Case& c, Plan plan) {
  const auto write = [c, queries = plan.queries, keys = plan.keys,
                      heads = plan.own_heads](int rank) {
    const Tensors t = tensors_of(c, queries(rank), keys(rank), heads(rank));
    const KeyValues cache = cache_views(c, t.keys);
    constexpr auto kRoute = op::MoveTokens::Route::page;
    Step step{.operations = {op::MoveTokens{cache.k, t.kv.k, kRoute, t.keys}}};
    if (!c.latent) step.operations.emplace_back(op::MoveTokens{cache.v, t.kv.v, kRoute, t.keys});
    return step;
  };
  prepend_step(plan, write);
  if (decodes(c)) ++plan.setup_steps;

  plan.ports = [c, keys = plan.keys, inner = std::move(plan.ports)](int rank) {
    Ports ports = inner(rank);
    const KeyValues cache = cache_views(c, keys(rank));
    ports.outputs.push_back({TensorId::k_cache, cache.k, keys(rank)});
    if (!c.latent) ports.outputs.push_back({TensorId::v_cache, cache.v, keys(rank)});
    return ports;
  };
  return plan;
}

}  // namespace ringbench
