#include "tool/check/diagnosis/looseness.hpp"

#include "tool/base/text.hpp"
#include "tool/problem/names.hpp"

namespace ringbench {
namespace {

struct Looseness {
  std::vector<Allowance> allowances;
  std::string_view cause;
};

// Rounding raises the error of most rows in every part of the sequence. A bug of the same size
// leaves some part as exact as it would otherwise be.
bool errors_are_spread(const FailedTensor& failed) {
  constexpr int kParts = 4;
  constexpr double kRaisedMisfit = 2;
  constexpr double kLeastShare = 0.1;
  std::array<int, kParts> rows{}, raised{};
  const int64_t length = shape_of(failed.c(), failed.tensor).rows;
  for (const ComparedRow& row : failed.result.compared_rows(failed.tensor)) {
    if (row.expected->size == 0) continue;
    const int64_t part = row.id.token * kParts / length;
    ++rows[part];
    if (misfit_of(row.actual, *row.expected) > kRaisedMisfit) ++raised[part];
  }
  int parts_with_rows = 0;
  int raised_parts = 0;
  for (int part = 0; part < kParts; ++part) {
    if (rows[part] > 0) ++parts_with_rows;
    if (raised[part] > kLeastShare * rows[part]) ++raised_parts;
  }
  // The first queries of a causal mask have too few keys to show sums that are rounded.
  return raised_parts >= std::max(parts_with_rows - 1, 1);
}

bool passes_under(const FailedTensor& failed, const Expected& expected) {
  std::vector<ComparedRow> rows = failed.result.compared_rows(failed.tensor);
  for (size_t i = 0; i < rows.size(); ++i) {
    rows[i].expected = &expected.at(failed.tensor)[i];
    if (!(row_error(rows[i].actual, *rows[i].expected) <= rows[i].expected->bound)) return false;
  }
  return !find_shared_error(failed.c(), failed.tensor, rows, failed.result.survey.splits);
}

// Those that could make these tensors fail, the tightest first.
std::vector<Looseness> candidates_for(const CheckResult& result) {
  using enum Allowance;
  const Looseness sums{{sums_in_16_bits}, "sums between ranks are kept in 16 bits"};
  const Looseness scores{{scores_in_16_bits}, "scores are rounded to 16 bits"};
  if (!is_narrower_than_fp32(result.input.c().dtype))
    return {{{scores_in_16_bits}, "products are taken in TF32"}};
  // An LSE that is right shows that the scores are.
  if (result.input.has_output(TensorId::lse) && !result.has_failed(TensorId::lse)) return {sums};
  return {scores, sums, {{scores_in_8_bits}, "q and k are quantised to 8 bits"}};
}

bool accepts(const Looseness& looseness, const std::vector<const FailedTensor*>& failed) {
  const CheckResult& result = failed.front()->result;
  Checking checking = result.input.job.checking;
  std::ranges::copy(looseness.allowances, std::back_inserter(checking.allowed));
  Rounding rounding = rounding_of(result.input, checking);
  rounding.scores_in_e4m3 = false;  // That would excuse many bugs, and has a hypothesis of its own.
  const Oracle oracle = result.oracle.with_rounding(rounding);
  const Expected expected = oracle.of(result.sample, result.survey.splits);
  return std::ranges::all_of(failed,
                             [&](const FailedTensor* one) { return passes_under(*one, expected); });
}

std::string words_for(const Looseness& looseness) {
  std::vector<std::string_view> names(looseness.allowances.size());
  std::ranges::transform(looseness.allowances, names.begin(),
                         [](Allowance one) { return name_of(one); });
  return text("{} (--allow {})", looseness.cause, join(names, ","));
}

}  // namespace

bool errors_rival_results(const FailedTensor& failed) {
  constexpr double kRivalShare = 0.5;
  const std::vector<ComparedRow> rows = failed.result.compared_rows(failed.tensor);
  const int64_t rivals = std::ranges::count_if(rows, [](const ComparedRow& row) {
    return row_error(row.actual, *row.expected) > kRivalShare * row.expected->size;
  });
  return failed.tensor == TensorId::out && 2 * rivals > std::ssize(rows);
}

std::optional<std::string> looseness_text(const std::vector<const FailedTensor*>& failed) {
  const auto is_spread = [](const FailedTensor* one) {
    return !is_per_head(one->tensor) && errors_are_spread(*one);
  };
  if (std::ranges::none_of(failed, is_spread)) return {};
  const auto is_far_off = [](const FailedTensor* one) { return errors_rival_results(*one); };
  if (std::ranges::any_of(failed, is_far_off)) return {};
  std::vector<std::string> accepted;
  for (const Looseness& candidate : candidates_for(failed.front()->result)) {
    if (accepts(candidate, failed)) accepted.push_back(words_for(candidate));
  }
  const Looseness both{{Allowance::sums_in_16_bits, Allowance::scores_in_16_bits},
                       "both scores and sums are kept in 16 bits"};
  if (accepted.empty() && accepts(both, failed)) accepted.push_back(words_for(both));
  if (accepted.empty()) return {};
  return text("errors of rounding's size, as when {}. If that is intended, the flag accepts them",
              join(accepted, ", or when "));
}

}  // namespace ringbench
