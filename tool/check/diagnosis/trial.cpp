#include "tool/check/diagnosis/trial.hpp"

#include <numeric>

namespace ringbench {
namespace {

Sample sample_with(TensorId tensor, const std::vector<RowId>& rows) {
  if (is_per_head(tensor)) return {.heads = rows};
  if (is_per_key(tensor)) return {.keys = rows};
  return {.queries = rows};
}

// Some rows of the files, beside what a hypothesis says of them.
class MatchedRows {
 public:
  // `indices` are of the sample, and `predicted` follows them. This stops at the first row that is
  // beyond its bound.
  MatchedRows(const Hypothesis& hypothesis, const FailedTensor& failed,
              const std::vector<size_t>& indices, const std::vector<ExpectedRow>& predicted) {
    RowFinder find;
    if (hypothesis.reread) find = hypothesis.reread(failed.tensor);
    if (hypothesis.reread && !find) return;
    values_.reserve(indices.size());
    for (size_t n = 0; n < indices.size(); ++n) {
      const RowId& id = failed.sampled_rows()[indices[n]];
      std::vector<float> values = failed.actual(indices[n]);
      if (find && !find(id, values)) continue;
      if (sees_no_key(failed.tensor, predicted[n])) {
        misfits_[indices[n]] = 0;  // Stacks differ in what they give such a query.
        continue;
      }
      const double bound = bound_of(failed, predicted[n], failed.expected_rows()[indices[n]]);
      const bool within_bound = row_error(values, predicted[n]) <= bound;
      if (!within_bound) return;  // The bound may be NaN.
      misfits_[indices[n]] = misfit_of(values, predicted[n]);
      rows_.push_back(
          {.id = id, .expected = &predicted[n], .actual = values_.emplace_back(values)});
    }
    within_bounds_ = true;
  }

  bool within_bounds() const { return within_bounds_; }
  const std::vector<ComparedRow>& rows() const { return rows_; }
  const std::map<size_t, double>& misfits() const { return misfits_; }

  struct Change {
    double before = 0;
    double after = 0;
    int64_t rows = 0;
  };

  // How the hypothesis changes the misfit of those of `indices` that it matched.
  Change change_of(const FailedTensor& failed, const std::vector<size_t>& indices) const {
    Change change;
    for (const size_t i : indices) {
      if (!misfits_.contains(i)) continue;
      change.before += misfit_of(failed.actual(i), failed.expected_rows()[i]);
      change.after += misfits_.at(i);
      change.rows += 1;
    }
    return change;
  }

 private:
  // A hypothesis can make the scores so large that its own bound would hold any output.
  static double bound_of(const FailedTensor& failed, const ExpectedRow& predicted,
                         const ExpectedRow& given) {
    constexpr double kMostOfRow = 0.05;
    if (failed.tensor != TensorId::out || predicted.noise <= 4 * given.noise)
      return predicted.bound;
    return std::min(predicted.bound, std::max(kMostOfRow * predicted.size, given.bound));
  }

  static bool sees_no_key(TensorId tensor, const ExpectedRow& row) {
    if (tensor == TensorId::lse) return row.value[0] == reference::kHidden;
    return tensor == TensorId::out && row.terms == 0;
  }

  bool within_bounds_ = false;
  std::vector<std::vector<float>> values_;
  std::vector<ComparedRow> rows_;
  std::map<size_t, double> misfits_;
};

// Whether the rows are within their bounds, and `wrong` among them come any closer.
bool fits_rows(const Hypothesis& hypothesis, const FailedTensor& failed,
               std::vector<size_t> indices, const std::vector<size_t>& wrong) {
  constexpr double kCloser = 0.95;
  // Without recomputing, a whole trial is as cheap, because it stops at the first row that differs.
  if (!hypothesis.recompute) return true;
  std::ranges::sort(indices);
  indices.erase(std::ranges::unique(indices).begin(), indices.end());
  std::vector<RowId> ids(indices.size());
  std::ranges::transform(indices, ids.begin(), [&](size_t i) { return failed.sampled_rows()[i]; });
  const Expected predicted = hypothesis.recompute(sample_with(failed.tensor, ids), {});
  if (!predicted.contains(failed.tensor)) return false;
  const MatchedRows matched(hypothesis, failed, indices, predicted.at(failed.tensor));
  const MatchedRows::Change change = matched.change_of(failed, wrong);
  return matched.within_bounds() && change.after <= kCloser * change.before;
}

std::vector<size_t> all_indices(const FailedTensor& failed) {
  std::vector<size_t> indices(failed.sampled_rows().size());
  std::iota(indices.begin(), indices.end(), 0);
  return indices;
}

}  // namespace

bool fits_worst_rows(const Hypothesis& hypothesis, const FailedTensor& failed) {
  // An error that is within every row's bound shows only in several.
  const size_t count = failed.result.tensors.at(failed.tensor).shared_error ? 8 : 1;
  const std::vector<size_t> worst = evenly_from(failed.wrong_rows, count);
  return fits_rows(hypothesis, failed, worst, worst);
}

bool fits_a_few_rows(const Hypothesis& hypothesis, const FailedTensor& failed) {
  constexpr size_t kFewRows = 12;
  const std::vector<size_t> wrong = evenly_from(failed.wrong_rows, kFewRows);
  std::vector<size_t> indices = evenly_from(all_indices(failed), kFewRows);
  indices.insert(indices.end(), wrong.begin(), wrong.end());
  return fits_rows(hypothesis, failed, indices, wrong);
}

std::optional<double> Trial::misfit(const FailedTensor& failed) {
  constexpr double kMuchCloser = 0.75;
  constexpr double kMostMeanMisfit = 4;  // This is twice the deviation that rounding has.
  const TensorId tensor = failed.tensor;
  const Splits& splits = failed.result.survey.splits;
  const std::vector<ExpectedRow>* predicted = &failed.expected_rows();
  if (hypothesis_->recompute) {
    if (!predicted_.contains(tensor))
      predicted_.merge(hypothesis_->recompute(sample_with(tensor, failed.sampled_rows()), splits));
    if (!predicted_.contains(tensor)) return {};
    predicted = &predicted_.at(tensor);
  }
  const MatchedRows matched(*hypothesis_, failed, all_indices(failed), *predicted);
  // Shards of unequal size leave a few rows without a counterpart, but never most of them.
  if (!matched.within_bounds() || 2 * matched.rows().size() <= predicted->size()) return {};
  const MatchedRows::Change change = matched.change_of(failed, failed.wrong_rows);
  if (change.rows == 0 || change.after > kMuchCloser * change.before) return {};
  if (change.after > kMostMeanMisfit * static_cast<double>(change.rows)) return {};
  if (find_shared_error(failed.c(), tensor, matched.rows(), splits)) return {};
  double total = 0;
  for (const auto& entry : matched.misfits()) total += entry.second;
  return total;
}

}  // namespace ringbench
