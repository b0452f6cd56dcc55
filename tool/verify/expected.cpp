#include "tool/verify/expected.hpp"

#include <utility>

#include "reference/vectors.hpp"
#include "tool/verify/bounds.hpp"
#include "tool/verify/expected_layer.hpp"

namespace ringbench {
namespace {

// This many of the reference's rows take a few tens of megabytes.
constexpr size_t kMostRowsHeld = 4096;

void add_to(reference::Sum& sum, const reference::Sum& more) {
  reference::add(sum.value, 1, more.value);
  // std::hypot would tie the binary to glibc 2.35.
  sum.terms = reference::norm(std::array{sum.terms, more.terms});
  sum.exposure = reference::norm(std::array{sum.exposure, more.exposure});
}

// A user's dout may be dense, and then every query contributes to dK and dV, at a quadratic cost.
// The queries outside the sample are computed in batches, and only their contributions are kept.
void add_unsampled_queries(ReferenceRows& exact, const Case& c,
                           const reference::Attention& attention, const Sample& sample,
                           const InputTensor& dout, ParallelFor& parallel) {
  std::vector<RowId> rows;
  const auto add_rows = [&] {
    const ReferenceRows part =
        run_reference(c, attention, std::exchange(rows, {}), sample.keys, parallel);
    exact.key_noise = std::max(exact.key_noise, part.key_noise);
    for (size_t i = 0; i < exact.keys.size(); ++i) {
      add_to(exact.keys[i].dk, part.keys[i].dk);
      add_to(exact.keys[i].dv, part.keys[i].dv);
    }
  };
  std::vector<float> values(c.value_dim);
  // Tokens are the inner loop, so that queries which are computed together share their keys.
  for (RowId row; row.batch < c.batch; ++row.batch) {
    for (row.head = 0; row.head < c.heads; ++row.head) {
      for (row.token = 0; row.token < c.real_queries(row.batch); ++row.token) {
        dout.read(row, values);
        const bool zero = std::ranges::all_of(values, [](float value) { return value == 0; });
        if (!zero && !std::ranges::binary_search(sample.queries, row)) rows.push_back(row);
        if (rows.size() == kMostRowsHeld) add_rows();
      }
    }
  }
  add_rows();
}

bool have_same_answers(const Job& a, const Job& b) {
  return a.c == b.c && a.checking.inputs == b.checking.inputs &&
         a.checking.input_std == b.checking.input_std &&
         a.checking.reference_seconds == b.checking.reference_seconds;
}

}  // namespace

ExpectedRow expected_row(DType dtype, const reference::Sum& sum, double noise) {
  return {.value = sum.value,
          .size = row_size(sum),
          .bound = row_bound(dtype, sum, noise),
          .noise = noise};
}

Expected expected_of(const Case& c, const Sample& sample, const Inputs& inputs,
                     ParallelFor& parallel, const reference::TimesCounted& times_counted) {
  if (c.layer) return expected_of_layer(c, sample, inputs, parallel);
  reference::Attention attention = reference_attention(c, inputs, parallel);
  attention.times_counted = times_counted;
  ReferenceRows exact = run_reference(c, attention, sample.queries, sample.keys, parallel);
  if (c.backward && !sample.keys.empty() && !sample.complete) {
    const InputTensor& dout = inputs.at(TensorId::dout);
    if (!dout.is_sparse()) add_unsampled_queries(exact, c, attention, sample, dout, parallel);
  }

  Expected expected;
  for (size_t i = 0; i < sample.queries.size(); ++i) {
    const reference::Query& query = exact.queries[i];
    const double noise = exact.query_noise[i];
    expected[TensorId::out].push_back(expected_row(c.dtype, query.out, noise));
    expected[TensorId::lse].push_back(
        {.value = {query.lse}, .size = 1, .bound = noise, .noise = noise});
    if (c.backward) expected[TensorId::dq].push_back(expected_row(c.dtype, query.dq, noise));
  }
  for (const reference::Key& key : exact.keys) {
    expected[TensorId::dk].push_back(expected_row(c.dtype, key.dk, exact.key_noise));
    expected[TensorId::dv].push_back(expected_row(c.dtype, key.dv, exact.key_noise));
  }
  return expected;
}

const Expected& ExpectedCache::get(const Job& job, Pattern pattern, const Sample& sample,
                                   const Inputs& inputs, ParallelFor& parallel) {
  const bool too_large_to_keep = sample.queries.size() + sample.keys.size() > kMostRowsHeld;
  if (too_large_to_keep || !have_same_answers(job, job_)) by_pattern_.clear();
  job_ = job;
  if (!by_pattern_.contains(pattern))
    by_pattern_.emplace(pattern, expected_of(job.c, sample, inputs, parallel));
  return by_pattern_.at(pattern);
}

}  // namespace ringbench
