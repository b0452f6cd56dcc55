#include "tool/verify/oracle.hpp"

#include <mutex>
#include <set>

#include "tool/verify/row_parts.hpp"

namespace ringbench {

struct Oracle::Forward {
  Case c;
  Inputs inputs;
  std::shared_ptr<const std::vector<RowId>> nonzero_dout_rows;
  ParallelFor& parallel;
  reference::Attention attention;  // It refers to `inputs`.

  // These hold the queries that have been computed, of those whose dout is not zero.
  std::mutex mutex;
  std::vector<bool> is_computed;  // It follows `nonzero_dout_rows`.
  std::map<HeadGroup, std::vector<reference::Softmax>> softmaxes;
  std::set<HeadGroup> complete_groups;

  std::optional<size_t> index_if_nonzero(const RowId& row) const {
    const auto found = std::ranges::lower_bound(*nonzero_dout_rows, row);
    if (found == nonzero_dout_rows->end() || *found != row) return {};
    return found - nonzero_dout_rows->begin();
  }

  void remember(const HeadGroup& group, const std::vector<reference::Query>& queries) {
    const std::lock_guard lock(mutex);
    for (const reference::Query& query : queries) {
      const auto index = index_if_nonzero(from_reference(query.softmax.row));
      if (!index || is_computed[*index]) continue;
      is_computed[*index] = true;
      if (query.softmax.keys_seen > 0) softmaxes[group].push_back(query.softmax);
    }
  }
};

// A group's queries, as this oracle's backward pass takes them.
struct Oracle::GroupQueries {
  std::vector<reference::Softmax> softmaxes;
  std::optional<QueriesByReach> by_reach;  // It refers to `softmaxes`.
};

Oracle::Oracle(Case c, const Rounding& rounding, Inputs inputs, reference::Mask mask,
               std::shared_ptr<const std::vector<RowId>> nonzero_dout_rows, ParallelFor& parallel)
    : forward_(new Forward{.c = std::move(c),
                           .inputs = std::move(inputs),
                           .nonzero_dout_rows = std::move(nonzero_dout_rows),
                           .parallel = parallel}),
      rounding_(rounding) {
  Forward& f = *forward_;
  f.attention = reference_attention(f.c, f.inputs, std::move(mask), parallel);
  f.is_computed.resize(f.nonzero_dout_rows->size());
  backward_ = f.attention;
}

Oracle Oracle::with_backward(OtherBackward backward) const {
  Oracle other = with_rounding(rounding_);
  if (backward.mask) other.backward_.mask = std::move(*backward.mask);
  other.change_softmax_ = std::move(backward.change_softmax);
  return other;
}

Oracle Oracle::with_rounding(const Rounding& rounding) const {
  Oracle other = *this;
  other.rounding_ = rounding;
  other.backward_queries_.clear();
  return other;
}

const reference::Attention& Oracle::attention() const { return forward_->attention; }

Expected Oracle::of(const Sample& sample, const Splits& splits) const {
  Expected expected = of_queries(sample.queries, splits);
  if (!sample.keys.empty()) expected.merge(of_keys(sample.keys, splits));
  if (!sample.heads.empty()) expected[TensorId::dsinks] = of_sinks();
  return expected;
}

Expected Oracle::of_outputs(std::span<const RowId> queries) const {
  return compute_queries(queries, {}, false);
}

Expected Oracle::of_queries(std::span<const RowId> queries, const Splits& splits) const {
  return compute_queries(queries, splits, forward_->c.backward);
}

Expected Oracle::compute_queries(std::span<const RowId> queries, const Splits& splits,
                                 bool with_dq) const {
  Forward& f = *forward_;
  std::vector<bool> has_dout(queries.size());
  for (size_t i = 0; i < queries.size() && with_dq; ++i)
    has_dout[i] = f.index_if_nonzero(queries[i]).has_value();
  const std::vector<bool> out_wanted =
      rows_with_parts(queries, std::vector(queries.size(), true), splits, f.c.value_dim);
  const std::vector<bool> dq_wanted = rows_with_parts(queries, has_dout, splits, f.c.head_dim);

  Expected expected;
  for (const TensorId tensor : {TensorId::out, TensorId::lse})
    expected[tensor].resize(queries.size());
  if (with_dq) expected[TensorId::dq].resize(queries.size());

  const std::vector<RowTask> tasks = query_tasks(f.c, queries, f.parallel.threads());
  f.parallel.run(std::ssize(tasks), [&](int64_t t) {
    const RowTask& task = tasks[t];
    PartCollector out_parts(splits, TensorId::out, task, out_wanted);
    PartCollector dq_parts(splits, TensorId::dq, task, dq_wanted);
    reference::Trace trace;
    if (!splits.empty()) {
      trace = [&](const reference::Term& term) {
        (term.of == reference::Term::Of::out ? out_parts : dq_parts).add(term);
      };
    }
    std::vector<reference::Query> answers = reference::attend(f.attention, task.rows, trace);
    f.remember(task.group, answers);
    for (size_t n = 0; n < answers.size(); ++n) {
      const double noise = weight_noise(f.c, rounding_, answers[n].softmax);
      const size_t i = task.indices[n];
      expected.at(TensorId::lse)[i] = expected_lse(f.c, rounding_, answers[n].softmax);
      ExpectedRow& out = expected.at(TensorId::out)[i];
      out = expected_row(f.c, rounding_, TensorId::out, answers[n].out, noise);
      out_parts.move_into(n, out);
      if (change_softmax_ && !answers[n].dout.empty()) change_softmax_(answers[n].softmax);
    }
    if (!with_dq) return;
    reference::add_query_gradients(backward_, answers, trace);
    for (size_t n = 0; n < answers.size(); ++n) {
      const double noise = weight_noise(f.c, rounding_, answers[n].softmax);
      ExpectedRow& dq = expected.at(TensorId::dq)[task.indices[n]];
      dq = expected_row(f.c, rounding_, TensorId::dq, answers[n].dq, noise);
      dq_parts.move_into(n, dq);
    }
  });
  return expected;
}

// Computes those of the groups' queries that have a dout and have not been asked for yet.
void Oracle::complete(const std::vector<HeadGroup>& groups) const {
  Forward& f = *forward_;
  std::set<HeadGroup> incomplete;
  for (const HeadGroup& group : groups) {
    if (!f.complete_groups.contains(group)) incomplete.insert(group);
  }
  if (incomplete.empty()) return;
  std::vector<RowId> missing;
  for (size_t i = 0; i < f.is_computed.size(); ++i) {
    const RowId& row = (*f.nonzero_dout_rows)[i];
    if (!f.is_computed[i] && incomplete.contains(group_of_query(f.c, row))) missing.push_back(row);
  }
  const std::vector<RowTask> tasks = query_tasks(f.c, missing, f.parallel.threads());
  f.parallel.run(std::ssize(tasks), [&](int64_t t) {
    f.remember(tasks[t].group, reference::attend(f.attention, tasks[t].rows));
  });
  for (const HeadGroup& group : incomplete) {
    std::ranges::sort(f.softmaxes[group], {},
                      [](const reference::Softmax& query) { return from_reference(query.row); });
    f.complete_groups.insert(group);
  }
}

const std::vector<reference::Softmax>& Oracle::softmaxes_of(const HeadGroup& group) const {
  complete({group});
  return forward_->softmaxes.at(group);
}

reference::Softmax Oracle::known_softmax(const RowId& query) const {
  const Forward& f = *forward_;
  if (const HeadGroup group = group_of_query(f.c, query); f.complete_groups.contains(group)) {
    const std::vector<reference::Softmax>& known = f.softmaxes.at(group);
    const auto found = std::ranges::lower_bound(
        known, query, {}, [](const reference::Softmax& one) { return from_reference(one.row); });
    if (found != known.end() && from_reference(found->row) == query) return *found;
  }
  return reference::attend(f.attention, std::array{to_reference(query)}).front().softmax;
}

const Oracle::GroupQueries& Oracle::backward_queries(const HeadGroup& group) const {
  if (const auto known = backward_queries_.find(group); known != backward_queries_.end())
    return *known->second;
  const auto queries = std::make_shared<GroupQueries>();
  queries->softmaxes = softmaxes_of(group);
  for (reference::Softmax& query : queries->softmaxes) {
    if (change_softmax_) change_softmax_(query);
    query.noise = weight_noise(forward_->c, rounding_, query);
  }
  queries->by_reach.emplace(backward_.mask, queries->softmaxes);
  return *backward_queries_.emplace(group, queries).first->second;
}

Expected Oracle::of_keys(std::span<const RowId> keys, const Splits& splits) const {
  const Forward& f = *forward_;
  const std::vector<RowTask> tasks = key_tasks(keys, f.parallel.threads());
  std::vector<HeadGroup> groups(tasks.size());
  std::ranges::transform(tasks, groups.begin(), &RowTask::group);
  complete(groups);
  for (const HeadGroup& group : groups) backward_queries(group);  // The tasks then only read.

  const std::vector<bool> wanted = rows_with_parts(keys, std::vector(keys.size(), true), splits,
                                                   std::max(f.c.head_dim, f.c.value_dim));
  std::vector<ExpectedRow> dk(keys.size()), dv(keys.size());
  f.parallel.run(std::ssize(tasks), [&](int64_t t) {
    const RowTask& task = tasks[t];
    PartCollector dk_parts(splits, TensorId::dk, task, wanted);
    PartCollector dv_parts(splits, TensorId::dv, task, wanted);
    reference::Trace trace;
    if (!splits.empty()) {
      trace = [&](const reference::Term& term) {
        (term.of == reference::Term::Of::dk ? dk_parts : dv_parts).add(term);
      };
    }
    const GroupQueries& queries = backward_queries(task.group);
    const std::vector<reference::Key> answers =
        reference::key_gradients(backward_, task.rows, queries.by_reach->near(task.rows), trace);
    for (size_t n = 0; n < answers.size(); ++n) {
      const size_t i = task.indices[n];
      dk[i] = expected_row(f.c, rounding_, TensorId::dk, answers[n].dk, answers[n].dk.noise);
      dv[i] = expected_row(f.c, rounding_, TensorId::dv, answers[n].dv, answers[n].dv.noise);
      dk_parts.move_into(n, dk[i]);
      dv_parts.move_into(n, dv[i]);
    }
  });
  Expected expected;
  expected[TensorId::dk] = std::move(dk);
  expected[TensorId::dv] = std::move(dv);
  return expected;
}

std::vector<ExpectedRow> Oracle::of_sinks() const {
  const Case& c = forward_->c;
  std::vector<HeadGroup> groups;
  for (int64_t b = 0; b < c.batch; ++b) {
    for (int64_t head = 0; head < c.kv_heads; ++head) groups.push_back({b, head});
  }
  complete(groups);
  std::vector<std::vector<const reference::Softmax*>> by_head(c.heads);
  for (const HeadGroup& group : groups) {
    for (const reference::Softmax& query : backward_queries(group).softmaxes)
      by_head[query.row.head].push_back(&query);
  }
  std::vector<ExpectedRow> rows(c.heads);
  for (int64_t head = 0; head < c.heads; ++head) {
    const reference::Sum sum = reference::sink_gradient(backward_, head, by_head[head]);
    rows[head] = expected_row(c, rounding_, TensorId::dsinks, sum, sum.noise);
  }
  return rows;
}

}  // namespace ringbench
