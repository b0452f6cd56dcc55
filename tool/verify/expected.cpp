#include "tool/verify/expected.hpp"

#include "tool/verify/bounds.hpp"
#include "tool/verify/exact.hpp"
#include "tool/verify/expected_layer.hpp"

namespace ringbench {
namespace {

// The sampled queries first. A user's dout may be dense, and then every query has a part in dK and
// dV, which makes them quadratic.
std::vector<RowId> queries_needed(const Case& c, const Sample& sample, const Inputs& inputs) {
  std::vector<RowId> rows = sample.queries;
  if (!c.backward || sample.complete || inputs.at("dout").is_sparse()) return rows;
  std::vector<float> dout(c.value_dim);
  for (RowId row; row.batch < c.batch; ++row.batch) {
    for (row.token = 0; row.token < c.real_queries(row.batch); ++row.token) {
      for (row.head = 0; row.head < c.heads; ++row.head) {
        inputs.at("dout").read(row, dout);
        const bool zero = std::ranges::all_of(dout, [](float value) { return value == 0; });
        if (!zero && !std::ranges::binary_search(sample.queries, row)) rows.push_back(row);
      }
    }
  }
  return rows;
}

}  // namespace

ExpectedRow expected_row(DType dtype, const reference::Sum& sum, double noise) {
  return {sum.value, row_size(sum), row_bound(dtype, sum, noise), noise};
}

Expected expected_of(const Case& c, const Sample& sample, const Inputs& inputs, Crew& crew) {
  if (c.layer) return expected_of_layer(c, sample, inputs, crew);
  reference::Attention attention = definition_of(c, inputs);
  attention.q = reader_of(inputs.at("q"), crew);
  attention.k = reader_of(inputs.at("k"), crew);
  attention.v = reader_of(inputs.at("v"), crew);
  if (c.backward) attention.dout = reader_of(inputs.at("dout"), crew);
  const Exact exact = solve(c, attention, queries_needed(c, sample, inputs), sample.keys, crew);

  Expected expected;
  for (size_t i = 0; i < sample.queries.size(); ++i) {
    const reference::Query& query = exact.queries[i];
    const double noise = exact.query_noise[i];
    expected["out"].push_back(expected_row(c.dtype, query.out, noise));
    expected["lse"].push_back({{query.lse}, 1, noise, noise});
    if (c.backward) expected["dq"].push_back(expected_row(c.dtype, query.dq, noise));
  }
  for (const reference::Key& key : exact.keys) {
    expected["dk"].push_back(expected_row(c.dtype, key.dk, exact.key_noise));
    expected["dv"].push_back(expected_row(c.dtype, key.dv, exact.key_noise));
  }
  return expected;
}

}  // namespace ringbench
