#include "tool/check/conventions.hpp"

#include <cmath>
#include <numbers>

#include "reference/vectors.hpp"
#include "tool/base/lists.hpp"
#include "tool/base/text.hpp"
#include "tool/check/dequantising.hpp"
#include "tool/problem/names.hpp"
#include "tool/verify/nonzero_rows.hpp"

namespace ringbench {
namespace {

constexpr size_t kProbedRows = 16;

// The mean of the rows' squared errors, each over its bound, if the files held `input`'s results.
double misfit(const CheckResult& result, const CheckInput& input, TensorId tensor,
              const std::vector<RowId>& queries, ParallelFor& parallel) {
  const Oracle oracle(input.c(), result.rounding,
                      dequantised(input.c(), input.inputs, input.dequantising),
                      reference::mask_of(input.mask), result.survey.nonzero_dout_rows, parallel);
  const Expected expected = oracle.of_queries(queries);
  std::vector<float> values(shape_of(input.c(), tensor).dim);
  double sum = 0;
  for (size_t i = 0; i < queries.size(); ++i) {
    input.outputs.at(tensor).read(queries[i], values);
    const ExpectedRow& row = expected.at(tensor)[i];
    if (const double error = row_error(values, row); error > 0)
      sum += reference::square(error / row.bound);
  }
  return sum / static_cast<double>(queries.size());
}

// The same mask, but with the padding in `real_keys` alone and its queries attending.
reference::MaskRules with_attending_padding(reference::MaskRules rules) {
  rules.padded_queries_attend = true;
  const bool lengths_are_of_keys_alone =
      rules.queries != rules.keys || !rules.query_lengths.empty();
  if (lengths_are_of_keys_alone || !rules.documents.empty() || !rules.real_keys.empty())
    return rules;
  for (const int64_t length : std::exchange(rules.lengths, {})) {
    std::vector<bool>& real = rules.real_keys.emplace_back(length, true);
    real.resize(rules.keys, false);
  }
  return rules;
}

// A large number that is added to all of a query's scores leaves its softmax as it was. One that is
// larger still swallows the scores, which makes the weights equal.
enum class Scores { kept, swallowed };

reference::AddBias pattern_with_keys_for(const CheckInput& input, const std::vector<RowId>& queries,
                                         Scores scores) {
  return [pattern = input.mask.pattern, queries, scores, c = input.c(), inputs = input.inputs](
             const reference::Row& query, int64_t first, std::span<double> bias) {
    if (!std::ranges::binary_search(queries, from_reference(query)))
      return pattern(query, first, bias);
    if (scores == Scores::kept) return;
    std::vector<float> q(c.head_dim), k(c.head_dim);
    inputs.at(TensorId::q).read(from_reference(query), q);
    for (int64_t i = 0; i < std::ssize(bias); ++i) {
      inputs.at(TensorId::k).read({query.batch, first + i, query.head / c.group()}, k);
      for (size_t d = 0; d < q.size(); ++d) bias[i] -= c.scale * q[d] * k[d];
    }
  };
}

// The kernel multiplies the tensor by `factor` and rounds it, and takes that for `meant`.
void scale_and_round(CheckInput& input, TensorId tensor, double factor, double meant) {
  InputTensor& scaled = input.inputs.at(tensor);
  scaled.stored = [original = scaled, factor, meant](const RowId& row, std::span<float> values) {
    original.read(row, values);
    for (float& value : values) {
      const float rounded = round_to(original.dtype, value * static_cast<float>(factor));
      value = static_cast<float>(rounded / meant);
    }
  };
  scaled.dtype = DType::fp32;
}

std::string scaling_note(const Case& c, const std::vector<TensorId>& tensors, std::string_view by) {
  return text(
      "The results show that {} {} multiplied by {} and rounded to {} before the scores. That is a "
      "correct way to scale them, so they were judged as such.",
      join(names_of(tensors), " and "), tensors.size() == 1 ? "was" : "were", by, name_of(c.dtype));
}

std::vector<Convention> scaling_conventions(const CheckInput& input) {
  const Case& c = input.c();
  std::vector<Convention> all;
  const auto add = [&](const std::vector<TensorId>& tensors, std::string_view by, double factor,
                       double meant) {
    if (c.has_fp8_kv() && tensors.back() == TensorId::k) return;  // Its own scale comes first.
    int exponent = 0;
    if (!std::isnormal(meant) || std::abs(std::frexp(meant, &exponent)) == 0.5) return;
    all.push_back({.note = scaling_note(c, tensors, by), .input = input});
    for (const TensorId tensor : tensors) scale_and_round(all.back().input, tensor, factor, meant);
  };
  const auto rounded = [&](double x) { return round_to(c.dtype, static_cast<float>(x)); };
  const double in_base_2 = c.scale * std::numbers::log2e;
  const double root = std::sqrt(c.scale);
  for (const TensorId tensor : {TensorId::q, TensorId::k}) {
    add({tensor}, "the scale", c.scale, c.scale);
    add({tensor}, "the rounded scale", rounded(c.scale), c.scale);
    add({tensor}, "the scale times log2(e)", in_base_2, in_base_2);
  }
  add({TensorId::q, TensorId::k}, "the root of the scale", root, root);
  return all;
}

// A kernel that attends to the stored fp8 keys may give their scale to q.
std::vector<Convention> key_scale_conventions(const CheckInput& input) {
  const Case& c = input.c();
  if (!c.has_fp8_kv() || input.dequantising != Dequantising::exact) return {};
  const std::vector<float> scales = per_head_values(input.inputs, TensorId::k_scale);
  if (!std::ranges::all_of(scales, [](float scale) { return std::isnormal(scale); })) return {};
  std::vector<Convention> all;
  for (const auto& [by, factor] :
       {std::pair("k_scale", 1.0), std::pair("k_scale times the scale", c.scale)}) {
    all.push_back({.note = scaling_note(c, {TensorId::q}, by), .input = input});
    InputTensor& q = all.back().input.inputs.at(TensorId::q);
    q.stored = [original = q, scales, factor, group = c.group()](const RowId& row,
                                                                 std::span<float> values) {
      original.read(row, values);
      const auto both = static_cast<float>(factor * scales[row.head / group]);
      for (float& value : values) value = round_to(original.dtype, value * both) / both;
    };
    q.dtype = DType::fp32;
  }
  return all;
}

// A kernel that dequantises may also scale q.
std::vector<Convention> rounding_conventions(const CheckInput& input) {
  std::vector<Convention> all = scaling_conventions(input);
  std::ranges::move(key_scale_conventions(input), std::back_inserter(all));
  for (const Convention& dequantising : dequantising_conventions(input)) {
    all.push_back(dequantising);
    for (Convention& both : scaling_conventions(dequantising.input)) {
      both.note = text("{} {}", dequantising.note, both.note);
      all.push_back(std::move(both));
    }
  }
  return all;
}

}  // namespace

std::vector<Convention> dequantising_conventions(const CheckInput& input) {
  std::vector<Convention> all;
  for (const Dequantising how : inexact_dequantisings(input)) {
    all.push_back(
        {.note = text("The results show that k and v were multiplied by their {}scales and rounded "
                      "to {} before attention. That is a correct way to dequantise them, so they "
                      "were judged as such.",
                      how == Dequantising::rounds_scales_and_products ? "rounded " : "",
                      name_of(input.c().dtype)),
         .input = input});
    all.back().input.dequantising = how;
  }
  return all;
}

std::optional<Convention> attending_padding(const CheckResult& surveyed, ParallelFor& parallel) {
  const CheckInput& input = surveyed.input;
  const bool has_padding = !input.mask.real_keys.empty() || !input.mask.lengths.empty();
  const TensorId witness = input.has_output(TensorId::out) ? TensorId::out : TensorId::dq;
  if (!input.c().backward || !has_padding || !input.has_output(witness)) return {};

  Convention convention{.note =
                            "The padded queries attend to the real keys, as in transformers, "
                            "and their dout is not zero. So they were judged like any others.",
                        .input = input};
  convention.input.mask = with_attending_padding(input.mask);
  const reference::Mask mask = reference::mask_of(convention.input.mask);
  std::vector<RowId> rows =
      nonzero_query_rows(input.inputs.at(TensorId::dout), convention.input.mask, parallel);
  std::erase_if(rows, [&](const RowId& row) {
    return surveyed.survey.kinds.of_query(row) != RowKind::padding ||
           !mask.sees_any(to_reference(row));
  });
  if (rows.empty()) return {};
  if (misfit(surveyed, convention.input, witness, evenly_from(rows, kProbedRows), parallel) <= 1)
    return convention;
  return {};
}

std::optional<Convention> attending_without_keys(const CheckResult& failed, ParallelFor& parallel) {
  const CheckInput& input = failed.input;
  if (!input.c().backward || !input.mask_is_added || !input.has_output(TensorId::out)) return {};
  std::vector<RowId> rows =
      nonzero_query_rows(input.inputs.at(TensorId::dout), input.mask, parallel);
  std::erase_if(rows, [&](const RowId& row) {
    return failed.survey.kinds.of_query(row) != RowKind::sees_no_key;
  });
  if (rows.empty()) return {};
  Convention convention{
      .note =
          "Queries whose keys are all masked attend to every key, as they do under a float "
          "mask in PyTorch, and their dout is not zero. So they were judged like any others.",
      .input = input};
  for (const Scores scores : {Scores::swallowed, Scores::kept}) {
    convention.input.mask.pattern = pattern_with_keys_for(input, rows, scores);
    if (misfit(failed, convention.input, TensorId::out, evenly_from(rows, kProbedRows), parallel) <=
        1)
      return convention;
  }
  return {};
}

std::optional<Convention> scaling_before_rounding(const CheckResult& failed,
                                                  ParallelFor& parallel) {
  // An error of rounding's size cannot bring a wrong result this much closer by chance.
  constexpr double kClearlyCloser = 0.8;
  const CheckInput& input = failed.input;
  if (!is_narrower_than_fp32(input.c().dtype)) return {};
  for (const TensorId witness : {TensorId::lse, TensorId::out, TensorId::dq}) {
    if (!input.has_output(witness) || failed.sample.queries.empty()) continue;
    // An LSE that was saved in 16 bits is too coarse to tell.
    if (witness == TensorId::lse && is_narrower_than_fp32(failed.rounding.lse_saved_as)) continue;
    std::vector<RowId> rows = failed.tensors.at(witness).wrong;
    if (rows.empty() && witness == TensorId::dq) rows = *failed.survey.nonzero_dout_rows;
    if (rows.empty()) rows = failed.sample.queries;
    rows = evenly_from(rows, kProbedRows);
    double least = kClearlyCloser * misfit(failed, input, witness, rows, parallel);
    std::optional<Convention> best;
    for (Convention& convention : rounding_conventions(input)) {
      const double own = misfit(failed, convention.input, witness, rows, parallel);
      if (own < least && own <= 1) {
        least = own;
        best = std::move(convention);
      }
    }
    return best;
  }
  return {};
}

}  // namespace ringbench
