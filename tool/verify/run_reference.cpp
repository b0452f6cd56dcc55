#include "tool/verify/run_reference.hpp"

#include "kernels/random.hpp"
#include "tool/plan/seeds.hpp"
#include "tool/verify/bounds.hpp"

namespace ringbench {
namespace {

// The queries of one batch row and KV head, by their index.
using Groups = std::map<std::pair<int64_t, int64_t>, std::vector<size_t>>;

reference::Row to_reference(const RowId& row) { return {row.batch, row.token, row.head}; }

reference::Vector per_head(const Inputs& inputs, TensorId tensor) {
  reference::Vector values;
  const auto source = inputs.find(tensor);
  if (source == inputs.end()) return values;
  const Shape& shape = source->second.shape;
  for (int64_t i = 0; i < shape.batch * shape.heads; ++i) {
    float value = 0;
    source->second.read({i / shape.heads, 0, i % shape.heads}, {&value, 1});
    values.push_back(value);
  }
  return values;
}

// A task reads all its keys, so it should have many queries; but they should stay in the cache,
// and every thread should have a task. Neighbours share most of their keys, but a few tasks
// are better dealt their queries in turn, which balances a causal mask.
std::vector<std::vector<size_t>> tasks_of(const Groups& groups, int threads) {
  constexpr int64_t kMostQueries = 96;
  constexpr int64_t kFewestQueries = 8;
  std::vector<std::vector<size_t>> tasks;
  for (const auto& [group, members] : groups) {
    const int64_t size = std::ssize(members);
    const int64_t for_threads =
        std::min(ceil_div(threads, std::ssize(groups)), size / kFewestQueries);
    const int64_t count = std::max(ceil_div(size, kMostQueries), for_threads);
    const size_t first = tasks.size();
    tasks.resize(first + count);
    for (int64_t i = 0; i < size; ++i) {
      tasks[first + (count == for_threads ? i % count : i * count / size)].push_back(members[i]);
    }
  }
  return tasks;
}

}  // namespace

reference::Attention definition_of(const Case& c, const Inputs& inputs) {
  reference::Attention attention{.queries = c.query_len,
                                 .keys = c.seq_len,
                                 .heads = c.heads,
                                 .kv_heads = c.kv_heads,
                                 .head_dim = c.head_dim,
                                 .value_dim = c.value_dim,
                                 .causal = is_causal(c.mask),
                                 .window = c.window,
                                 .lengths = c.lengths,
                                 .query_lengths = c.query_lengths,
                                 .documents = c.documents,
                                 .scale = c.scale,
                                 .softcap = c.softcap,
                                 .slopes = per_head(inputs, TensorId::alibi_slopes),
                                 .sinks = per_head(inputs, TensorId::sinks)};
  if (c.dropout > 0) {
    attention.dropout = [dropout = dropout_of(c), gain = 1 / (1 - c.dropout)](
                            const reference::Row& query, int64_t position, int64_t key) {
      const auto word =
          static_cast<uint32_t>(row_key(dropout.key, query.batch, position, query.head));
      return dropout_keeps(word, static_cast<int32_t>(key), dropout.threshold) ? gain : 0;
    };
  }
  return attention;
}

reference::Reader reader_of(const Source& source, const ParallelFor& parallel) {
  return [&source, &parallel](const reference::Row& row, std::span<double> values) {
    parallel.checkpoint();
    thread_local std::vector<float> narrow;
    narrow.resize(values.size());
    source.read({row.batch, row.token, row.head}, narrow);
    std::ranges::copy(narrow, values.begin());
  };
}

Exact solve(const Case& c, const reference::Attention& attention, const std::vector<RowId>& queries,
            const std::vector<RowId>& keys, ParallelFor& parallel) {
  Groups groups;
  for (size_t i = 0; i < queries.size(); ++i) {
    groups[{queries[i].batch, queries[i].head / c.group()}].push_back(i);
  }
  Exact exact{std::vector<reference::Query>(queries.size()),
              std::vector<reference::Key>(keys.size())};
  const auto tasks = tasks_of(groups, parallel.threads());
  parallel.run(std::ssize(tasks), [&](int64_t task) {
    std::vector<reference::Row> rows;
    for (const size_t i : tasks[task]) rows.push_back(to_reference(queries[i]));
    std::vector<reference::Query> solved = reference::attend(attention, rows);
    for (size_t n = 0; n < rows.size(); ++n) exact.queries[tasks[task][n]] = std::move(solved[n]);
  });
  for (const reference::Query& query : exact.queries) {
    exact.query_noise.push_back(fp32_noise(c, query));
    exact.key_noise = std::max(exact.key_noise, exact.query_noise.back());
  }

  std::map<std::pair<int64_t, int64_t>, std::vector<const reference::Query*>> seers;
  for (const RowId& key : keys) seers[{key.batch, key.head}];
  for (auto& [group, members] : seers) {
    for (const size_t i : groups[group]) members.push_back(&exact.queries[i]);
  }
  parallel.run(std::ssize(keys), [&](int64_t i) {
    const RowId& key = keys[i];
    exact.keys[i] =
        reference::key_gradients(attention, to_reference(key), seers.at({key.batch, key.head}));
  });
  return exact;
}

}  // namespace ringbench
