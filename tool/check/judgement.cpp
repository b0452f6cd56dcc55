#include "tool/check/judgement.hpp"

#include "tool/base/clock.hpp"
#include "tool/base/lists.hpp"
#include "tool/base/text.hpp"
#include "tool/check/conventions.hpp"
#include "tool/check/diagnosis/diagnosis.hpp"
#include "tool/check/hidden_dtype.hpp"
#include "tool/check/number_words.hpp"
#include "tool/check/unjudged.hpp"
#include "tool/problem/names.hpp"

namespace ringbench {
namespace {

// Compares the outputs under the conventions that they show.
std::unique_ptr<CheckResult> compared(const CheckInput& input, std::vector<std::string>& notes,
                                      ParallelFor& parallel, const ShowProgress& show_progress) {
  auto result = std::make_unique<CheckResult>(input, parallel);
  const auto adopt = [&](Convention& convention) {
    add_once(notes, convention.note);
    result.reset();  // Two results would take twice the memory.
    result = std::make_unique<CheckResult>(std::move(convention.input), parallel);
  };
  if (auto convention = attending_padding(*result, parallel)) adopt(*convention);
  require_something_to_judge(*result);
  compare_outputs(*result, parallel, show_progress);
  if (result->passed()) return result;
  if (auto convention = scaling_before_rounding(*result, parallel)) {
    adopt(*convention);
    compare_outputs(*result, parallel, show_progress);
    if (result->passed()) return result;
  }
  // Kernels that agree about the output of such queries still differ in their gradients, so this
  // convention can prove a pass but not a failure.
  if (auto convention = attending_without_keys(*result, parallel)) {
    auto other = std::make_unique<CheckResult>(std::move(convention->input), parallel);
    compare_outputs(*other, parallel, show_progress);
    if (!other->passed()) return result;
    add_once(notes, convention->note);
    return other;
  }
  return result;
}

// A mistake can hide the way in which the kernel dequantises, whose rounding then hides the
// mistake.
Diagnosis diagnosis_of(const CheckResult& failed, double seconds, ParallelFor& parallel) {
  const Stopwatch clock;
  Diagnosis diagnosis = diagnose(failed, seconds, parallel);
  for (Convention& convention : dequantising_conventions(failed.input)) {
    if (diagnosis.matches_all || clock.seconds() > seconds) break;
    convention.input.job.checking.all_rows = false;  // That could take far longer than `seconds`.
    CheckResult other(std::move(convention.input), parallel);
    compare_outputs(other, parallel, {});
    if (other.passed()) continue;
    Diagnosis own = diagnose(other, seconds - clock.seconds(), parallel);
    if (own.matches_all) return own;
  }
  return diagnosis;
}

// A tensor can be within its bounds and still be less exact than its dtype allows.
void add_precision_notes(std::vector<std::string>& notes, const CheckResult& result) {
  constexpr double kUsualOutputRoundings = 3;
  const DType dtype = result.input.c().dtype;
  if (!is_narrower_than_fp32(dtype)) return;
  for (const auto& [tensor, own] : result.tensors) {
    const double roundings = own.check.rms_roundings.value_or(0);
    if (!own.check.passed || dtype_of(result.input.c(), tensor) != dtype || roundings <= 1)
      continue;
    if (const auto coarser = coarser_dtype(result.input, tensor)) {
      add_once(notes, text("{} holds only {} numbers in this {} case, and its error is {:.1f} "
                           "times that of rounding the exact result once.",
                           name_of(tensor), name_of(*coarser), name_of(dtype), roundings));
    } else if (tensor == TensorId::out && roundings > kUsualOutputRoundings) {
      add_once(notes, text("The error of out is {:.1f} times that of rounding the exact result "
                           "once, where 1 to 2 is usual. Its running sum or its scores may be "
                           "kept in 16 bits.",
                           roundings));
    }
  }
}

// Positions that restart on each rank, for example, make each shard a document of its own.
bool no_query_leaves_its_rank(const CheckResult& result) {
  const CheckInput& input = result.input;
  if (!input.sharding || input.sharding->ranks() == 1) return false;
  for (int64_t batch = 0; batch < input.c().batch; ++batch) {
    for (int64_t query = 0; query < input.c().query_len; ++query) {
      const reference::Reach reach = result.survey.mask.reach(batch, query);
      if (reach.empty()) continue;
      for (const int64_t key : {reach.first, (reach.first + reach.last) / 2, reach.last - 1}) {
        if (input.sharding->step(query, key) != 0) return false;
      }
    }
  }
  return true;
}

void add_coverage_notes(std::vector<std::string>& notes, const CheckResult& result) {
  std::vector<TensorId> sampled;
  for (const auto& [tensor, own] : result.tensors) {
    if (own.check.rows_checked < own.check.rows) sampled.push_back(tensor);
  }
  if (!sampled.empty()) {
    add_once(notes, text("The rows of {} that were not compared with the reference were checked "
                         "only for impossible values and sums. --rows all compares them all.",
                         join(names_of(sampled), ", ", " and ")));
  }
  for (const std::string& place : {ranks_without_dout(result), batch_rows_without_dout(result)}) {
    if (!place.empty())
      add_once(notes, text("dout is zero on {}, so the backward pass there is not tested.", place));
  }
  if (no_query_leaves_its_rank(result)) {
    add_once(
        notes,
        std::string(
            "Under this mask no query needs another rank's keys, so their exchange is not tested. "
            "If positions gave the documents, they must be global."));
  }
  int64_t without_key = 0;
  for (const auto& scan : result.survey.scans)
    without_key = std::max(without_key, scan.second.rows_without_key);
  if (without_key > 0 && !result.input.partial_rank) {
    add_once(notes, text("The mask leaves {} of the queries without a key. Any finite value passes "
                         "there, and they are not counted.",
                         counted(without_key, "row")));
  }
}

}  // namespace

void merge_check(std::vector<Check>& checks, Check check) {
  const auto same = std::ranges::find(checks, check.tensor, &Check::tensor);
  if (same == checks.end()) return checks.push_back(std::move(check));
  const auto badness = [](const Check& c) { return std::pair(!c.passed, c.share_of_bound); };
  if (badness(check) > badness(*same)) std::swap(check, *same);
  same->rows += check.rows;
  same->rows_checked += check.rows_checked;
  same->allclose = same->allclose && check.allclose;
  same->max_abs_error = std::max(same->max_abs_error, check.max_abs_error);
  same->max_row_error = std::max(same->max_row_error, check.max_row_error);
  same->rms_roundings = std::max(same->rms_roundings, check.rms_roundings);
}

std::vector<std::string> tolerance_notes(const Checking& checking) {
  std::vector<std::string> changes;
  changes.reserve(checking.allowed.size());
  for (const Allowance allowance : checking.allowed)
    changes.push_back(text("--allow {}", name_of(allowance)));
  if (checking.atol) changes.push_back(text("--atol {:g}", *checking.atol));
  if (checking.rtol) changes.push_back(text("--rtol {:g}", *checking.rtol));
  if (checking.verdict == Verdict::allclose) changes.emplace_back("--verdict allclose");
  if (changes.empty()) return {};
  return {text("{} {} the verdict's tolerance.", join(changes, ", ", " and "),
               changes.size() == 1 ? "changes" : "change")};
}

Judgement judge(const std::vector<CheckInput>& parts, double diagnosis_seconds,
                ParallelFor& parallel, const ShowProgress& show_progress) {
  Judgement judgement;
  std::set<int64_t> failed_ranks;
  bool has_judged = false;
  for (const CheckInput& input : parts) {
    const auto result = compared(input, judgement.notes, parallel, show_progress);
    has_judged = has_judged || has_query_with_keys(*result);
    add_precision_notes(judgement.notes, *result);
    add_coverage_notes(judgement.notes, *result);
    if (result->passed()) {
      require_meaningful_pass(*result);
    } else {
      require_meaningful_failure(*result);
      if (judgement.passed() && diagnosis_seconds > 0) {
        Diagnosis diagnosis = diagnosis_of(*result, diagnosis_seconds, parallel);
        judgement.diagnosis = std::move(diagnosis.sentences);
        judgement.is_unexplained = diagnosis.has_unknown_mistake;
      }
      if (input.partial_rank) failed_ranks.insert(*input.partial_rank);
    }
    for (const auto& entry : result->tensors) merge_check(judgement.checks, entry.second.check);
  }
  if (!has_judged) refuse_empty_mask();
  if (parts.front().splits_heads()) {
    for (Check& check : judgement.checks)
      check.worst.rank = parts.front().sharding->owner_of_head(check.worst.row.head);
  }
  if (!failed_ranks.empty() && diagnosis_seconds > 0) {
    judgement.diagnosis.insert(
        judgement.diagnosis.begin(),
        text("The partial results are wrong on {}. What follows is of rank {}.",
             numbers_text("rank", failed_ranks), *failed_ranks.begin()));
  }
  return judgement;
}

}  // namespace ringbench
