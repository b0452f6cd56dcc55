#include "tool/check/check_result.hpp"

#include <set>

#include "tool/check/dequantising.hpp"
#include "tool/check/row_choice.hpp"
#include "tool/verify/row_comparer.hpp"
#include "tool/verify/verdict.hpp"

namespace ringbench {
namespace {

// Compares one output's rows with the reference's, a batch at a time.
class OutputComparer {
 public:
  OutputComparer(CheckResult& result, TensorId tensor, Pattern pattern)
      : input_(result.input),
        copies_(result.survey.copies.at(tensor)),
        result_(result.tensors[tensor]),
        comparer_(input_.job, pattern, tensor) {}

  void add(std::span<const RowId> ids, const std::vector<ExpectedRow>& rows) {
    comparer_.expect(rows);
    std::vector<float> values;
    for (size_t i = 0; i < ids.size(); ++i) {
      values.resize(rows[i].value.size());
      double share = 0;
      copies_.for_each(ids[i], values, [&](int rank) {
        rank = input_.partial_rank.value_or(rank);
        share = std::max(share, comparer_.add(rank, ids[i], rows[i], values));
      });
      result_.compared.push_back(ids[i]);
      if (share <= 1) continue;
      result_.wrong.push_back(ids[i]);
      by_share_.emplace(share, ids[i]);
      if (by_share_.size() > kMostKept) by_share_.erase(by_share_.begin());
    }
  }

  // These are the worst of the wrong rows, and the first.
  void add_wrong_rows_to(std::set<RowId>& rows) const {
    for (const auto& entry : by_share_) rows.insert(entry.second);
    if (!result_.wrong.empty()) rows.insert(std::ranges::min(result_.wrong));
  }

  Check finish() { return comparer_.finish(); }

 private:
  static constexpr size_t kMostKept = 128;

  const CheckInput& input_;
  const OutputCopies& copies_;
  TensorResult& result_;
  RowComparer comparer_;
  std::multimap<double, RowId> by_share_;
};

// Under q = 0, the share of misrounded outputs is reported.
Pattern pattern_of(const CheckResult& result) {
  std::vector<float> q(result.input.c().head_dim);
  const auto is_zero = [&](const RowId& row) {
    result.input.inputs.at(TensorId::q).read(row, q);
    return norm_of(q) == 0;
  };
  const bool uniform =
      !result.input.mask.pattern && std::ranges::all_of(result.sample.queries, is_zero);
  return uniform ? Pattern::uniform : Pattern::file;
}

class OutputsComparison {
 public:
  OutputsComparison(CheckResult& result, ParallelFor& parallel, const ShowProgress& show_progress)
      : result_(result),
        input_(result.input),
        survey_(result.survey),
        parallel_(parallel),
        show_progress_(show_progress),
        cost_(input_, survey_) {}

  void run() {
    RowChoice choice = choose_rows(input_, survey_, cost_);
    Sample& sample = result_.sample = std::move(choice.sample);
    result_.key_seconds = cost_.seconds(ReferencePass::outputs, *survey_.nonzero_dout_rows);
    const Pattern pattern = pattern_of(result_);
    for (const auto& output : input_.outputs)
      comparers_.try_emplace(output.first, result_, output.first, pattern);
    for (const Stage& stage : choice.stages)
      total_seconds_ += cost_.seconds(stage.pass, stage.rows);

    // The queries come first, because the keys' gradients need them.
    result_.expected = result_.oracle.of_queries(sample.queries, survey_.splits);
    add(sample.queries, result_.expected);
    run_stage(choice.stages.front());
    Expected rest = result_.oracle.of({.keys = sample.keys, .heads = sample.heads}, survey_.splits);
    for (auto& [tensor, rows] : rest) {
      if (is_per_query(tensor)) continue;
      if (comparers_.contains(tensor)) comparers_.at(tensor).add(sample.rows_of(tensor), rows);
      result_.expected[tensor] = std::move(rows);
    }
    run_stage(choice.stages.back());

    add_wrong_rows_to_sample(Side::queries);
    add_wrong_rows_to_sample(Side::keys);
    finish();
  }

 private:
  void add(std::span<const RowId> ids, const Expected& expected) {
    std::vector<TensorId> tensors;
    for (const auto& entry : expected) {
      if (comparers_.contains(entry.first)) tensors.push_back(entry.first);
    }
    parallel_.run(std::ssize(tensors),
                  [&](int64_t i) { comparers_.at(tensors[i]).add(ids, expected.at(tensors[i])); });
  }

  Expected expected_in(ReferencePass pass, std::span<const RowId> rows) const {
    switch (pass) {
      case ReferencePass::outputs:
        return result_.oracle.of_outputs(rows);
      case ReferencePass::outputs_and_dq:
        return result_.oracle.of_queries(rows);
      case ReferencePass::keys:
        break;
    }
    return result_.oracle.of_keys(rows);
  }

  // A batch keeps every thread busy, and otherwise takes about a second or a few megabytes.
  void run_stage(const Stage& stage) {
    constexpr size_t kMostRows = 8192;
    const size_t fewest_rows = size_t{384} * parallel_.threads();
    for (std::span<const RowId> left = stage.rows; !left.empty();) {
      size_t count = 0;
      double seconds = 0;
      while (count < left.size() &&
             (count < fewest_rows || (count < kMostRows && seconds < parallel_.threads()))) {
        seconds += cost_.seconds(stage.pass, left[count++]);
      }
      add(left.first(count), expected_in(stage.pass, left.first(count)));
      left = left.subspan(count);
      seconds_done_ += seconds;
      if (show_progress_) show_progress_(std::min(seconds_done_ / total_seconds_, 1.0));
    }
  }

  void add_wrong_rows_to_sample(Side side) {
    std::vector<RowId>& ids = side == Side::keys ? result_.sample.keys : result_.sample.queries;
    const auto is_on_side = [&](TensorId t) { return !is_per_head(t) && side_of(t) == side; };
    std::set<RowId> wrong;
    for (const auto& [tensor, comparer] : comparers_) {
      if (is_on_side(tensor)) comparer.add_wrong_rows_to(wrong);
    }
    std::vector<RowId> added;
    std::ranges::set_difference(wrong, ids, std::back_inserter(added));
    if (added.empty()) return;
    Expected more =
        side == Side::keys ? result_.oracle.of_keys(added) : result_.oracle.of_queries(added);

    std::vector<RowId> merged;
    std::ranges::merge(ids, added, std::back_inserter(merged));
    for (auto& [tensor, new_rows] : more) {
      std::vector<ExpectedRow> old_rows = std::exchange(result_.expected.at(tensor), {});
      auto next_old = old_rows.begin();
      auto next_new = new_rows.begin();
      for (const RowId& id : merged) {
        auto& next = std::ranges::binary_search(added, id) ? next_new : next_old;
        result_.expected.at(tensor).push_back(std::move(*next++));
      }
    }
    ids = std::move(merged);
  }

  std::vector<ActualRow> actual_rows(TensorId tensor) const {
    const std::vector<RowId>& ids = result_.sample.rows_of(tensor);
    std::vector<ActualRow> rows(ids.size());
    std::vector<float> values(shape_of(input_.c(), tensor).dim);
    for (size_t i = 0; i < ids.size(); ++i) {
      double largest = -1;
      survey_.copies.at(tensor).for_each(ids[i], values, [&](int rank) {
        const double error = row_error(values, result_.expected.at(tensor)[i]);
        if (error > largest) rows[i] = {input_.partial_rank.value_or(rank), values};
        largest = std::max(largest, error);
      });
    }
    return rows;
  }

  Check finish_tensor(TensorId tensor) {
    TensorResult& own = result_.tensors.at(tensor);
    const OutputScan& scan = survey_.scans.at(tensor);
    own.actual = actual_rows(tensor);
    Check check = comparers_.at(tensor).finish();
    // The misrounded share decides nothing, since another kernel may round its partial sums.
    if (check.share_of_bound <= 1 && check.allclose) check.failure.clear();
    check.pattern = Pattern::file;
    check.rows = scan.rows;
    check.rows_checked = std::ssize(own.compared);
    // A few rows just past their bounds may be only the tip of an error that many share.
    constexpr double kJustPast = 2;
    if (check.share_of_bound <= kJustPast) {
      const std::vector<ComparedRow> rows = result_.compared_rows(tensor);
      own.shared_error = find_shared_error(input_.c(), tensor, rows, survey_.splits);
      if (own.shared_error) add_shared_error(check, *own.shared_error, rows);
    }
    const auto add_bad = [&](const BadRows& bad, const std::string& what) {
      add_bad_rows(check, what, bad.count, bad.first);
    };
    // A wrong row says more than a dirty one, unless allclose lets it pass.
    if (check.failure.empty() || input_.job.checking.verdict == Verdict::allclose) {
      add_bad(scan.finite_empty_lse, "a finite LSE for a query that sees no key");
      if (!input_.job.checking.allows(Allowance::dirty_padding)) {
        add_bad(scan.nonzero_padding, "a gradient for padding");
        add_bad(scan.not_finite_padding, "NaN or infinity for padding or a query without keys");
      }
    }
    add_bad(scan.not_finite, "NaN or infinity");
    return check;
  }

  void finish() {
    std::vector<Check> checks;
    checks.reserve(comparers_.size());
    for (const auto& entry : comparers_)
      settle(checks.emplace_back(finish_tensor(entry.first)), input_.job);
    if (std::ranges::any_of(checks, [](const Check& c) { return c.rows_checked < c.rows; })) {
      OutputTotals outputs;
      for (const auto& [tensor, scan] : survey_.scans) outputs[tensor] = scan.totals;
      const InputTotals inputs = input_totals(input_.c(), input_.inputs, input_.mask,
                                              *survey_.nonzero_dout_rows, parallel_);
      add_broken_invariants(checks,
                            broken_invariants(input_.c(), result_.rounding, inputs, outputs));
    }
    for (const Check& check : checks) result_.tensors.at(check.tensor).check = check;
  }

  CheckResult& result_;
  const CheckInput& input_;
  const Survey& survey_;
  ParallelFor& parallel_;
  const ShowProgress& show_progress_;
  ReferenceCost cost_;
  std::map<TensorId, OutputComparer> comparers_;
  double total_seconds_ = 0, seconds_done_ = 0;
};

}  // namespace

Rounding rounding_of(const CheckInput& input, const Checking& checking) {
  // The roundings of 16 merges, all one way, exceed those of hundreds that have random signs.
  constexpr int64_t kMerges = 16;
  // PyTorch's CPU kernel takes 16-bit weights from an exp() that is good to about 2^-13.
  constexpr double kFastExpRoundings = 4096;
  constexpr int64_t kAllowedHops = 128;
  const Case& c = input.c();
  const auto saved_as = [&](TensorId tensor) {
    return input.has_output(tensor) ? input.outputs.at(tensor).saved_as : DType::fp32;
  };
  Rounding rounding{.merges = kMerges,
                    .keys_in_a_sum = c.seq_len,
                    .exp_roundings = traits_of(c.dtype).exp_roundings,
                    .blocks_in_dtype = true,
                    .scores_in_16_bits = checking.allows(Allowance::scores_in_16_bits),
                    .scores_in_int8 = checking.allows(Allowance::scores_in_8_bits),
                    .scores_in_e4m3 = checking.allows(Allowance::scores_in_8_bits),
                    .lse_saved_as = saved_as(TensorId::lse),
                    .dsinks_saved_as = saved_as(TensorId::dsinks)};
  if (is_narrower_than_fp32(c.dtype)) rounding.exp_roundings = kFastExpRoundings;
  if (checking.allows(Allowance::sums_in_16_bits)) rounding.hops_in_dtype = kAllowedHops;
  return rounding;
}

CheckResult::CheckResult(CheckInput given, ParallelFor& parallel)
    : input(std::move(given)),
      survey(input, parallel),
      rounding(rounding_of(input, input.job.checking)),
      oracle(input.c(), rounding, dequantised(input.c(), input.inputs, input.dequantising),
             survey.mask, survey.nonzero_dout_rows, parallel) {}

bool CheckResult::passed() const {
  return std::ranges::all_of(tensors, [](const auto& entry) { return entry.second.check.passed; });
}

std::vector<ComparedRow> CheckResult::compared_rows(TensorId tensor) const {
  const std::vector<RowId>& ids = sample.rows_of(tensor);
  const std::vector<ActualRow>& actual = tensors.at(tensor).actual;
  std::vector<ComparedRow> rows(ids.size());
  for (size_t i = 0; i < ids.size(); ++i) {
    rows[i] = {.id = ids[i],
               .rank = actual[i].rank,
               .expected = &expected.at(tensor)[i],
               .actual = actual[i].values};
  }
  return rows;
}

void compare_outputs(CheckResult& result, ParallelFor& parallel,
                     const ShowProgress& show_progress) {
  OutputsComparison(result, parallel, show_progress).run();
}

}  // namespace ringbench
