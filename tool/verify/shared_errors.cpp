#include "tool/verify/shared_errors.hpp"

#include <cmath>
#include <map>

#include "reference/vectors.hpp"
#include "tool/base/text.hpp"

namespace ringbench {
namespace {

using reference::square;

// What one row adds to a regression of errors on a direction x. Everything is divided by the row's
// deviation, so that a noisy row counts for less.
struct RowTerms {
  double ex = 0, xx = 0;
  double eexx = 0, exxx = 0, xxxx = 0;  // These are sums over the elements.
  double variance = 0;                  // It is that of `ex`, from the row's own error.
  double drift_variance = 0;
  double shared = 0;  // The deviation of `ex` from an error that the head's rows have in common.
  double bias = 0;    // The most that `ex` may be in every row alike.
};

// The scale of a row's terms. It is 0 for a row that says nothing.
double inverse_deviation(const ExpectedRow& row) {
  const double variance = square(row.deviation) + square(row.shared) +
                          square(row.drift) / static_cast<double>(row.value.size());
  return std::isnormal(variance) ? 1 / std::sqrt(variance) : 0;
}

template <class Direction>
RowTerms terms_along(const ComparedRow& row, const Direction& direction) {
  const ExpectedRow& expected = *row.expected;
  const double scale = inverse_deviation(expected);
  RowTerms t;
  for (size_t d = 0; d < direction.size(); ++d) {
    const double e = scale * (row.actual[d] - expected.value[d]);
    const double x = scale * direction[d];
    t.ex += e * x;
    t.xx += x * x;
    t.eexx += square(e * x);
    t.exxx += e * x * x * x;
    t.xxxx += square(x * x);
  }
  if (t.xx == 0 || !std::isfinite(t.eexx)) return {};
  t.variance = square(scale * expected.deviation) * t.xx;
  t.drift_variance = square(scale * expected.drift) * t.xxxx / t.xx;
  t.shared = scale * expected.shared * std::sqrt(t.xx);
  t.bias = scale * expected.bias * std::sqrt(t.xx);
  return t;
}

// Fits errors as a multiple of a direction, by weighted least squares.
class Regression {
 public:
  void add(size_t index, const RowId& id, const RowTerms& t) {
    if (t.xx == 0) return;
    rows_.push_back(index);
    sums_.ex += t.ex;
    sums_.xx += t.xx;
    sums_.eexx += t.eexx;
    sums_.exxx += t.exxx;
    sums_.xxxx += t.xxxx;
    ex_ex_ += t.ex * t.ex;
    ex_xx_ += t.ex * t.xx;
    xx_xx_ += t.xx * t.xx;
    sums_.variance += t.variance;
    sums_.drift_variance += t.drift_variance;
    sums_.bias += t.bias;
    if (t.shared > 0) shared_by_head_[{id.batch, id.head}] += t.shared;
  }

  const std::vector<size_t>& rows() const { return rows_; }
  double slope() const { return sums_.ex / sums_.xx; }

  // The slope over what rounding explains, which is `floor`, the rows' bias and some deviations.
  double excess(double floor, double deviations) const {
    if (rows_.empty()) return 0;
    return std::abs(slope()) / (floor + (sums_.bias + deviations * deviation()) / sums_.xx);
  }

 private:
  // Errors that are spread over the elements, as those of running sums are, are measured by what
  // the fit leaves. Only if there are few elements is their largest possible size assumed.
  double deviation() const {
    constexpr double kFewElements = 8;
    const double s = slope();
    const double by_element = sums_.eexx - 2 * s * sums_.exxx + s * s * sums_.xxxx;
    const double by_row = ex_ex_ - 2 * s * ex_xx_ + s * s * xx_xx_;
    const double residual = std::max({by_element, by_row, 0.0});
    const double elements = square(sums_.xx) / sums_.xxxx;
    double variance = sums_.variance + residual +
                      sums_.drift_variance * std::min(1.0, square(kFewElements / elements));
    for (const auto& head : shared_by_head_) variance += square(head.second);
    return std::sqrt(variance);
  }

  std::vector<size_t> rows_;
  RowTerms sums_;
  double ex_ex_ = 0, ex_xx_ = 0, xx_xx_ = 0;  // These sum products of each row's `ex` and `xx`.
  std::map<std::pair<int64_t, int64_t>, double> shared_by_head_;
};

// A running sum loses what is too small to change it, so a smaller part cannot be missed.
bool survives_rounding(const RowPart& part, const ExpectedRow& row, double roundoff) {
  double squares = 0;
  for (const float value : part.value) squares += square(value);
  const auto blocks = static_cast<double>(
      std::clamp<int64_t>(ceil_div(row.running_sums * part.count, row.terms), 1, part.count));
  // What the terms have in common is shared out evenly among the blocks, and the rest in squares.
  const double random = std::min(squares, part.squared_terms);
  const double of_a_block = random / blocks + (squares - random) / square(blocks);
  return of_a_block >= square(0.7 * roundoff * row.size);
}

RowTerms terms_along_part(const ComparedRow& row, const RowPart& part, double roundoff) {
  const ExpectedRow& expected = *row.expected;
  if (part.count == 0 || !survives_rounding(part, expected, roundoff)) return {};
  RowTerms t = terms_along(row, part.value);
  if (t.xx == 0) return t;
  const double scale = inverse_deviation(expected);
  double along = 0;
  double squares = 0;
  for (size_t d = 0; d < part.value.size(); ++d) {
    along += expected.value[d] * part.value[d];
    squares += square(expected.value[d] * part.value[d]);
  }
  // The bias lies along the row, but for what a row that cancels gets from its terms.
  const double length = reference::norm(expected.value);
  const double cosine = scale * std::abs(along) / (expected.size * std::sqrt(t.xx));
  t.bias *= std::min(1.0, cosine + 1 - length / expected.size);
  t.bias += scale * expected.underflow * std::sqrt(t.xx);  // It can take away a whole part.
  // The row's own error lies along its terms. They point along this part about as much as the row
  // does, but for what cancels in it.
  const double spread = 4 / static_cast<double>(part.value.size());
  t.variance *= std::min(1.0, 4 * square(cosine) + spread + 1 - square(length / expected.size));
  // Rows that are equal are rounded alike.
  t.shared += roundoff * square(scale) * std::sqrt(squares);
  return t;
}

// One way to group rows.
struct Grouping {
  int64_t groups = 0;
  std::function<int64_t(const RowId&)> group_of;
  std::function<std::string(int64_t group)> describe;
};

class SharedErrorSearch {
 public:
  SharedErrorSearch(const Case& c, TensorId tensor, std::span<const ComparedRow> rows)
      : c_(c), tensor_(tensor), side_(side_of(tensor)), rows_(rows) {}

  std::optional<SharedError> finish() { return std::move(clearest_); }

  void try_factors(const Splits& splits) {
    constexpr double kDeviations = 5;
    std::vector<RowTerms> terms(rows_.size());
    for (size_t i = 0; i < rows_.size(); ++i)
      terms[i] = terms_along(rows_[i], rows_[i].expected->value);
    for (const Grouping& grouping : groupings(splits)) {
      std::map<int64_t, Regression> groups;
      for (size_t i = 0; i < rows_.size(); ++i)
        groups[grouping.group_of(rows_[i].id)].add(i, rows_[i].id, terms[i]);
      for (const auto& [group, fit] : groups) {
        if (const double excess = fit.excess(0, kDeviations); is_clearest(excess)) {
          keep(fit, excess,
               text("a factor of {:.4g} on {}", 1 + fit.slope(), grouping.describe(group)));
        }
      }
    }
  }

  void try_blocks(const Split& split, size_t index) {
    // There are thousands of blocks, and a lost or repeated one is off by a whole 1.
    constexpr double kDeviations = 6;
    constexpr double kFloor = 0.3;
    const double roundoff = unit_roundoff(c_.dtype);
    std::map<std::pair<int, int>, Regression> blocks;
    for (size_t i = 0; i < rows_.size(); ++i) {
      const ComparedRow& row = rows_[i];
      if (row.expected->parts.empty()) continue;
      for (int other = 0; other < split.shards; ++other) {
        const RowTerms t = terms_along_part(row, row.expected->parts[index][other], roundoff);
        if (t.xx > 0) blocks[{split.of(side_)[row.id.token], other}].add(i, row.id, t);
      }
    }
    for (const auto& [block, fit] : blocks) {
      if (const double excess = fit.excess(kFloor, kDeviations); is_clearest(excess)) {
        const double weight = 1 + fit.slope();
        const std::string verb = std::abs(weight) < 0.1 ? "lack" : text("get {:.2f} times", weight);
        keep(fit, excess,
             text("{} {} the part that {} should add", split.describe(side_, block.first), verb,
                  split.describe(opposite(side_), block.second)));
      }
    }
  }

 private:
  // The shards of the usual shardings are runs or stripes, or are made of two runs. The coarsest
  // groups come first.
  std::vector<Grouping> groupings(const Splits& splits) const {
    const Shape shape = shape_of(c_, tensor_);
    const int64_t length = shape.rows;
    std::vector<Grouping> all;
    all.push_back({.groups = 1,
                   .group_of = [](const RowId&) { return 0; },
                   .describe = [](int64_t) { return "all rows"; }});
    for (const Split& split : splits) {
      all.push_back(
          {.groups = split.shards,
           .group_of = [&split, this](const RowId& row) { return split.of(side_)[row.token]; },
           .describe = std::bind_front(split.describe, side_)});
    }
    all.push_back({.groups = shape.heads, .group_of = &RowId::head, .describe = [](int64_t n) {
                     return text("head {}", n);
                   }});
    all.push_back({.groups = shape.batch, .group_of = &RowId::batch, .describe = [](int64_t n) {
                     return text("batch row {}", n);
                   }});
    for (const int64_t parts : {2, 4, 8, 16}) {
      const auto describe_run = [=](int64_t n) {
        return text("tokens {}-{}", ceil_div(n * length, parts),
                    ceil_div((n + 1) * length, parts) - 1);
      };
      const auto describe_stripe = [=](int64_t n) {
        return text("tokens {}, {}, {} and so on", n, n + parts, n + 2 * parts);
      };
      all.push_back({.groups = parts,
                     .group_of = [=](const RowId& row) { return row.token * parts / length; },
                     .describe = describe_run});
      all.push_back({.groups = parts,
                     .group_of = [=](const RowId& row) { return row.token % parts; },
                     .describe = describe_stripe});
    }
    std::ranges::stable_sort(all, {}, &Grouping::groups);
    return all;
  }

  // A later group must be clearly worse than an earlier one, which is the simpler to describe.
  bool is_clearest(double excess) const {
    return excess > 1 && (!clearest_ || excess > 1.15 * clearest_->excess);
  }

  void keep(const Regression& fit, double excess, std::string words) {
    clearest_ = {.words = std::move(words), .excess = excess, .rows = fit.rows()};
  }

  const Case& c_;
  TensorId tensor_;
  Side side_;
  std::span<const ComparedRow> rows_;
  std::optional<SharedError> clearest_;
};

}  // namespace

std::optional<SharedError> find_shared_error(const Case& c, TensorId tensor,
                                             std::span<const ComparedRow> rows,
                                             const Splits& splits) {
  // These have one number a row, and bounds that are tight already.
  if (tensor == TensorId::lse || is_per_head(tensor)) return {};
  SharedErrorSearch search(c, tensor, rows);
  search.try_factors(splits);
  for (size_t i = 0; i < splits.size(); ++i) search.try_blocks(splits[i], i);
  return search.finish();
}

}  // namespace ringbench
