#include "tool/check/row_choice.hpp"

#include <set>

#include "kernels/random.hpp"
#include "tool/verify/run_reference.hpp"

namespace ringbench {
namespace {

// These multiply the job's reference_seconds, and give the reference's nominal time on one core.
constexpr double kSampleBudget = 2;
constexpr double kStageBudget = 10;  // A stage that is not needed is run if it takes no longer.

// This many rows of each kind show a small error in one shard of eight.
constexpr int64_t kFewestSampledRows = 128;
constexpr int64_t kMostSampledRows = 8192;

using RowSet = std::set<RowId>;

// Adds at most `most` of the rows, evenly through their order.
void add_some(RowSet& sample, const std::vector<RowId>& rows, int64_t most) {
  const int64_t count = std::min(most, std::ssize(rows));
  for (int64_t i = 0; i < count; ++i) {
    const int64_t begin = i * std::ssize(rows) / count;
    const int64_t end = (i + 1) * std::ssize(rows) / count;
    sample.insert(rows[begin + derive(0, i) % (end - begin)]);
  }
}

class RowChooser {
 public:
  RowChooser(const CheckInput& input, const Survey& survey, const ReferenceCost& cost)
      : input_(input),
        c_(input.c()),
        survey_(survey),
        cost_(cost),
        real_queries_(real_rows_of(TensorId::out)),
        query_pass_(c_.backward ? ReferencePass::outputs_and_dq : ReferencePass::outputs) {
    if (input.has_output(TensorId::dk) || input.has_output(TensorId::dv))
      real_keys_ = real_rows_of(TensorId::dk);
  }

  RowChoice choose() {
    sample_queries();
    if (!real_keys_.empty()) sample_keys();
    for (const auto& [tensor, scan] : survey_.scans) {
      if (is_per_head(tensor)) continue;
      (is_per_key(tensor) ? keys_ : queries_)
          .insert(scan.unusual_rows.begin(), scan.unusual_rows.end());
    }
    RowChoice choice;
    choice.sample.queries.assign(queries_.begin(), queries_.end());
    choice.sample.keys.assign(keys_.begin(), keys_.end());
    if (input_.has_output(TensorId::dsinks)) {
      for (int64_t head = 0; head < c_.heads; ++head) choice.sample.heads.push_back({.head = head});
    }
    choice.stages = {query_stage(), key_stage()};
    return choice;
  }

 private:
  std::vector<RowId> real_rows_of(TensorId tensor) const {
    std::vector<RowId> rows;
    for_each_row(shape_of(c_, tensor), [&](const RowId& row) {
      if (survey_.kinds.of(tensor, row) == RowKind::real) rows.push_back(row);
    });
    return rows;
  }

  int64_t affordable_rows(ReferencePass pass, const std::vector<RowId>& rows) const {
    const double count = kSampleBudget * input_.job.checking.reference_seconds /
                         cost_.seconds(pass, rows) * static_cast<double>(rows.size());
    return static_cast<int64_t>(std::clamp<double>(count, kFewestSampledRows, kMostSampledRows));
  }

  // The caller names a token, and its heads are taken in turn.
  void pick(TensorId tensor, int64_t batch, int64_t token) {
    const Shape shape = shape_of(c_, tensor);
    if (token < 0 || token >= shape.rows) return;
    const RowId row{batch, token, turn_++ % shape.heads};
    if (survey_.kinds.of(tensor, row) == RowKind::real)
      (is_per_key(tensor) ? keys_ : queries_).insert(row);
  }

  void pick_spread(TensorId tensor, int64_t count) {
    for (const int64_t token : spread_tokens(shape_of(c_, tensor).rows, count, 0))
      pick(tensor, static_cast<int64_t>(derive(1, turn_) % c_.batch), token);
  }

  // Each gets its last real row.
  void pick_missing_heads() {
    std::vector<bool> is_picked(c_.heads);
    for (const RowId& row : queries_) is_picked[row.head] = true;
    for (int64_t i = std::ssize(real_queries_) - 1; i >= 0; --i) {
      const RowId& row = real_queries_[i];
      if (!is_picked[row.head]) queries_.insert(row);
      is_picked[row.head] = true;
    }
  }

  // They stay out of the sample, so that naming the sharding changes no other row's test.
  std::vector<RowId> with_shard_edges(TensorId tensor, std::vector<RowId> rows) const {
    if (!input_.sharding) return rows;
    const TokenOwners& owners = input_.sharding->of(tensor);
    const int64_t heads = shape_of(c_, tensor).heads;
    for (int rank = 0; rank < owners.ranks(); rank += ceil_div(owners.ranks(), 2 * kMostShards)) {
      const std::vector<int32_t>& tokens = owners.tokens_of(rank);
      if (tokens.empty()) continue;
      for (const int64_t token : {tokens.front(), tokens.back()}) {
        const RowId row{rank % c_.batch, token, rank % heads};
        if (token >= 0 && survey_.kinds.of(tensor, row) == RowKind::real) rows.push_back(row);
      }
    }
    std::ranges::sort(rows);
    rows.erase(std::ranges::unique(rows).begin(), rows.end());
    return rows;
  }

  // These are the queries at which the reach stops moving as it did: the ends of documents, runs
  // and padding, and the first that a window holds back. A jump counts once, though it is also
  // followed by another step.
  std::vector<RowId> edges_of(const reference::Mask& mask) const {
    std::vector<RowId> edges;
    for (int64_t b = 0; b < c_.batch; ++b) {
      reference::Reach before, step;
      for (int64_t token = 0; token <= c_.query_len; ++token) {
        reference::Reach now;
        if (token < c_.query_len) now = mask.reach(b, token);
        const reference::Reach moved{now.first - before.first, now.last - before.last};
        const bool follows_an_edge = !edges.empty() && edges.back() == RowId{b, token - 1};
        if ((moved.first != step.first || moved.last != step.last) && !follows_an_edge)
          edges.push_back({b, token});
        before = now;
        step = moved;
      }
    }
    return edges;
  }

  // Short runs have so many edges that those of the other rules are also sought without them.
  RowSet some_mask_edges() const {
    constexpr int64_t kMostEdges = 16;
    RowSet edges;
    add_some(edges, edges_of(survey_.mask), kMostEdges);
    reference::MaskRules rules = input_.mask;
    for (int64_t* run : {&rules.block_causal, &rules.chunk}) {
      if (std::exchange(*run, 0) > 0)
        add_some(edges, edges_of(reference::mask_of(rules)), kMostEdges);
    }
    return edges;
  }

  // The needle pattern's queries hold only 1 and -1.
  std::vector<RowId> needle_queries() const {
    const InputTensor& q = input_.inputs.at(TensorId::q);
    std::vector<float> values(c_.head_dim);
    std::vector<RowId> needles;
    std::ranges::copy_if(real_queries_, std::back_inserter(needles), [&](const RowId& row) {
      q.read(row, values);
      return std::ranges::all_of(values, [](float value) { return std::abs(value) == 1; });
    });
    return needles;
  }

  void sample_queries() {
    constexpr int64_t kMostNeedles = 512;
    constexpr int64_t kMostSparseRows = 1024;
    if (real_queries_.empty()) return;
    const int64_t count = std::max(affordable_rows(query_pass_, real_queries_), c_.heads);
    add_some(queries_, real_queries_, std::ssize(real_queries_) <= count ? count : count / 2);
    if (queries_.size() == real_queries_.size()) return;
    pick_spread(TensorId::out, count / 2);
    pick_missing_heads();
    for (const RowId& edge : some_mask_edges()) {
      for (const int64_t token : {edge.token - 1, edge.token, edge.token + 1})
        pick(TensorId::out, edge.batch, token);
    }
    add_some(queries_, needle_queries(), kMostNeedles);
    // Under a sparse dout, only its rows have a dq that says anything.
    const std::vector<RowId>& nonzero = *survey_.nonzero_dout_rows;
    if (2 * nonzero.size() < real_queries_.size())
      add_some(queries_, nonzero, std::max(count, kMostSparseRows));
  }

  void sample_keys() {
    constexpr int64_t kFewestKeys = 1024;
    constexpr int64_t kMostQueries = 128;
    const int64_t count = std::max(affordable_rows(ReferencePass::keys, real_keys_), kFewestKeys);
    add_some(keys_, real_keys_, std::ssize(real_keys_) <= count ? count : count / 2);
    if (keys_.size() == real_keys_.size()) return;
    pick_spread(TensorId::dk, count / 2);
    // Under a sparse dout and a window, few keys have a gradient.
    RowSet queries;
    add_some(queries, *survey_.nonzero_dout_rows, kMostQueries);
    for (const RowId& query : queries) {
      const reference::Reach reach = survey_.mask.reach(query.batch, query.token);
      for (const int64_t token : {reach.first, (reach.first + reach.last) / 2, reach.last - 1}) {
        const RowId key{query.batch, token, query.head / c_.group()};
        if (survey_.kinds.of_key(key) == RowKind::real) keys_.insert(key);
      }
    }
  }

  static std::vector<RowId> others(const std::vector<RowId>& rows, const RowSet& sampled,
                                   int64_t heads_in_a_group) {
    std::vector<RowId> rest;
    std::ranges::set_difference(rows, sampled, std::back_inserter(rest));
    std::ranges::stable_sort(rest, {}, [&](const RowId& row) {
      return HeadGroup{row.batch, row.head / heads_in_a_group};
    });
    return rest;
  }

  // The cost is that of all the rows, so that it does not depend on the sample.
  bool is_affordable(ReferencePass pass, const std::vector<RowId>& rows) const {
    const Checking& checking = input_.job.checking;
    return checking.all_rows ||
           cost_.seconds(pass, rows) <= kStageBudget * checking.reference_seconds;
  }

  Stage query_stage() const {
    if (is_affordable(ReferencePass::outputs, real_queries_))
      return {.pass = query_pass_, .rows = others(real_queries_, queries_, c_.group())};
    // The keys' gradients need every query that has a dout, so those are compared on the way.
    std::vector<RowId> needed;
    if (!real_keys_.empty() || input_.has_output(TensorId::dsinks))
      needed = *survey_.nonzero_dout_rows;
    const bool with_dq = is_affordable(ReferencePass::outputs, needed);
    return {
        .pass = with_dq ? query_pass_ : ReferencePass::outputs,
        .rows = others(with_shard_edges(TensorId::out, std::move(needed)), queries_, c_.group())};
  }

  Stage key_stage() const {
    const bool all = is_affordable(ReferencePass::keys, real_keys_);
    return {.pass = ReferencePass::keys,
            .rows = others(all ? real_keys_ : with_shard_edges(TensorId::dk, {}), keys_, 1)};
  }

  const CheckInput& input_;
  const Case& c_;
  const Survey& survey_;
  const ReferenceCost& cost_;
  std::vector<RowId> real_queries_, real_keys_;  // There are no keys unless dk or dv is judged.
  ReferencePass query_pass_;
  RowSet queries_, keys_;
  int64_t turn_ = 0;
};

}  // namespace

RowChoice choose_rows(const CheckInput& input, const Survey& survey, const ReferenceCost& cost) {
  return RowChooser(input, survey, cost).choose();
}

}  // namespace ringbench
