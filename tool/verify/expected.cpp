#include "tool/verify/expected.hpp"

#include "tool/verify/expected_layer.hpp"
#include "tool/verify/nonzero_rows.hpp"

namespace ringbench {
namespace {

// This many of the reference's rows take a few tens of megabytes.
constexpr size_t kMostRowsHeld = 4096;

bool have_same_answers(const Job& a, const Job& b) {
  return a.c == b.c && a.checking.inputs == b.checking.inputs &&
         a.checking.ignore == b.checking.ignore && a.checking.input_std == b.checking.input_std &&
         a.checking.reference_seconds == b.checking.reference_seconds &&
         a.checking.all_rows == b.checking.all_rows;
}

std::vector<RowId> nonzero_dout_rows_of(const Case& c, const Inputs& inputs,
                                        ParallelFor& parallel) {
  if (!c.backward) return {};
  return nonzero_query_rows(inputs.at(TensorId::dout), mask_rules_of(c), parallel);
}

}  // namespace

Expected expected_of(const Case& c, const Sample& sample, const Inputs& inputs,
                     ParallelFor& parallel, const Splits& splits) {
  if (c.layer) return expected_of_layer(c, sample, inputs, parallel);
  const auto nonzero =
      std::make_shared<const std::vector<RowId>>(nonzero_dout_rows_of(c, inputs, parallel));
  const reference::Mask mask = reference::mask_of(mask_rules_of(c));
  return Oracle(c, own_rounding(c), inputs, mask, nonzero, parallel).of(sample, splits);
}

const Expectation& ExpectedCache::get(const Job& job, Pattern pattern, const Sample& sample,
                                      const Inputs& inputs, const Splits& splits,
                                      ParallelFor& parallel) {
  const bool too_large_to_keep = sample.queries.size() + sample.keys.size() > kMostRowsHeld;
  if (too_large_to_keep || !have_same_answers(job, job_)) by_pattern_.clear();
  job_ = job;
  if (by_pattern_.contains(pattern)) return by_pattern_.at(pattern);
  const Case& c = job.c;
  Expectation expectation{.rows = expected_of(c, sample, inputs, parallel, splits)};
  if (needs_invariants(c, sample)) {
    expectation.totals = input_totals(c, inputs, mask_rules_of(c),
                                      nonzero_dout_rows_of(c, inputs, parallel), parallel);
  }
  return by_pattern_.emplace(pattern, std::move(expectation)).first->second;
}

}  // namespace ringbench
