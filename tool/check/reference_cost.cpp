#include "tool/check/reference_cost.hpp"

#include "tool/verify/run_reference.hpp"

namespace ringbench {
namespace {

double keys_in_reach(const reference::Mask& mask, const RowId& query) {
  const reference::Reach reach = mask.reach(query.batch, query.token);
  return static_cast<double>(std::max<int64_t>(reach.last - reach.first, 0));
}

// Looks at the keys of a few queries.
double visible_share_of(const Case& c, const reference::Mask& mask) {
  constexpr int64_t kQueries = 16;
  if (!mask.add_bias) return 1;
  double in_reach = 1;
  double seen = 1;
  for (const int64_t token : spread_tokens(c.query_len, kQueries, 0)) {
    const RowId query{token % c.batch, token, 0};
    std::vector<double> bias(static_cast<size_t>(keys_in_reach(mask, query)));
    if (bias.empty()) continue;
    mask.add_bias(to_reference(query), mask.reach(query.batch, token).first, bias);
    in_reach += static_cast<double>(bias.size());
    seen += static_cast<double>(std::ssize(bias) - std::ranges::count(bias, reference::kHidden));
  }
  return seen / in_reach;
}

}  // namespace

ReferenceCost::ReferenceCost(const CheckInput& input, const Survey& survey)
    : c_(input.c()), survey_(survey), visible_share_(visible_share_of(c_, survey.mask)) {
  for (const RowId& query : *survey.nonzero_dout_rows)
    queries_of_a_key_ += keys_in_reach(survey.mask, query);
  queries_of_a_key_ /= static_cast<double>(c_.batch * c_.seq_len * c_.kv_heads);
}

double ReferenceCost::seconds(ReferencePass pass, const RowId& row) const {
  const auto dims = static_cast<double>(c_.head_dim + c_.value_dim);
  double pairs = queries_of_a_key_;
  if (pass != ReferencePass::keys) pairs = keys_in_reach(survey_.mask, row);
  double nanoseconds_a_pair = visible_share_ * (25 + 0.2 * dims);
  if (survey_.mask.add_bias) nanoseconds_a_pair += 5;
  const double nanoseconds = pairs * nanoseconds_a_pair + 20 * dims;
  const bool twice = pass == ReferencePass::outputs_and_dq &&
                     std::ranges::binary_search(*survey_.nonzero_dout_rows, row);
  return (twice ? 2e-9 : 1e-9) * nanoseconds;
}

double ReferenceCost::seconds(ReferencePass pass, std::span<const RowId> rows) const {
  double total = 0;
  for (const RowId& row : rows) total += seconds(pass, row);
  return total;
}

}  // namespace ringbench
