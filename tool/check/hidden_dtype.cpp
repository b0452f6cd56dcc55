#include "tool/check/hidden_dtype.hpp"

#include <cmath>

#include "kernels/random.hpp"
#include "tool/problem/dtypes.hpp"

namespace ringbench {
namespace {

// Adds the finite values of some rows, other than zeros.
void add_scattered_values(std::vector<float>& found, const CheckInput& input, TensorId tensor) {
  constexpr int64_t kMostRows = 4096;
  const Shape shape = shape_of(input.c(), tensor);
  const int64_t rows = shape.batch * shape.rows * shape.heads;
  std::vector<float> values(shape.dim);
  for (int64_t n = 0; n < std::min(rows, kMostRows); ++n) {
    const int64_t i = rows <= kMostRows ? n : static_cast<int64_t>(derive(0, n) % rows);
    const int64_t token = i / shape.heads;
    input.outputs.at(tensor).read({token / shape.rows, token % shape.rows, i % shape.heads},
                                  values);
    std::ranges::copy_if(values, std::back_inserter(found),
                         [](float value) { return value != 0 && std::isfinite(value); });
  }
}

std::optional<DType> dtype_holding(const std::vector<float>& values, DType coarser_than) {
  for (const DTypeTraits& row : kDTypes) {
    if (row.is_only_for_kv || row.unit_roundoff <= unit_roundoff(coarser_than)) continue;
    if (std::ranges::all_of(values, [&](float x) { return round_to(row.dtype, x) == x; }))
      return row.dtype;
  }
  return {};
}

}  // namespace

std::optional<DType> coarser_dtype(const CheckInput& input, TensorId tensor) {
  constexpr size_t kFewestValues = 16;
  std::vector<float> values;
  add_scattered_values(values, input, tensor);
  if (values.size() < kFewestValues) return {};
  return dtype_holding(values, dtype_of(input.c(), tensor));
}

std::optional<DType> hidden_dtype(const CheckInput& input) {
  if (is_narrower_than_fp32(input.c().dtype)) return {};
  std::vector<float> values;
  for (const auto& output : input.outputs) {
    if (traits_of(output.first).elements == TensorElements::case_dtype)
      add_scattered_values(values, input, output.first);
  }
  if (values.empty()) return {};
  return dtype_holding(values, DType::fp32);
}

}  // namespace ringbench
