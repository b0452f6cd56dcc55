#include "tool/verify/run_reference.hpp"

#include "kernels/random.hpp"
#include "tool/plan/seeds.hpp"

namespace ringbench {
namespace {

reference::Vector widened(const std::vector<float>& values) {
  return {values.begin(), values.end()};
}

// A task reads the whole of the other side, so it should have many rows. But those should stay in
// the cache, and every thread should have a task.
std::vector<RowTask> tasks_of(std::span<const RowId> rows, int64_t heads_in_a_group, int threads) {
  constexpr int64_t kMostRows = 96;
  constexpr int64_t kFewestRows = 8;
  std::map<HeadGroup, std::vector<size_t>> groups;
  for (size_t i = 0; i < rows.size(); ++i)
    groups[{.batch = rows[i].batch, .kv_head = rows[i].head / heads_in_a_group}].push_back(i);

  std::vector<RowTask> tasks;
  for (const auto& [group, members] : groups) {
    const int64_t size = std::ssize(members);
    const int64_t for_threads = std::min(ceil_div(threads, std::ssize(groups)), size / kFewestRows);
    const int64_t count = std::max(ceil_div(size, kMostRows), for_threads);
    // Neighbouring rows share most of the other side, so they usually go together. With only one
    // task a thread, they are dealt in turn instead, which balances a causal mask.
    const bool in_turn = count == for_threads;
    const size_t first = tasks.size();
    tasks.resize(first + count, {.group = group});
    for (int64_t i = 0; i < size; ++i) {
      RowTask& task = tasks[first + (in_turn ? i % count : i * count / size)];
      task.indices.push_back(members[i]);
      task.rows.push_back(to_reference(rows[members[i]]));
    }
  }
  return tasks;
}

}  // namespace

void set_edges(reference::MaskRules& rules, const MaskEdges& edges) {
  rules.window = edges.window;
  rules.window_left = edges.window_size.left;
  rules.window_right = edges.window_size.right;
  rules.chunk = edges.chunk;
  rules.block_causal = edges.block_causal;
  rules.top_left = edges.align == CausalAlign::top_left;
}

reference::MaskRules mask_rules_of(const Case& c) {
  reference::MaskRules rules{.queries = c.query_len,
                             .keys = c.seq_len,
                             .causal = is_causal(c.mask),
                             .lengths = c.lengths,
                             .query_lengths = c.query_lengths};
  set_edges(rules, c.edges);
  rules.pack(c.documents, c.query_documents);
  return rules;
}

reference::Reader exact_reader(const Case& c, const Inputs& inputs, TensorId tensor,
                               const ParallelFor& parallel) {
  const bool is_in_keys = c.latent && !inputs.contains(tensor);
  const InputTensor& input = inputs.at(is_in_keys ? TensorId::k : tensor);
  std::vector<float> scales;
  if (tensor == TensorId::k) scales = per_head_values(inputs, TensorId::k_scale);
  if (tensor == TensorId::v) scales = per_head_values(inputs, TensorId::v_scale);
  return [&input, &parallel, scales](const reference::Row& row, std::span<double> values) {
    parallel.checkpoint();
    thread_local std::vector<float> stored;
    stored.resize(input.shape.dim);
    input.read(from_reference(row), stored);
    std::copy_n(stored.begin(), values.size(), values.begin());
    if (scales.empty()) return;
    for (double& value : values) value *= scales[row.head];
  };
}

reference::Attention reference_attention(const Case& c, const Inputs& inputs, reference::Mask mask,
                                         const ParallelFor& parallel) {
  reference::Attention attention{.heads = c.heads,
                                 .kv_heads = c.kv_heads,
                                 .head_dim = c.head_dim,
                                 .value_dim = c.value_dim,
                                 .mask = std::move(mask),
                                 .scale = c.scale,
                                 .softcap = c.softcap,
                                 .slopes = widened(per_head_values(inputs, TensorId::alibi_slopes)),
                                 .sinks = widened(per_head_values(inputs, TensorId::sinks))};
  if (c.dropout > 0) {
    attention.dropout = [dropout = dropout_of(c), gain = 1 / (1 - c.dropout)](
                            const reference::Row& query, int64_t position, int64_t key) {
      const auto word =
          static_cast<uint32_t>(row_key(dropout.key, query.batch, position, query.head));
      return dropout_keeps(word, static_cast<int32_t>(key), dropout.threshold) ? gain : 0;
    };
  }
  if (c.layer) return attention;
  attention.q = exact_reader(c, inputs, TensorId::q, parallel);
  attention.k = exact_reader(c, inputs, TensorId::k, parallel);
  attention.v = exact_reader(c, inputs, TensorId::v, parallel);
  if (c.backward) attention.dout = exact_reader(c, inputs, TensorId::dout, parallel);
  return attention;
}

std::vector<RowTask> query_tasks(const Case& c, std::span<const RowId> queries, int threads) {
  std::vector<RowTask> tasks = tasks_of(queries, c.group(), threads);
  std::ranges::reverse(tasks);  // Under a causal mask the last queries take longest.
  return tasks;
}

std::vector<RowTask> key_tasks(std::span<const RowId> keys, int threads) {
  return tasks_of(keys, 1, threads);
}

QueriesByReach::QueriesByReach(const reference::Mask& mask,
                               std::span<const reference::Softmax> queries) {
  for (const reference::Softmax& query : queries) queries_.push_back(&query);
  std::ranges::sort(queries_, {}, [](const auto* query) { return from_reference(query->row); });
  run_reaches_.resize(ceil_div(std::ssize(queries_), kRun), {.first = INT64_MAX});
  for (size_t i = 0; i < queries_.size(); ++i) {
    const reference::Reach reach = mask.reach(queries_[i]->row.batch, queries_[i]->row.token);
    if (reach.empty()) continue;
    reference::Reach& run = run_reaches_[i / kRun];
    run = {.first = std::min(run.first, reach.first), .last = std::max(run.last, reach.last)};
  }
}

std::vector<const reference::Softmax*> QueriesByReach::near(
    std::span<const reference::Row> keys) const {
  const auto [lowest, highest] = std::ranges::minmax(keys, {}, &reference::Row::token);
  std::vector<const reference::Softmax*> found;
  for (size_t run = 0; run < run_reaches_.size(); ++run) {
    if (run_reaches_[run].last <= lowest.token || run_reaches_[run].first > highest.token) continue;
    const std::span members = std::span(queries_).subspan(run * kRun);
    std::ranges::copy(members.first(std::min(kRun, members.size())), std::back_inserter(found));
  }
  return found;
}

}  // namespace ringbench
