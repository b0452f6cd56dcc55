#include <cmath>
#include <numbers>
#include <set>

#include "reference/vectors.hpp"
#include "tool/base/text.hpp"
#include "tool/check/hypothesis.hpp"
#include "tool/problem/names.hpp"

namespace ringbench {
namespace {

// Collects theories that each differ from the claimed case in one thing.
class Variations {
 public:
  explicit Variations(const FailedTensor& suspect)
      : suspect_(suspect), input_(suspect.input), c_(input_.c()) {}

  std::vector<Family> finish() { return std::move(theories_); }

  void add_masks() {
    const bool padded = is_padded(c_.mask);
    const Mask other = is_causal(c_.mask) ? (padded ? Mask::padding : Mask::none)
                                          : (padded ? Mask::padding_causal : Mask::causal);
    add(text("attention with {} mask (--mask {})", is_causal(other) ? "a causal" : "no causal",
             name_of(other)),
        &Case::mask, other);
    if (!c_.documents.empty())
      add("attention that ignores the boundaries of documents", &Case::documents, {});
    if (padded) {
      Case unpadded = c_;
      unpadded.lengths.clear();
      unpadded.query_lengths.clear();
      add_mask("attention that sees the padding", visibility_of(unpadded));
    }
    if (!is_causal(c_.mask)) return;
    const Visibility& mask = input_.plan.visibility;
    if (const int64_t lead = c_.seq_len - c_.query_len; lead != 0) {
      add_mask("a causal mask aligned top-left, as PyTorch's is_causal is, not bottom-right",
               shifted(mask, -lead, -lead));
    }
    add_mask("a causal edge that is off by one: each query also sees the next key",
             shifted(mask, 1));
    add_mask("a causal edge that is off by one: no query sees its own key", shifted(mask, -1));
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
    const RowId& first = input_.sample.rows_of(suspect_.tensor)[std::ranges::min(suspect_.wrong)];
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
    const auto theirs = [&c = c_](RowId row) {
      row.head = row.head % c.group() * c.kv_heads + row.head / c.group();
      return row;
    };
    Inputs inputs = input_.inputs;
    for (auto& [name, source] : inputs) {
      if (!is_per_key(name)) source.stored = moved(source.stored, theirs);
    }
    Hypothesis theory =
        variation(suspect_,
                  text("heads grouped by modulo: query head h reads KV head h % {}, not h / {}",
                       c_.kv_heads, c_.group()),
                  c_, inputs);
    theory.reread = [&file = input_.file, theirs](TensorId name) {
      if (is_per_key(name)) return moved(file.reader(name), std::identity());
      return moved(file.reader(name), theirs);
    };
    theories_.push_back({theory});
  }

  void add_swaps() {
    for (const auto& [one, other] :
         {std::pair(TensorId::k, TensorId::v), std::pair(TensorId::q, TensorId::k),
          std::pair(TensorId::q, TensorId::v)}) {
      Inputs inputs = input_.inputs;
      if (stored_shape(inputs[one].shape, c_.layout) !=
          stored_shape(inputs[other].shape, c_.layout))
        continue;
      std::swap(inputs[one], inputs[other]);
      theories_.push_back({variation(
          suspect_, text("attention with {} and {} swapped", name_of(one), name_of(other)), c_,
          inputs)});
    }
  }

 private:
  template <class Member>
  void add(std::string words, Member Case::* member, const std::type_identity_t<Member>& value) {
    Case other = c_;
    other.*member = value;
    theories_.push_back(
        {variation(suspect_, std::move(words), other, inputs_from(input_.file, other))});
  }

  void add_mask(std::string words, Visibility mask) {
    const reference::TimesCounted counting = [mask = std::move(mask)](const reference::Row& query,
                                                                      int64_t key) {
      return sees(mask, query.batch, query.token, key);
    };
    theories_.push_back({variation(suspect_, std::move(words), c_, input_.inputs, counting)});
  }

  const FailedTensor& suspect_;
  const CheckInput& input_;
  const Case& c_;
  std::vector<Family> theories_;
};

// The claimed values of a few wrong rows, less the reference's at a scale.
class Residuals {
 public:
  explicit Residuals(const FailedTensor& suspect) : suspect_(suspect) {
    constexpr int64_t kRows = 6;
    const int64_t count = std::ssize(suspect.wrong);
    for (int64_t i = 0; i < count; i += ceil_div(count, kRows)) {
      sample_.queries.push_back(suspect.input.sample.queries[suspect.wrong[i]]);
    }
  }

  std::vector<double> at(double scale) const {
    const CheckInput& input = suspect_.input;
    Case c = input.c();
    c.scale = scale;
    c.backward = false;
    const Expected expected = expected_of(c, sample_, input.inputs, suspect_.parallel);
    const RowReader read = input.file.reader(suspect_.tensor);
    std::vector<double> residuals;
    for (size_t i = 0; i < sample_.queries.size(); ++i) {
      const std::vector<double>& row = expected.at(suspect_.tensor)[i].value;
      std::vector<float> actual(row.size());
      read(sample_.queries[i], actual);
      for (size_t d = 0; d < row.size(); ++d) residuals.push_back(actual[d] - row[d]);
    }
    return residuals;
  }

 private:
  const FailedTensor& suspect_;
  Sample sample_;
};

// Gauss-Newton, from the best power of two times the claimed scale.
double best_scale(const FailedTensor& suspect) {
  constexpr double kNudge = 1e-6;
  const Residuals residuals(suspect);
  const double claimed = suspect.input.c().scale;
  double scale = claimed;
  double least = INFINITY;
  for (int power = -4; power <= 4; ++power) {
    const double misfit = reference::norm(residuals.at(std::ldexp(claimed, power)));
    if (misfit < least) std::tie(least, scale) = std::pair(misfit, std::ldexp(claimed, power));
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

Visibility shifted(Visibility visibility, int64_t last_by, int64_t first_by) {
  for (std::vector<Band>& bands : visibility.rows) {
    for (Band& band : bands) {
      band.ahead += last_by;
      band.back += first_by;
    }
  }
  return visibility;
}

Hypothesis variation(const FailedTensor& suspect, std::string words, const Case& c, Inputs inputs,
                     reference::TimesCounted counting) {
  return {std::move(words), [&parallel = suspect.parallel, c, inputs = std::move(inputs),
                             counting = std::move(counting)](const Sample& sample) {
            return expected_of(c, sample, inputs, parallel, counting);
          }};
}

std::vector<Family> other_attentions(const FailedTensor& suspect) {
  Variations variations(suspect);
  variations.add_masks();
  variations.add_scores();
  variations.add_grouping();
  variations.add_swaps();
  variations.add_windows();
  return variations.finish();
}

std::vector<Family> fitted_scales(const FailedTensor& suspect) {
  if (is_gradient(suspect.tensor)) return {};
  const double scale = best_scale(suspect);
  if (!std::isnormal(scale)) return {};
  Variations variations(suspect);
  for (int digits = 2; digits <= 7; ++digits) {
    variations.add_scale(std::stod(text("{:.{}g}", scale, digits)), "");
  }
  return variations.finish();
}

}  // namespace ringbench
