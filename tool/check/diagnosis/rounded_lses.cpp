// These hypotheses say that a ring kept its LSE in 16 bits between hops. Which way each rounding
// fell depends on the order of the merges, so the errors are fitted and not predicted: each block
// of an output may be off in its weight by what those roundings allow, and in nothing else.
#include <cmath>
#include <numeric>

#include "kernels/random.hpp"
#include "reference/vectors.hpp"
#include "tool/base/text.hpp"
#include "tool/check/diagnosis/block_weights.hpp"
#include "tool/check/diagnosis/looseness.hpp"
#include "tool/check/hidden_dtype.hpp"
#include "tool/problem/names.hpp"

namespace ringbench {
namespace {

using reference::Vector;

// Moves a row towards the file's along each direction, by at most `limit` times that direction.
void fit_along(ExpectedRow& row, std::span<const float> actual,
               const std::vector<Vector>& directions, double limit) {
  constexpr int kRounds = 12;
  Vector residual(actual.begin(), actual.end());
  reference::add(residual, -1, row.value);
  Vector amounts(directions.size());
  for (int round = 0; round < kRounds; ++round) {
    for (size_t i = 0; i < directions.size(); ++i) {
      const double squares = reference::dot(directions[i], directions[i]);
      if (squares == 0) continue;
      const double amount =
          std::clamp(amounts[i] + reference::dot(residual, directions[i]) / squares, -limit, limit);
      reference::add(residual, amounts[i] - amount, directions[i]);
      reference::add(row.value, amount - amounts[i], directions[i]);
      amounts[i] = amount;
    }
  }
  row.parts.clear();
}

class RoundedLse {
 public:
  // An output is fitted with the blocks of `splits`, which has one split or none.
  RoundedLse(const FailedTensor& failed, DType dtype, Splits splits)
      : failed_(failed), dtype_(dtype), splits_(std::move(splits)) {}

  Expected operator()(const Sample& sample, const Splits&) const {
    constexpr size_t kRowsAtATime = 256;  // Only so many are sure to get their parts.
    Expected fitted;
    for (std::span<const RowId> left = sample.queries; !left.empty();) {
      const std::span<const RowId> ids = left.first(std::min(left.size(), kRowsAtATime));
      left = left.subspan(ids.size());
      Expected exact = failed_.result.oracle.of_queries(ids, splits_);
      for (const auto& [tensor, output] : failed_.input().outputs) {
        for (size_t i = 0; i < ids.size() && is_per_query(tensor); ++i)
          fitted[tensor].push_back(fitted_row(tensor, ids[i], exact, i));
      }
    }
    return fitted;
  }

 private:
  // A weight is the exponential of a difference of LSEs, each of which has been rounded at every
  // hop.
  double limit(double lse) const {
    constexpr int kUnknownHops = 16;
    const int hops = splits_.empty() ? kUnknownHops : splits_.front().shards;
    const double margin = dtype_ == DType::bf16 ? 2 : 1;  // fp16 must not fit what bf16 gives.
    return unit_roundoff(dtype_) * (std::abs(lse) + 1) * margin * std::sqrt(hops);
  }

  ExpectedRow fitted_row(TensorId tensor, const RowId& id, const Expected& exact, size_t i) const {
    ExpectedRow row = exact.at(tensor)[i];
    std::vector<float> actual(row.value.size());
    failed_.reader(tensor)(id, actual);
    // The backward pass multiplies all of a query's weights by one factor.
    std::vector<Vector> directions = {row.value};
    if (tensor == TensorId::lse) directions = {{1}};
    if (tensor == TensorId::out && !row.parts.empty()) {
      for (const RowPart& part : row.parts.front()) {
        if (part.count > 0) directions.emplace_back(part.value.begin(), part.value.end());
      }
    }
    fit_along(row, actual, directions, limit(exact.at(TensorId::lse)[i].value[0]));
    return row;
  }

  const FailedTensor& failed_;
  DType dtype_;
  Splits splits_;
};

// The RMS of the file's LSE errors, over the largest that one rounding to `dtype` can give.
double lse_roundings(const FailedTensor& failed, DType dtype) {
  const std::vector<ComparedRow> rows = failed.result.compared_rows(TensorId::lse);
  double errors = 0;
  double roundings = 0;
  for (const ComparedRow& row : rows) {
    errors += reference::square(row.actual[0] - row.expected->value[0]);
    roundings += reference::square(unit_roundoff(dtype) * row.expected->value[0]);
  }
  return std::sqrt(errors / roundings);
}

// The share of the sampled rows whose error is well above that of a row's own roundings.
double share_of_noisy_rows(const FailedTensor& failed) {
  const std::vector<ComparedRow> rows = failed.result.compared_rows(failed.tensor);
  const auto noisy = std::ranges::count_if(
      rows, [](const ComparedRow& row) { return misfit_of(row.actual, *row.expected) > 2; });
  const auto sized =
      std::ranges::count_if(rows, [](const ComparedRow& row) { return row.expected->size > 0; });
  return static_cast<double>(noisy) / static_cast<double>(sized);
}

// Roundings are spread over most rows and go both ways, unlike a bug that merely is as small.
bool looks_rounded(const FailedTensor& failed, DType dtype) {
  if (share_of_noisy_rows(failed) < 0.25) return false;
  const CheckResult& result = failed.result;
  if (!failed.input().has_output(TensorId::lse)) return true;
  if (!result.has_failed(TensorId::lse)) return failed.tensor != TensorId::lse;
  if (coarser_dtype(failed.input(), TensorId::lse) == dtype) return true;
  // Any small error fits an LSE, so one that has all its digits needs the output as a witness.
  const double roundings = lse_roundings(failed, dtype);
  return failed.tensor == TensorId::out && roundings > 0.05;
}

double misfit_after_fitting(const FailedTensor& failed, const RoundedLse& fit) {
  constexpr size_t kRows = 48;
  std::vector<size_t> indices = evenly_from(failed.wrong_rows, kRows);
  std::ranges::sort(indices);
  Sample sample;
  for (const size_t i : indices) sample.queries.push_back(failed.sampled_rows()[i]);
  const Expected fitted = fit(sample, {});
  double total = 0;
  for (size_t n = 0; n < indices.size(); ++n)
    total += misfit_of(failed.actual(indices[n]), fitted.at(failed.tensor)[n]);
  return total;
}

// If a few keys carry a row, any blocks that set them apart fit any error in their weights. So the
// sharding's blocks must fit far better than random ones do, and than stripes that no rank had.
bool blocks_explain_more_than_chance(const FailedTensor& failed, DType dtype, const Split& split) {
  Split random = split;
  for (size_t key = 0; key < random.of_key.size(); ++key)
    random.of_key[key] = derive(0, key) % split.shards;
  const auto misfit = [&](const Split& blocks) {
    return misfit_after_fitting(failed, RoundedLse(failed, dtype, {blocks}));
  };
  const double by_chance =
      std::min(misfit(random), misfit(split_into_stripes(failed.c(), split.shards + 1)));
  return misfit(split) < 0.5 * by_chance;
}

// A rounding falls either way from one row to the next, but a wrong weight is the same in all.
bool weights_err_both_ways(const FailedTensor& failed, const Split& split) {
  constexpr size_t kRows = 128;
  std::vector<size_t> indices = evenly_from(failed.wrong_rows, kRows);
  std::ranges::sort(indices);
  const Expected exact = rows_with_their_parts(failed, indices, {split});
  std::map<std::pair<int, int>, Vector>
      by_block;  // It holds each row's error along the block's part.
  for (size_t n = 0; n < indices.size(); ++n) {
    const ExpectedRow& row = exact.at(TensorId::out)[n];
    Vector error(failed.actual(indices[n]).begin(), failed.actual(indices[n]).end());
    reference::add(error, -1, row.value);
    for (int other = 0; other < split.shards && !row.parts.empty(); ++other) {
      const Vector part(row.parts[0][other].value.begin(), row.parts[0][other].value.end());
      if (reference::norm(part) == 0) continue;
      const int own = split.of_query[failed.sampled_rows()[indices[n]].token];
      by_block[{own, other}].push_back(reference::dot(error, part) / reference::norm(part) /
                                       row.size);
    }
  }
  // These sum the products of two rows' errors, and what those would be if all rows agreed.
  double agreement = 0;
  double most = 0;
  for (const auto& [block, errors] : by_block) {
    const double squares = reference::dot(errors, errors);
    agreement += reference::square(std::accumulate(errors.begin(), errors.end(), 0.0)) - squares;
    most += static_cast<double>(errors.size() - 1) * squares;
  }
  return agreement <= 0.5 * most;
}

}  // namespace

HypothesisGroups rounded_lses(const FailedTensor& failed) {
  if (!is_per_query(failed.tensor) || errors_rival_results(failed)) return {};
  HypothesisGroups groups;
  for (const DType dtype : {DType::fp16, DType::bf16}) {  // The finer one explains less.
    if (!looks_rounded(failed, dtype)) continue;
    const std::string words = text("an LSE that is kept in {}", name_of(dtype));
    groups.push_back({Hypothesis{.description = words + ", between hops or for the backward pass",
                                 .recompute = RoundedLse(failed, dtype, {})}});
    for (const Sharding& sharding : failed.shardings) {
      if (failed.tensor != TensorId::out || sharding.ranks() > kMostShards) break;
      const Split split = split_of(failed.c(), sharding);
      const bool lse_shows_it = failed.input().has_output(TensorId::lse) &&
                                coarser_dtype(failed.input(), TensorId::lse) == dtype;
      if (!lse_shows_it && !(weights_err_both_ways(failed, split) &&
                             blocks_explain_more_than_chance(failed, dtype, split)))
        continue;
      groups.push_back({Hypothesis{
          .description = text("blocks whose weights are slightly off, as from {} between hops ({})",
                              words, sharding.label()),
          .recompute = RoundedLse(failed, dtype, {split})}});
    }
  }
  return groups;
}

}  // namespace ringbench
