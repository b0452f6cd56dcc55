#include "tool/verify/invariants.hpp"

#include <cmath>

#include "reference/vectors.hpp"
#include "tool/base/text.hpp"

namespace ringbench {
namespace {

// One rank's totals of one head.
struct RankHead {
  int rank = 0;
  const HeadTotals* totals = nullptr;

  Worst element(const Extreme& extreme, int64_t index = 0) const {
    return {.row = {totals->batch, extreme.token, totals->head},
            .index = index,
            .rank = rank,
            .actual = extreme.value,
            .expected = NAN};
  }
};

// A gradient's totals over all ranks and all heads of a group.
struct GradientTotals {
  std::vector<double> sum;
  double squares = 0, product = 0, product_squares = 0;
  Worst largest{.expected = NAN};
};

// Holds one group's outputs to the invariants. Each allows for the worst row that the group's
// inputs could give, so none can fail for rounding.
class GroupInvariants {
 public:
  GroupInvariants(const Case& c, const Rounding& rounding, const GroupTotals& inputs,
                  std::map<TensorId, std::vector<RankHead>> outputs,
                  std::vector<BrokenInvariant>& broken)
      : c_(c),
        rounding_(rounding),
        inputs_(inputs),
        outputs_(std::move(outputs)),
        broken_(broken),
        gain_(1 / (1 - c.dropout)) {}

  void check(std::optional<double> largest_bias) {
    const double score = std::abs(c_.scale) * inputs_.largest_q * inputs_.largest_k;
    const double lse = score + std::log(c_.seq_len + 1) + largest_bias.value_or(0);
    const reference::Softmax worst{
        .lse = lse, .keys_seen = c_.seq_len, .score_size = score, .top_score = score};
    noise_ = weight_noise(c_, rounding_, worst);
    check_output_range();
    if (largest_bias) check_lse_range(lse + expected_lse(c_, rounding_, worst).bound);
    if (!c_.backward) return;
    check_gradient_sizes();
    // Dropout changes the sum of a query's weights, and sinks take a share of it.
    if (c_.dropout > 0 || c_.sinks) return;
    check_dv_sum();
    check_dk_sum();
    check_products();
  }

 private:
  // The bound of a row of norm 1, whose terms have random signs or else agree.
  double relative_bound(TensorId tensor, double terms = 1) const {
    int64_t count = c_.seq_len;
    if (is_per_key(tensor)) count = inputs_.dout_rows;
    const int64_t span = std::max(c_.seq_len, c_.query_len);
    const reference::Sum sum{.value = {1}, .terms = terms, .count = count, .span = span};
    return expected_row(c_, rounding_, tensor, sum, noise_).bound;
  }

  // What underflow can do to a sum of one term for each pair, whose vectors have this norm.
  double underflow(double norm) const {
    const double pairs = static_cast<double>(c_.seq_len) * std::sqrt(inputs_.dout_rows + 1);
    return 3 * traits_of(c_.dtype).underflow * pairs * (norm + std::sqrt(c_.head_dim));
  }

  void report(TensorId tensor, std::string words, const Worst& worst,
              TensorId or_else = TensorId::unknown) {
    if (std::ranges::count(broken_, tensor, &BrokenInvariant::tensor) > 0) return;
    broken_.push_back(
        {.tensor = tensor, .or_else = or_else, .words = std::move(words), .worst = worst});
  }

  void check_output_range() {
    for (const RankHead& head : outputs_[TensorId::out]) {
      for (int64_t d = 0; d < std::ssize(head.totals->lowest); ++d) {
        const double lowest = gain_ * inputs_.lowest_v[d];
        const double highest = gain_ * inputs_.highest_v[d];
        const double slack =
            relative_bound(TensorId::out) * (highest - lowest) + traits_of(c_.dtype).underflow;
        for (const Extreme& extreme : {head.totals->lowest[d], head.totals->highest[d]}) {
          if (extreme.value >= lowest - slack && extreme.value <= highest + slack) continue;
          report(TensorId::out, "a value outside the range of v", head.element(extreme, d));
        }
      }
    }
  }

  void check_lse_range(double limit) {
    for (const RankHead& head : outputs_[TensorId::lse]) {
      for (const Extreme& extreme : {head.totals->lowest[0], head.totals->highest[0]}) {
        if (std::abs(extreme.value) <= limit) continue;
        report(TensorId::lse, "a value that no scores of these q and k give",
               head.element(extreme));
      }
    }
  }

  GradientTotals totals_of(TensorId gradient) {
    GradientTotals all{.sum = std::vector<double>(shape_of(c_, gradient).dim)};
    for (const RankHead& head : outputs_[gradient]) {
      const HeadTotals& own = *head.totals;
      if (!own.sum.empty()) reference::add(all.sum, 1, own.sum);
      all.squares += own.squares;
      all.product += own.product;
      all.product_squares += own.product_squares;
      if (own.largest.value >= all.largest.actual) all.largest = head.element(own.largest);
    }
    return all;
  }

  // No weight exceeds 1, and |dP - delta| is at most twice |dout| times the largest |v|.
  void check_gradient_sizes() {
    const double slack = 2 * std::exp(2 * noise_);
    const double by_score = 2 * gain_ * std::abs(c_.scale) * inputs_.largest_v;
    const auto check_size = [&](TensorId gradient, double limit) {
      const Worst largest = totals_of(gradient).largest;
      if (std::isfinite(largest.actual) && !(largest.actual > slack * limit)) return;
      report(gradient, "a row that is larger than its inputs allow", largest);
    };
    check_size(TensorId::dq, std::max(by_score * inputs_.largest_k, 1.0));
    check_size(TensorId::dk, by_score * inputs_.product_norms + underflow(inputs_.largest_q));
    check_size(TensorId::dv, gain_ * inputs_.dout_norms + underflow(0));
  }

  // Each query's weights sum to 1.
  void check_dv_sum() {
    if (outputs_[TensorId::dv].empty()) return;
    GradientTotals dv = totals_of(TensorId::dv);
    reference::add(dv.sum, -1, inputs_.dout_sum);
    const double douts = std::sqrt(inputs_.dout_squares);
    const double allowed = relative_bound(TensorId::dv) * (std::sqrt(dv.squares) + douts) +
                           relative_bound(TensorId::dv, 0) * reference::norm(inputs_.dout_sum) +
                           underflow(douts / std::sqrt(inputs_.dout_rows + 1));
    if (reference::norm(dv.sum) <= allowed) return;
    report(TensorId::dv, "rows that do not sum to the sum of dout", dv.largest);
  }

  // How far the roundings of dS and of delta move the sum over all pairs of dS times q.
  double score_gradient_error() const {
    const double largest = 2 * std::abs(c_.scale) * inputs_.largest_v;
    return 3 * (unit_roundoff(c_.dtype) + noise_) * largest * std::sqrt(inputs_.product_squares) +
           underflow(std::max(std::abs(c_.scale), 1.0) * inputs_.largest_q);
  }

  // Adding one number to all of a query's scores changes nothing.
  void check_dk_sum() {
    if (outputs_[TensorId::dk].empty() || c_.softcap > 0) return;
    const GradientTotals dk = totals_of(TensorId::dk);
    const double allowed =
        relative_bound(TensorId::dk) * std::sqrt(dk.squares) + score_gradient_error();
    if (reference::norm(dk.sum) <= allowed) return;
    report(TensorId::dk, "rows that do not sum to zero", dk.largest);
  }

  // Both sums are that of dS times the scores.
  void check_products() {
    if (outputs_[TensorId::dq].empty() || outputs_[TensorId::dk].empty()) return;
    const GradientTotals dq = totals_of(TensorId::dq);
    const GradientTotals dk = totals_of(TensorId::dk);
    const auto allowed_for = [&](TensorId gradient, const GradientTotals& totals) {
      return relative_bound(gradient) * std::sqrt(totals.product_squares) +
             relative_bound(gradient, 0) * std::abs(totals.product);
    };
    const double allowed = allowed_for(TensorId::dq, dq) + allowed_for(TensorId::dk, dk) +
                           score_gradient_error() * inputs_.largest_k;
    if (std::abs(dq.product - dk.product) <= allowed) return;
    const std::string words = "sums of q . dq and of k . dk that differ";
    if (dq.product_squares > dk.product_squares) {
      report(TensorId::dq, words, dq.largest, TensorId::dk);
    } else {
      report(TensorId::dk, words, dk.largest, TensorId::dq);
    }
  }

  const Case& c_;
  const Rounding& rounding_;
  const GroupTotals& inputs_;
  std::map<TensorId, std::vector<RankHead>> outputs_;
  std::vector<BrokenInvariant>& broken_;
  double gain_;  // Dropout multiplies the weights that it keeps by this.
  double noise_ = 0;
};

}  // namespace

bool needs_invariants(const Case& c, const Sample& sample) {
  if (sample.complete || c.layer) return false;
  return c.backward || std::ssize(sample.queries) < c.batch * c.query_len * c.heads;
}

std::vector<BrokenInvariant> broken_invariants(const Case& c, const Rounding& rounding,
                                               const InputTotals& inputs,
                                               const OutputTotals& outputs) {
  std::map<HeadGroup, std::map<TensorId, std::vector<RankHead>>> by_group;
  for (const auto& [tensor, by_rank] : outputs) {
    for (int rank = 0; rank < std::ssize(by_rank); ++rank) {
      for (const HeadTotals& totals : by_rank[rank]) {
        const RowId row{.batch = totals.batch, .head = totals.head};
        const HeadGroup group = is_per_key(tensor) ? group_of_key(row) : group_of_query(c, row);
        by_group[group][tensor].push_back({.rank = rank, .totals = &totals});
      }
    }
  }
  std::vector<BrokenInvariant> broken;
  for (const auto& [group, totals] : inputs.groups) {
    GroupInvariants(c, rounding, totals, std::move(by_group[group]), broken)
        .check(inputs.largest_bias);
  }
  return broken;
}

}  // namespace ringbench
