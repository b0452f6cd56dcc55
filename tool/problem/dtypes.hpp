// The table of dtypes says what each is called, and how it rounds. Their sizes and conversions are
// in kernels/dtype.hpp, because device code needs them too.
//
// A choice among dtypes is a switch with no default, so the compiler lists those places when a
// dtype is added. A search for "= DType::" finds the code that treats one dtype specially.
#pragma once

#include <array>
#include <string_view>

#include "kernels/dtype.hpp"

namespace ringbench {

struct DTypeTraits {
  DType dtype;
  std::string_view name;
  std::array<std::string_view, 3> other_names;  // An empty one is unused.
  // Half the gap between neighbouring values, relative to the smaller of them.
  double unit_roundoff;
  // The largest absolute error of rounding a tiny weight. For fp16 it is half the smallest number.
  // The others have a wider range, and may drop weights that can never matter.
  double underflow;
  // The error that a kernel's exp() may have, in roundings of fp32. 16-bit kernels may use a short
  // polynomial.
  double exp_roundings;
  // The default atol and rtol of allclose, for values of ordinary size.
  double default_tolerance;
  bool runs_on_gpus;
  bool is_only_for_kv = false;  // No query, result or gradient has it.
};

// The rows are in the order of the enum.
inline constexpr std::array kDTypes = {
    DTypeTraits{.dtype = DType::bf16,
                .name = "bf16",
                .other_names = {"bfloat16"},
                .unit_roundoff = 0x1p-8,
                .underflow = 0x1p-64,
                .exp_roundings = 192,
                .default_tolerance = 2e-2,
                .runs_on_gpus = true},
    DTypeTraits{.dtype = DType::fp16,
                .name = "fp16",
                .other_names = {"float16", "half"},
                .unit_roundoff = 0x1p-11,
                .underflow = 0x1p-25,
                .exp_roundings = 192,
                .default_tolerance = 2.5e-3,
                .runs_on_gpus = true},
    DTypeTraits{.dtype = DType::fp32,
                .name = "fp32",
                .other_names = {"float32"},
                .unit_roundoff = 0x1p-24,
                .underflow = 0x1p-64,
                .exp_roundings = 64,
                .default_tolerance = 1e-4,
                .runs_on_gpus = false},
    // The reference takes the stored values as exact, and kernels widen them, so only the size and
    // the roundoff of this row are used.
    DTypeTraits{.dtype = DType::fp8,
                .name = "fp8",
                .other_names = {"e4m3", "fp8_e4m3", "float8_e4m3fn"},
                .unit_roundoff = 0x1p-4,
                .underflow = 0x1p-10,
                .exp_roundings = 0,
                .default_tolerance = 0,
                .runs_on_gpus = true,
                .is_only_for_kv = true},
};

constexpr const DTypeTraits& traits_of(DType dtype) {
  return kDTypes.at(static_cast<size_t>(dtype));
}

constexpr bool dtypes_are_in_enum_order() {
  for (const DTypeTraits& row : kDTypes) {
    if (&traits_of(row.dtype) != &row) return false;
  }
  return true;
}
static_assert(dtypes_are_in_enum_order());

constexpr double unit_roundoff(DType dtype) { return traits_of(dtype).unit_roundoff; }

constexpr bool is_narrower_than_fp32(DType dtype) { return size_of(dtype) < size_of(DType::fp32); }

}  // namespace ringbench
