#include "tool/check/diagnosis/hypothesis.hpp"

#include <cmath>

#include "reference/vectors.hpp"
#include "tool/check/dequantising.hpp"

namespace ringbench {

RowFinder rows_moved(RowReader read, RowPlace place) {
  return [read = std::move(read), place = std::move(place)](const RowId& row,
                                                            std::span<float> values) {
    const std::optional<RowId> found = place(row);
    if (found) read(*found, values);
    return found.has_value();
  };
}

RowFinder rows_in_place(RowReader read) { return rows_moved(std::move(read), std::identity()); }

Oracle oracle_with(const FailedTensor& failed, const Case& c, Inputs inputs, reference::Mask mask) {
  const CheckResult& result = failed.result;
  return {c,
          result.rounding,
          dequantised(c, std::move(inputs), result.input.dequantising),
          std::move(mask),
          result.survey.nonzero_dout_rows,
          failed.parallel};
}

Hypothesis other_case(const FailedTensor& failed, std::string description, const Case& c,
                      Inputs inputs) {
  auto recompute = [&failed, c, inputs = std::move(inputs)](Sample sample, const Splits& splits) {
    if (!c.sinks) sample.heads.clear();
    return oracle_with(failed, c, inputs, failed.mask()).of(sample, splits);
  };
  return {.description = std::move(description),
          .recompute = std::move(recompute),
          .changes_forward = true};
}

Hypothesis other_mask(const FailedTensor& failed, std::string description,
                      std::function<reference::Mask()> make_mask) {
  const bool in_both = failed.passes == Passes::both;
  if (!in_both) description += ", in the backward pass only";
  auto recompute = [&failed, in_both, make_mask = std::move(make_mask)](const Sample& sample,
                                                                        const Splits& splits) {
    if (in_both)
      return oracle_with(failed, failed.c(), failed.input().inputs, make_mask()).of(sample, splits);
    return failed.result.oracle.with_backward({.mask = make_mask()}).of(sample, splits);
  };
  return {.description = std::move(description),
          .recompute = std::move(recompute),
          .changes_forward = in_both};
}

reference::Mask mask_of_pairs(const FailedTensor& failed, PairBias bias) {
  const auto reach = [&failed](int64_t batch, int64_t query) {
    return reference::Reach{.first = 0,
                            .last = failed.c().seq_len,
                            .position = failed.mask().reach(batch, query).position};
  };
  auto add_bias = [bias = std::move(bias)](const reference::Row& query, int64_t first,
                                           std::span<double> values) {
    for (int64_t i = 0; i < std::ssize(values); ++i) values[i] += bias(query, first + i);
  };
  return {.reach = reach, .add_bias = std::move(add_bias)};
}

reference::Mask mask_of_counts(const FailedTensor& failed, PairCount count) {
  auto add_bias = [&mask = failed.mask(), count = std::move(count)](
                      const reference::Row& query, int64_t first, std::span<double> values) {
    if (mask.add_bias) mask.add_bias(query, first, values);
    for (int64_t i = 0; i < std::ssize(values); ++i) {
      if (const int times = count(query, first + i); times != 1)
        values[i] += times == 0 ? reference::kHidden : std::log(times);
    }
  };
  return {.reach = failed.mask().reach, .add_bias = std::move(add_bias)};
}

std::vector<ExpectedRow> true_rows(const CheckResult& result, TensorId tensor,
                                   const std::vector<RowId>& rows) {
  const std::vector<RowId>& sampled = result.sample.rows_of(tensor);
  std::vector<ExpectedRow> found;
  found.reserve(rows.size());
  for (const RowId& row : rows) {
    found.push_back(
        result.expected.at(tensor)[std::ranges::lower_bound(sampled, row) - sampled.begin()]);
    found.back().parts.clear();
  }
  return found;
}

void add_scaled(ExpectedRow& sum, double factor, const ExpectedRow& term) {
  sum.value.resize(term.value.size());
  reference::add(sum.value, factor, term.value);
  for (const auto size :
       {&ExpectedRow::size, &ExpectedRow::bound, &ExpectedRow::bias, &ExpectedRow::deviation,
        &ExpectedRow::shared, &ExpectedRow::drift, &ExpectedRow::underflow}) {
    sum.*size += std::abs(factor) * term.*size;
  }
  sum.terms += term.terms;
}

double misfit_of(std::span<const float> actual, const ExpectedRow& expected) {
  using reference::square;
  constexpr double kLargest = 1e200;  // Sums of these stay finite, so that they can be compared.
  const double error = row_error(actual, expected);
  if (error == 0) return 0;
  const double variance = square(expected.deviation) + square(expected.drift);
  const double misfit = square(error) / variance;
  return misfit < kLargest ? misfit : kLargest;
}

std::vector<Sharding> likely_shardings(const CheckInput& input) {
  const Case& c = input.c();
  std::vector<Sharding> shardings;
  std::vector<int> rank_counts = {2, 4, 8, 3, 6, 16, 32, 64};
  if (input.sharding) {
    shardings.push_back(*input.sharding);
    rank_counts = {input.sharding->ranks()};
  } else if (input.partial_rank) {
    rank_counts.clear();
  }
  for (const int ranks : rank_counts) {
    if (ranks > c.seq_len) continue;
    for (const std::string_view name : kShardingNames) {
      std::optional<Sharding> sharding = sharding_named(name, c, ranks);
      const auto is_the_same = [&](const Sharding& other) {
        return other.keys == sharding->keys && other.queries == sharding->queries;
      };
      if (sharding && std::ranges::none_of(shardings, is_the_same))
        shardings.push_back(std::move(*sharding));
    }
  }
  return shardings;
}

}  // namespace ringbench
