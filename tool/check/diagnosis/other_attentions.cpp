// These hypotheses say that the files hold correct attention, but of another case than the flags
// describe.
#include <cmath>
#include <numbers>
#include <set>

#include "reference/vectors.hpp"
#include "tool/base/text.hpp"
#include "tool/check/diagnosis/hypothesis.hpp"
#include "tool/problem/names.hpp"

namespace ringbench {
namespace {

// Collects hypotheses that each differ from the given case in one thing.
class OtherAttentions {
 public:
  explicit OtherAttentions(const FailedTensor& failed)
      : failed_(failed), input_(failed.input()), c_(input_.c()) {}

  HypothesisGroups finish() { return std::move(groups_); }

  void add_scale(double scale, std::string_view remark) {
    if (scale == c_.scale) return;
    add(text("attention with another scale{} (--scale {:.7g})", remark, scale), &Case::scale,
        scale);
  }

  void add_scores() {
    const auto dim = static_cast<double>(c_.head_dim);
    add_scale(1 / std::sqrt(dim), ": 1/sqrt(head dim)");
    add_scale(1, ": none at all");
    add_scale(1 / dim, ": 1/head dim");
    add_scale(1 / std::sqrt(c_.value_dim), ": 1/sqrt(value dim)");
    if (c_.latent) {
      // Before K is absorbed, a head has this many columns beside its rotary ones.
      constexpr int64_t kUsualPlainColumns = 128;
      const int64_t expanded = kUsualPlainColumns + c_.head_dim - c_.value_dim;
      add_scale(1 / std::sqrt(expanded),
                text(": 1/sqrt({}), for the heads before they are absorbed", expanded));
    }
    add_scale(1 / std::sqrt(dim * c_.heads), ": 1/sqrt(heads * head dim)");
    add_scale(c_.scale * std::numbers::ln2, ": exp2 without log2(e)");
    add_scale(c_.scale * std::numbers::log2e, ": log2(e) without exp2");
    if (c_.softcap > 0) add("attention without the softcap", &Case::softcap, 0);
    for (const double cap : {50, 30, 20, 15, 10, 5}) {
      if (cap != c_.softcap)
        add(text("attention with a soft cap (--softcap {:g})", cap), &Case::softcap, cap);
    }
    if (c_.alibi) add("attention without ALiBi", &Case::alibi, false);
    if (c_.sinks) add("attention without the sinks", &Case::sinks, false);
    if (!c_.alibi) add("attention with ALiBi (--alibi)", &Case::alibi, true);
  }

  // Each block of a ring brings the sinks with it.
  void add_repeated_sinks() {
    if (!c_.sinks) return;
    std::set<int> counts;
    for (const Sharding& sharding : failed_.shardings) counts.insert(sharding.ranks());
    for (const int ranks : counts) {
      Inputs inputs = input_.inputs;
      inputs.at(TensorId::sinks).stored = [&sinks = input_.inputs.at(TensorId::sinks), ranks](
                                              const RowId& row, std::span<float> value) {
        sinks.read(row, value);
        value[0] += static_cast<float>(std::log(ranks));
      };
      groups_.push_back({other_case(
          failed_, text("attention in which the sinks count {} times, once for each rank", ranks),
          c_, inputs)});
    }
  }

  // Grouping by modulo is the usual grouping of the same query heads in another order.
  void add_grouping() {
    if (c_.kv_heads == 1 || c_.group() == 1) return;
    const auto their_row = [&c = c_](RowId row) {
      row.head = row.head % c.group() * c.kv_heads + row.head / c.group();
      return row;
    };
    Inputs inputs = input_.inputs;
    for (auto& [tensor, input] : inputs) {
      if (traits_of(tensor).extents.heads == Extent::heads)
        input.stored = rows_moved(input.stored, their_row);
    }
    Hypothesis hypothesis =
        other_case(failed_,
                   text("heads grouped by modulo: query head h reads KV head h % {}, not h / {}",
                        c_.kv_heads, c_.group()),
                   c_, inputs);
    hypothesis.reread = [&failed = failed_, their_row](TensorId tensor) {
      if (is_per_key(tensor)) return rows_in_place(failed.reader(tensor));
      return rows_moved(failed.reader(tensor), their_row);
    };
    groups_.push_back({hypothesis});
  }

  void add_swapped_inputs() {
    for (const auto& [one, other] :
         {std::pair(TensorId::k, TensorId::v), std::pair(TensorId::q, TensorId::k),
          std::pair(TensorId::q, TensorId::v)}) {
      Inputs inputs = input_.inputs;
      if (!inputs.contains(other) || !same_shape(inputs[one].shape, inputs[other].shape)) continue;
      std::swap(inputs[one], inputs[other]);
      groups_.push_back({other_case(
          failed_, text("attention with {} and {} swapped", name_of(one), name_of(other)), c_,
          inputs)});
    }
  }

 private:
  template <class Member>
  void add(std::string description, Member Case::* member,
           const std::type_identity_t<Member>& value) {
    Case other = c_;
    other.*member = value;
    Inputs inputs = input_.inputs;
    if (!other.sinks) inputs.erase(TensorId::sinks);
    if (!other.alibi) inputs.erase(TensorId::alibi_slopes);
    if (other.alibi && !c_.alibi) {
      inputs[TensorId::alibi_slopes] = {.shape = shape_of(other, TensorId::alibi_slopes),
                                        .stored = default_alibi_slopes(other.heads)};
    }
    groups_.push_back({other_case(failed_, std::move(description), other, std::move(inputs))});
  }

  const FailedTensor& failed_;
  const CheckInput& input_;
  const Case& c_;
  HypothesisGroups groups_;
};

// Gives the file's values in a few wrong rows, less the reference's at a given scale.
class Residuals {
 public:
  explicit Residuals(const FailedTensor& failed) : failed_(failed) {
    constexpr int64_t kRows = 6;
    const int64_t count = std::ssize(failed.wrong_rows);
    for (int64_t i = 0; i < count; i += ceil_div(count, kRows)) {
      sample_.queries.push_back(failed.sampled_rows()[failed.wrong_rows[i]]);
    }
  }

  std::vector<double> at(double scale) const {
    Case c = failed_.c();
    c.scale = scale;
    const Expected expected =
        oracle_with(failed_, c, failed_.input().inputs, failed_.mask()).of_outputs(sample_.queries);
    const RowReader read = failed_.reader(failed_.tensor);
    std::vector<double> residuals;
    for (size_t i = 0; i < sample_.queries.size(); ++i) {
      const std::vector<double>& row = expected.at(failed_.tensor)[i].value;
      std::vector<float> actual(row.size());
      read(sample_.queries[i], actual);
      for (size_t d = 0; d < row.size(); ++d) residuals.push_back(actual[d] - row[d]);
    }
    return residuals;
  }

 private:
  const FailedTensor& failed_;
  Sample sample_;
};

// Fits the scale by Gauss-Newton steps, starting from the best power of two times the case's scale.
double best_scale(const FailedTensor& failed) {
  constexpr double kNudge = 1e-6;  // The slope is taken over this relative step.
  const Residuals residuals(failed);
  const double given = failed.c().scale;
  double scale = given;
  double least = INFINITY;
  for (int power = -4; power <= 4; ++power) {
    const double candidate = std::ldexp(given, power);
    const double misfit = reference::norm(residuals.at(candidate));
    if (misfit < least) {
      least = misfit;
      scale = candidate;
    }
  }
  for (int iteration = 0; iteration < 5 && std::isnormal(scale); ++iteration) {
    const std::vector<double> here = residuals.at(scale);
    std::vector<double> change = residuals.at(scale * (1 + kNudge));
    reference::add(change, -1, here);
    scale *= 1 - kNudge * reference::dot(here, change) / reference::dot(change, change);
  }
  return scale;
}

}  // namespace

HypothesisGroups other_attentions(const FailedTensor& failed) {
  if (failed.passes == Passes::backward) return {};
  OtherAttentions attentions(failed);
  attentions.add_scores();
  attentions.add_repeated_sinks();
  attentions.add_grouping();
  attentions.add_swapped_inputs();
  return attentions.finish();
}

HypothesisGroups fitted_scales(const FailedTensor& failed) {
  if (is_gradient(failed.tensor)) return {};
  const double scale = best_scale(failed);
  if (!std::isnormal(scale)) return {};
  OtherAttentions attentions(failed);
  for (int digits = 2; digits <= 7; ++digits) {
    attentions.add_scale(std::stod(text("{:.{}g}", scale, digits)), "");
  }
  return attentions.finish();
}

}  // namespace ringbench
