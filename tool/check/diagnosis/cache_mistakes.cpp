// These hypotheses say that attention was right, but that it misread a cache that is in fp8 or
// latent.
#include <cmath>
#include <set>

#include "tool/base/text.hpp"
#include "tool/check/dequantising.hpp"
#include "tool/check/diagnosis/hypothesis.hpp"

namespace ringbench {
namespace {

using HeadScales = std::vector<float>;

// Collects hypotheses that each give the keys and values other scales.
class OtherKvScales {
 public:
  explicit OtherKvScales(const FailedTensor& failed)
      : failed_(failed),
        of_keys_(per_head_values(failed.input().inputs, TensorId::k_scale)),
        of_values_(per_head_values(failed.input().inputs, TensorId::v_scale)),
        tried_({{of_keys_, of_values_}}) {}

  HypothesisGroups finish() { return std::move(groups_); }

  // The names of the scales go between `before` and `after`. `change` is given a head's scale, and
  // the first head's.
  void add_changes(std::string_view before, std::string_view after,
                   const std::function<float(float own, float first)>& change) {
    const auto changed = [&](HeadScales scales) {
      const float first = scales.front();
      for (float& scale : scales) scale = change(scale, first);
      return scales;
    };
    const auto words = [&](std::string_view names) { return text("{}{}{}", before, names, after); };
    add(words("k_scale"), changed(of_keys_), of_values_);
    add(words("v_scale"), of_keys_, changed(of_values_));
    add(words("k_scale and v_scale"), changed(of_keys_), changed(of_values_));
  }

  void add_exchanges() {
    add("with k_scale and v_scale swapped", of_values_, of_keys_);
    add("with k_scale for the values too", of_keys_, of_keys_);
    add("with v_scale for the keys too", of_values_, of_values_);
  }

 private:
  void add(const std::string& words, const HeadScales& of_keys, const HeadScales& of_values) {
    if (!tried_.emplace(of_keys, of_values).second) return;
    Inputs inputs = failed_.input().inputs;
    const auto reader = [](const HeadScales& scales) {
      return [scales](const RowId& row, std::span<float> value) { value[0] = scales[row.head]; };
    };
    inputs.at(TensorId::k_scale).stored = reader(of_keys);
    inputs.at(TensorId::v_scale).stored = reader(of_values);
    std::string description = "attention " + words;
    if (failed_.tensor == TensorId::lse && failed_.input().has_output(TensorId::out) &&
        !failed_.result.has_failed(TensorId::out))
      description += ", in the LSE alone";
    groups_.push_back({other_case(failed_, description, failed_.c(), std::move(inputs))});
  }

  const FailedTensor& failed_;
  HeadScales of_keys_, of_values_;
  std::set<std::pair<HeadScales, HeadScales>> tried_;
  HypothesisGroups groups_;
};

// The columns of K beyond V's hold the rotary embedding. Zeros in q take them out of the scores.
Inputs without_rotary_columns(const CheckInput& input) {
  Inputs inputs = input.inputs;
  inputs.at(TensorId::q).stored = [&input](const RowId& row, std::span<float> values) {
    input.inputs.at(TensorId::q).read(row, values);
    std::ranges::fill(values.subspan(input.c().value_dim), 0);
  };
  return inputs;
}

}  // namespace

HypothesisGroups wrong_kv_scales(const FailedTensor& failed) {
  if (!failed.c().has_fp8_kv()) return {};
  OtherKvScales scales(failed);
  scales.add_changes("without ", "", [](float, float) { return 1.0F; });
  scales.add_exchanges();
  scales.add_changes("with ", " applied twice", [](float own, float) { return own * own; });
  scales.add_changes("that divides by ", " in place of multiplying",
                     [](float own, float) { return 1 / own; });
  scales.add_changes("with the first KV head's ", " for every head",
                     [](float, float first) { return first; });
  return scales.finish();
}

HypothesisGroups latent_mistakes(const FailedTensor& failed) {
  const Case& c = failed.c();
  const int64_t rotary = c.head_dim - c.value_dim;
  if (!c.latent || rotary == 0) return {};
  Inputs shifted = failed.input().inputs;
  shifted[TensorId::v] = values_in_keys(c, shifted, rotary);
  const std::string unrotated =
      text("attention whose scores leave out the last {} of q and k, which are the rotary ones",
           counted(rotary, "column"));
  Case narrower = c;
  narrower.scale = 1 / std::sqrt(c.value_dim);
  const Inputs inputs = without_rotary_columns(failed.input());
  return {{other_case(failed,
                      text("attention that takes V from the last {} of K, not the first",
                           counted(c.value_dim, "column")),
                      c, std::move(shifted))},
          {other_case(failed, unrotated, c, inputs)},
          {other_case(failed, text("{}, and have a scale of 1/sqrt({})", unrotated, c.value_dim),
                      narrower, inputs)}};
}

}  // namespace ringbench
