#include "tool/verify/rank_plan.hpp"

#include "tool/verify/faults/faults.hpp"

namespace ringbench {
namespace {

// Takes each block of keys in three calls: the first starts a running state, the second updates it
// in place, and the third merges it into the result. One rank then does all that a ring's ranks do.
void attend_in_thirds(EditablePlan& plan) {
  plan.replace<op::Attend>([](const op::Attend& whole) {
    const op::Pairing& pairing = whole.pairing;
    const StateView state{.out = dense_view({"thirds_out"}, DType::fp32, whole.result.out.shape),
                          .lse = per_query_view({"thirds_lse"}, pairing.q.shape)};
    const auto third = [&](int index) {
      const int64_t first = pairing.keys.size() * index / 3;
      const int64_t last = pairing.keys.size() * (index + 1) / 3;
      op::Pairing part = pairing;
      part.keys = pairing.keys.rows(first, last);
      part.kv = pairing.kv.rows(first, last);
      return part;
    };
    return Operations{
        op::Attend{.pairing = third(0), .prior = whole.prior, .result = state},
        op::Attend{.pairing = third(1), .prior = state, .result = state},
        op::Attend{
            .pairing = third(2), .prior = state, .result = whole.result, .sinks = whole.sinks}};
  });
}

// Kernels take LSEs and deltas as dense arrays, so one row of them is passed as a copy.
View copy_of_row(Operations& operations, Buffer buffer, const View& per_query, int64_t row) {
  const View source = per_query.rows(row, row + 1);
  const View copy = scratch_like(buffer, source);
  operations.emplace_back(op::Copy{.target = copy, .source = source});
  return copy;
}

op::Pairing one_row(op::Pairing pairing, int64_t row) {
  pairing.q = pairing.q.rows(row, row + 1);
  pairing.queries = pairing.queries.rows(row, row + 1);
  return pairing;
}

// The ends of a call's intervals never decrease, so the rows between two checked ones cannot simply
// be given empty intervals. Each checked row gets a call of its own instead. Before those, one call
// without keys writes the whole block's result.
Operations row_by_row(const op::Attend& whole, const std::vector<int64_t>& rows) {
  op::Attend without_keys = whole;
  keep_keys(without_keys.pairing, 0);
  without_keys.sinks = {};
  const bool in_place = whole.result.out.buffer == whole.prior.out.buffer;
  Operations operations;
  if (!in_place) operations.emplace_back(without_keys);
  for (const int64_t row : rows) {
    op::Attend one = whole;
    one.pairing = one_row(whole.pairing, row);
    if (whole.prior.out) {
      one.prior.out = whole.prior.out.rows(row, row + 1);
      one.prior.lse = copy_of_row(operations, {"row_lse"}, whole.prior.lse, row);
    }
    const View lse = whole.result.lse.rows(row, row + 1);
    one.result.out = whole.result.out.rows(row, row + 1);
    one.result.lse = scratch_like({"row_lse"}, lse);
    if (!in_place) one.result.lse.buffer.slot = 1;
    operations.emplace_back(one);
    operations.emplace_back(op::Copy{.target = lse, .source = one.result.lse});
  }
  return operations;
}

Operations row_by_row(const op::AttendBackward& whole, const std::vector<int64_t>& rows) {
  Operations operations;
  for (const int64_t row : rows) {
    op::AttendBackward one = whole;
    one.pairing = one_row(whole.pairing, row);
    one.dout = whole.dout.rows(row, row + 1);
    one.dq = whole.dq.rows(row, row + 1);
    one.lse = copy_of_row(operations, {"row_lse"}, whole.lse, row);
    one.delta = copy_of_row(operations, {"row_delta"}, whole.delta, row);
    operations.emplace_back(one);
  }
  return operations;
}

// A fault may have renumbered a block's queries. The original plan's call on the same rows of q
// knows which tokens they are.
Shard true_queries(const op::Pairing& pairing, const std::vector<op::Attend*>& original_calls) {
  Shard queries = pairing.queries;
  for (const op::Attend* call : original_calls) {
    const op::Pairing& original = call->pairing;
    if (original.q.buffer == pairing.q.buffer && original.q.offset == pairing.q.offset &&
        original.queries.size() == pairing.queries.size()) {
      queries = original.queries;
    }
  }
  return queries;
}

std::vector<int64_t> sorted_tokens(const std::vector<RowId>& rows) {
  std::vector<int64_t> tokens(rows.size());
  std::ranges::transform(rows, tokens.begin(), &RowId::token);
  std::ranges::sort(tokens);
  tokens.erase(std::ranges::unique(tokens).begin(), tokens.end());
  return tokens;
}

// Leaves every other token's queries without keys, which makes a run linear in the length.
// Transfers stay as they are, and every row is still merged and written.
void attend_only_for(EditablePlan& plan, const std::vector<RowId>& checked) {
  const std::vector<int64_t> tokens = sorted_tokens(checked);
  EditablePlan original(plan.c, plan.original, plan.rank);
  const std::vector<op::Attend*> original_calls = original.all<op::Attend>();
  const auto only_checked_rows = [&](const auto& whole) {
    const Shard queries = true_queries(whole.pairing, original_calls);
    std::vector<int64_t> rows;
    for (const int64_t token : tokens) {
      if (queries.contains(token)) rows.push_back(queries.rows_before(token));
    }
    return row_by_row(whole, rows);
  };
  plan.replace<op::Attend>(only_checked_rows);
  plan.replace<op::AttendBackward>(only_checked_rows);
}

}  // namespace

RankPlan rank_plan_of(const Job& job, const Plan& original, const Sample& sample, int rank) {
  const Checking& checking = job.checking;
  if (checking.fault.empty() && !checking.only_checked_rows && !checking.keys_in_thirds)
    return {.plan = original};
  EditablePlan plan(job.c, original, rank);
  if (!checking.fault.empty()) fault_named(checking.fault).edit(plan);
  if (checking.keys_in_thirds) attend_in_thirds(plan);
  if (checking.only_checked_rows) attend_only_for(plan, sample.queries);
  RankPlan edited{.plan = plan.finish()};
  if (plan.constant) {
    edited.added_inputs[TensorId::constant].stored =
        [value = *plan.constant](const RowId&, std::span<float> row) { row[0] = value; };
  }
  return edited;
}

}  // namespace ringbench
