// These hypotheses say that the files hold correct attention, but of another case than the flags
// describe.
#include <cmath>
#include <numbers>
#include <set>

#include "reference/vectors.hpp"
#include "tool/base/text.hpp"
#include "tool/check/hypothesis.hpp"
#include "tool/problem/names.hpp"

namespace ringbench {
namespace {

Mask with_causality_flipped(Mask mask) {
  switch (mask) {
    case Mask::none:
      return Mask::causal;
    case Mask::causal:
      return Mask::none;
    case Mask::padding:
      return Mask::padding_causal;
    case Mask::padding_causal:
      break;
  }
  return Mask::padding;
}

// Collects hypotheses that each differ from the given case in one thing.
class OtherAttentions {
 public:
  explicit OtherAttentions(const FailedTensor& failed)
      : failed_(failed), input_(failed.input), c_(input_.c()) {}

  HypothesisGroups finish() { return std::move(groups_); }

  void add_masks() {
    const Mask other = with_causality_flipped(c_.mask);
    const std::string_view kind = is_causal(other) ? "a causal" : "no causal";
    add(text("attention with {} mask (--mask {})", kind, name_of(other)), &Case::mask, other);
    if (!c_.documents.empty())
      add("attention that ignores the boundaries of documents", &Case::documents, {});
    if (is_padded(c_.mask)) {
      Case unpadded = c_;
      unpadded.lengths.clear();
      unpadded.query_lengths.clear();
      add_mask("attention that sees the padding", visibility_of(unpadded));
    }
    if (!is_causal(c_.mask)) return;
    const Visibility& mask = input_.plan.visibility;
    if (const int64_t lead = c_.seq_len - c_.query_len; lead != 0) {
      add_mask("a causal mask aligned top-left, as PyTorch's is_causal is, not bottom-right",
               shifted(mask, {.first = -lead, .last = -lead}));
    }
    add_mask("a causal edge that is off by one: each query also sees the next key",
             shifted(mask, {.last = 1}));
    add_mask("a causal edge that is off by one: no query sees its own key",
             shifted(mask, {.last = -1}));
  }

  void add_windows() {
    std::set<int64_t> tried = {c_.window};
    const auto add_window = [&](int64_t window, std::string_view remark) {
      if (window < 1 || window >= c_.seq_len || !tried.insert(window).second) return;
      add(text("attention with a window {}(--window {})", remark, window), &Case::window, window);
    };
    if (c_.window > 0) {
      for (const int64_t by : {1, -1}) add_window(c_.window + by, "that is off by one ");
      add("attention without the window", &Case::window, 0);
    }
    // Under a causal mask, a window first shows at the position that is its width.
    const RowId& first = failed_.checked_rows()[std::ranges::min(failed_.wrong_rows)];
    add_window(c_.query_position(first.batch, first.token), "");
    for (int64_t power = 8; power < c_.seq_len; power *= 2) {
      for (const int64_t window : {power, power + 1}) add_window(window, "");
    }
  }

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
    add_scale(1 / std::sqrt(dim * c_.heads), ": 1/sqrt(heads * head dim)");
    add_scale(c_.scale * std::numbers::ln2, ": exp2 without log2(e)");
    add_scale(c_.scale * std::numbers::log2e, ": log2(e) without exp2");
    if (c_.softcap > 0) add("attention without the softcap", &Case::softcap, 0);
    if (c_.alibi) add("attention without ALiBi", &Case::alibi, false);
    if (c_.sinks) add("attention without the sinks", &Case::sinks, false);
    const InputFile& file = input_.file;
    if (!c_.alibi &&
        (!file.has(TensorId::alibi_slopes) || file.fits_heads(TensorId::alibi_slopes, c_))) {
      add("attention with ALiBi (--alibi)", &Case::alibi, true);
    }
    if (!c_.sinks && file.has(TensorId::sinks) && file.fits_heads(TensorId::sinks, c_)) {
      add("attention with the file's sinks (--sinks)", &Case::sinks, true);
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
      if (!is_per_key(tensor)) input.stored = rows_moved(input.stored, their_row);
    }
    Hypothesis hypothesis =
        other_case(failed_,
                   text("heads grouped by modulo: query head h reads KV head h % {}, not h / {}",
                        c_.kv_heads, c_.group()),
                   c_, inputs);
    hypothesis.reread = [&file = input_.file, their_row](TensorId tensor) {
      if (is_per_key(tensor)) return rows_in_place(file.reader(tensor));
      return rows_moved(file.reader(tensor), their_row);
    };
    groups_.push_back({hypothesis});
  }

  void add_swapped_inputs() {
    for (const auto& [one, other] :
         {std::pair(TensorId::k, TensorId::v), std::pair(TensorId::q, TensorId::k),
          std::pair(TensorId::q, TensorId::v)}) {
      Inputs inputs = input_.inputs;
      if (!same_shape(inputs[one].shape, inputs[other].shape)) continue;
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
    groups_.push_back(
        {other_case(failed_, std::move(description), other, inputs_from(input_.file, other))});
  }

  void add_mask(std::string description, Visibility mask) {
    const reference::TimesCounted times_counted = [mask = std::move(mask)](
                                                      const reference::Row& query, int64_t key) {
      return sees(mask, query.batch, query.token, key);
    };
    groups_.push_back(
        {other_case(failed_, std::move(description), c_, input_.inputs, times_counted)});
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
      sample_.queries.push_back(failed.input.sample.queries[failed.wrong_rows[i]]);
    }
  }

  std::vector<double> at(double scale) const {
    const CheckInput& input = failed_.input;
    Case c = input.c();
    c.scale = scale;
    c.backward = false;
    const Expected expected = expected_of(c, sample_, input.inputs, failed_.parallel);
    const RowReader read = input.file.reader(failed_.tensor);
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
  const double given = failed.input.c().scale;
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
  OtherAttentions attentions(failed);
  attentions.add_masks();
  attentions.add_scores();
  attentions.add_grouping();
  attentions.add_swapped_inputs();
  attentions.add_windows();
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
