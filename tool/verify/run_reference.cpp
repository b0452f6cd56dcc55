#include "tool/verify/run_reference.hpp"

#include "kernels/random.hpp"
#include "tool/plan/seeds.hpp"
#include "tool/verify/bounds.hpp"

namespace ringbench {
namespace {

using QueryIndices = std::vector<size_t>;

// The result is [batch, heads], or empty if the case has no such input.
reference::Vector per_head_values(const Inputs& inputs, TensorId tensor) {
  reference::Vector values;
  if (!inputs.contains(tensor)) return values;
  const InputTensor& input = inputs.at(tensor);
  for_each_row(input.shape, [&](const RowId& row) {
    float value = 0;
    input.read(row, {&value, 1});
    values.push_back(value);
  });
  return values;
}

reference::Reader reference_reader(const InputTensor& input, const ParallelFor& parallel) {
  return [&input, &parallel](const reference::Row& row, std::span<double> values) {
    parallel.checkpoint();
    thread_local std::vector<float> narrow;
    narrow.resize(values.size());
    input.read(from_reference(row), narrow);
    std::ranges::copy(narrow, values.begin());
  };
}

// A task reads all its keys, so it should have many queries. But those should stay in the cache,
// and every thread should have a task.
std::vector<QueryIndices> tasks_of(const std::map<HeadGroup, QueryIndices>& groups, int threads) {
  constexpr int64_t kMostQueries = 96;
  constexpr int64_t kFewestQueries = 8;
  std::vector<QueryIndices> tasks;
  for (const auto& [group, members] : groups) {
    const int64_t size = std::ssize(members);
    const int64_t for_threads =
        std::min(ceil_div(threads, std::ssize(groups)), size / kFewestQueries);
    const int64_t count = std::max(ceil_div(size, kMostQueries), for_threads);
    // Neighbouring queries share most of their keys, so they usually go together. With only one
    // task a thread, they are dealt in turn instead, which balances a causal mask.
    const bool in_turn = count == for_threads;
    const size_t first = tasks.size();
    tasks.resize(first + count);
    for (int64_t i = 0; i < size; ++i) {
      const int64_t task = in_turn ? i % count : i * count / size;
      tasks[first + task].push_back(members[i]);
    }
  }
  return tasks;
}

}  // namespace

reference::Attention reference_attention(const Case& c, const Inputs& inputs,
                                         const ParallelFor& parallel) {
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
                                 .slopes = per_head_values(inputs, TensorId::alibi_slopes),
                                 .sinks = per_head_values(inputs, TensorId::sinks)};
  if (c.dropout > 0) {
    attention.dropout = [dropout = dropout_of(c), gain = 1 / (1 - c.dropout)](
                            const reference::Row& query, int64_t position, int64_t key) {
      const auto word =
          static_cast<uint32_t>(row_key(dropout.key, query.batch, position, query.head));
      return dropout_keeps(word, static_cast<int32_t>(key), dropout.threshold) ? gain : 0;
    };
  }
  if (c.layer) return attention;
  attention.q = reference_reader(inputs.at(TensorId::q), parallel);
  attention.k = reference_reader(inputs.at(TensorId::k), parallel);
  attention.v = reference_reader(inputs.at(TensorId::v), parallel);
  if (c.backward) attention.dout = reference_reader(inputs.at(TensorId::dout), parallel);
  return attention;
}

ReferenceRows run_reference(const Case& c, const reference::Attention& attention,
                            const std::vector<RowId>& queries, const std::vector<RowId>& keys,
                            ParallelFor& parallel) {
  std::map<HeadGroup, QueryIndices> groups;
  for (size_t i = 0; i < queries.size(); ++i) {
    groups[{.batch = queries[i].batch, .kv_head = queries[i].head / c.group()}].push_back(i);
  }
  ReferenceRows exact;
  exact.queries.resize(queries.size());
  const std::vector<QueryIndices> tasks = tasks_of(groups, parallel.threads());
  parallel.run(std::ssize(tasks), [&](int64_t task) {
    std::vector<reference::Row> rows;
    for (const size_t i : tasks[task]) rows.push_back(to_reference(queries[i]));
    std::vector<reference::Query> answers = reference::attend(attention, rows);
    for (size_t n = 0; n < rows.size(); ++n) exact.queries[tasks[task][n]] = std::move(answers[n]);
  });
  for (const reference::Query& query : exact.queries) {
    exact.query_noise.push_back(fp32_noise(c, query));
    exact.key_noise = std::max(exact.key_noise, exact.query_noise.back());
  }

  std::map<HeadGroup, std::vector<const reference::Query*>> queries_by_group;
  for (const RowId& key : keys) {
    const HeadGroup group{.batch = key.batch, .kv_head = key.head};
    const auto [entry, is_new] = queries_by_group.try_emplace(group);
    if (!is_new) continue;
    for (const size_t i : groups[group]) entry->second.push_back(&exact.queries[i]);
  }
  exact.keys.resize(keys.size());
  parallel.run(std::ssize(keys), [&](int64_t i) {
    const HeadGroup group{.batch = keys[i].batch, .kv_head = keys[i].head};
    exact.keys[i] =
        reference::key_gradients(attention, to_reference(keys[i]), queries_by_group.at(group));
  });
  return exact;
}

}  // namespace ringbench
