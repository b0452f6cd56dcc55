#include "tool/check/unjudged.hpp"

#include <set>

#include "tool/base/text.hpp"
#include "tool/check/number_words.hpp"
#include "tool/problem/fail.hpp"
#include "tool/problem/names.hpp"
#include "tool/verify/blindness.hpp"

namespace ringbench {
namespace {

// Names the groups of queries that see keys but have no dout. It is empty if there are none.
std::string without_dout(const CheckResult& result, std::string_view noun,
                         const std::function<int64_t(const RowId&)>& group_of) {
  if (!result.input.c().backward) return "";
  std::set<int64_t> groups;
  for_each_row(shape_of(result.input.c(), TensorId::out), [&](const RowId& row) {
    if (result.survey.kinds.of_query(row) == RowKind::real) groups.insert(group_of(row));
  });
  for (const RowId& row : *result.survey.nonzero_dout_rows) groups.erase(group_of(row));
  if (groups.empty()) return "";
  return numbers_text(noun, groups);
}

bool is_nonzero_at(const RowReader& read, const RowId& row, int64_t dim) {
  std::vector<float> values(dim);
  read(row, values);
  return norm_of(values) > 0;
}

// A loss scale is raised until gradients overflow, so a correct kernel's do in some steps. Its
// partial sums, and the products of dout and v, overflow before the gradients themselves.
void require_room_in_fp16(const CheckResult& failed) {
  constexpr double kNearOverflow = 65504.0 / 16;
  if (failed.input.c().dtype != DType::fp16) return;
  double largest = 0;
  for (const auto& [tensor, result] : failed.tensors) {
    const bool may_overflow = is_gradient(tensor) && !std::isfinite(result.check.worst.actual);
    if (!result.check.passed && !may_overflow) return;
    if (!is_gradient(tensor) || is_per_head(tensor)) continue;
    for (const ExpectedRow& row : failed.expected.at(tensor)) {
      for (const double value : row.value) largest = std::max(largest, std::abs(value));
    }
  }
  if (largest < kNearOverflow) return;
  refuse(
      "the gradients are not finite, but the exact ones reach {:.0f}, so fp16 may overflow in a "
      "correct kernel too; scale dout down, or use a step that the loss scaler did not skip",
      largest);
}

}  // namespace

bool has_query_with_keys(const CheckResult& surveyed) {
  bool found = false;
  for_each_row(shape_of(surveyed.input.c(), TensorId::out), [&](const RowId& row) {
    found = found || surveyed.survey.kinds.of_query(row) == RowKind::real;
  });
  return found;
}

void refuse_empty_mask() {
  refuse("the mask lets no query see a key, so there is nothing to judge");
}

void require_something_to_judge(const CheckResult& surveyed) {
  const CheckInput& input = surveyed.input;
  // One rank alone may hold no key that is seen.
  if (!input.partial_rank && !has_query_with_keys(surveyed)) refuse_empty_mask();
  if (input.c().backward && surveyed.survey.nonzero_dout_rows->empty()) {
    refuse(
        "dout is zero for every query that sees a key, so the gradients cannot be judged; use "
        "another dout, or leave them out with --ignore");
  }
}

void require_meaningful_pass(const CheckResult& passed) {
  const CheckInput& input = passed.input;
  const bool has_gradient_files = std::ranges::any_of(input.outputs, [](const auto& output) {
    return is_gradient(output.first) && output.second.parts.size() > 1;
  });
  if (const std::string ranks = ranks_without_dout(passed); has_gradient_files && !ranks.empty()) {
    refuse(
        "dout is zero on {}, so the backward pass there cannot be judged; use a dout that is not, "
        "or leave the gradients out with --ignore",
        ranks);
  }
  if (const std::string heads = without_dout(passed, "head", &RowId::head); !heads.empty()) {
    refuse(
        "dout is zero in {}, so the gradients there cannot be judged; use a dout that is not, or "
        "leave the gradients out with --ignore",
        heads);
  }
  if (input.job.checking.verdict == Verdict::allclose) return;
  for (const auto& output : input.outputs) {
    const TensorId tensor = output.first;
    const auto blindness = blindness_of(tensor, input.c().dtype, passed.expected.at(tensor));
    if (!blindness) continue;
    // The user has then chosen bounds that may be this wide.
    const bool is_allowed = passed.rounding.scores_in_16_bits || passed.rounding.scores_in_int8;
    if (!blindness->from_large_scores || !is_allowed) refuse("{}", blindness->reason);
  }
}

void require_meaningful_failure(const CheckResult& failed) {
  require_room_in_fp16(failed);
  const CheckInput& input = failed.input;
  const Case& c = input.c();
  if (!input.mask.pattern && input.mask.real_keys.empty()) return;
  if (!c.backward || !input.has_output(TensorId::out)) return;
  for (const auto& [tensor, result] : failed.tensors) {
    const bool is_finite = std::isfinite(result.check.worst.actual);
    if (!result.check.passed && (!is_per_key(tensor) || !is_finite)) return;
  }
  const RowReader read_dout = std::bind_front(&InputTensor::read, &input.inputs.at(TensorId::dout));
  for_each_row(shape_of(c, TensorId::out), [&](const RowId& row) {
    if (failed.survey.kinds.of_query(row) == RowKind::real) return;
    if (!is_nonzero_at(read_dout, row, c.value_dim)) return;
    if (!is_nonzero_at(input.outputs.at(TensorId::out).read, row, c.value_dim)) return;
    refuse(
        "dk and dv cannot be judged: token {} of batch row {} sees no key but has an output and a "
        "dout, and stacks differ in what such a query adds to them; set dout to zero there, as a "
        "loss mask does",
        row.token, row.batch);
  });
}

std::string ranks_without_dout(const CheckResult& result) {
  const std::optional<Sharding>& sharding = result.input.sharding;
  if (!sharding) return "";
  return without_dout(result, "rank",
                      [&](const RowId& row) { return sharding->queries.owner(row.token); });
}

std::string batch_rows_without_dout(const CheckResult& result) {
  return without_dout(result, "batch row", &RowId::batch);
}

}  // namespace ringbench
