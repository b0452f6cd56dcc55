#include "tool/check/dequantising.hpp"

#include <cmath>

#include "tool/problem/dtypes.hpp"

namespace ringbench {
namespace {

InputTensor scaled_and_rounded(const InputTensor& stored, const std::vector<float>& scales,
                               DType dtype) {
  const auto read = [stored, scales](const RowId& row, std::span<float> values) {
    stored.read(row, values);
    for (float& value : values) value *= scales[row.head];
  };
  return {.shape = stored.shape, .dtype = dtype, .stored = read};
}

}  // namespace

std::vector<Dequantising> inexact_dequantisings(const CheckInput& input) {
  const Case& c = input.c();
  if (!c.has_fp8_kv() || !is_narrower_than_fp32(c.dtype) ||
      input.dequantising != Dequantising::exact)
    return {};
  std::vector<Dequantising> ways;
  for (const TensorId tensor : {TensorId::k_scale, TensorId::v_scale}) {
    for (const float scale : per_head_values(input.inputs, tensor)) {
      if (round_to(c.dtype, scale) != scale)
        return {Dequantising::rounds_products, Dequantising::rounds_scales_and_products};
      int exponent = 0;
      if (std::abs(std::frexp(scale, &exponent)) != 0.5F) ways = {Dequantising::rounds_products};
    }
  }
  return ways;
}

Inputs dequantised(const Case& c, Inputs inputs, Dequantising how) {
  using enum TensorId;
  if (how == Dequantising::exact) return inputs;
  if (!inputs.contains(v)) inputs[v] = values_in_keys(c, inputs, 0);
  for (const auto& [tensor, scale] : {std::pair(k, k_scale), std::pair(v, v_scale)}) {
    std::vector<float> scales = per_head_values(inputs, scale);
    if (how == Dequantising::rounds_scales_and_products) {
      for (float& value : scales) value = round_to(c.dtype, value);
    }
    inputs.at(tensor) = scaled_and_rounded(inputs.at(tensor), scales, c.dtype);
    inputs.erase(scale);
  }
  return inputs;
}

InputTensor values_in_keys(const Case& c, const Inputs& inputs, int64_t first_column) {
  const auto read = [keys = inputs.at(TensorId::k), first_column](const RowId& row,
                                                                  std::span<float> values) {
    std::array<float, kMaxHeadDim> key{};
    keys.read(row, std::span(key).first(keys.shape.dim));
    std::copy_n(key.begin() + first_column, values.size(), values.begin());
  };
  return {.shape = shape_of(c, TensorId::v), .stored = read};
}

}  // namespace ringbench
