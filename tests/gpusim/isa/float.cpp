// Floating-point arithmetic. Approximate instructions are exact here, except for tanh, whose error
// is large enough to matter.
#include <cmath>

#include "tests/gpusim/core/subnormal.hpp"
#include "tests/gpusim/isa/halves.hpp"
#include "tests/gpusim/isa/lanewise.hpp"

namespace gpusim {
namespace {

// These prefer a number to NaN, as fmin and fmax do, but unlike those they vectorise.
template <class T>
T minimum(T a, T b) {
  const T lesser = a < b ? a : b;
  return std::isnan(b) ? a : lesser;
}

template <class T>
T maximum(T a, T b) {
  const T greater = a > b ? a : b;
  return std::isnan(b) ? a : greater;
}

// PTX allows a relative error of 2^-11. Rounding to 12 bits makes up to half of that.
float approximate_tanh(float x) {
  if (std::isnan(x)) return x;
  return std::bit_cast<float>((std::bit_cast<uint32_t>(std::tanh(x)) + 0x800) & ~0xfffU);
}

// expf rounds towards minus infinity to split its argument. A product of floats is exact in a
// double, and `lost` is exactly what the sum then drops.
float fma_rounding_down(float a, float b, float c) {
  const double product = double{a} * b;
  const double sum = product + c;
  const double from_c = sum - product;
  const double lost = (product - (sum - from_c)) + (c - from_c);
  const auto nearest = static_cast<float>(sum);
  const bool too_high = nearest > sum || (nearest == sum && lost < 0);
  return too_high ? std::nextafter(nearest, -INFINITY) : nearest;
}

GPUSIM_VECTORISED void fused_multiply_add(Warp& warp, const Instruction& instruction) {
  const auto fma = [](float a, float b, float c) { return std::fma(a, b, c); };
  Lanewise<std::remove_const_t<decltype(fma)>>::run(warp, instruction);
}

// Defines the plain form, and the .ftz one, which takes subnormal numbers for zero.
template <class Operation, class... Inputs>
void define_f32(Table& table, const std::string& name, Operation operation, float (*)(Inputs...)) {
  define(table, name + ".f32", operation);
  define(table, name + ".ftz.f32",
         [](Inputs... x) { return flush_subnormal(Operation()(flush_subnormal(x)...)); });
}

template <class T, class Operation>
void define_float(Table& table, const std::string& name, Operation operation) {
  if constexpr (std::is_same_v<T, float>) {
    define_f32(table, name, operation, +operation);
  } else {
    define(table, name + ".f64", operation);
  }
}

template <class T>
void add_basic(Table& table) {
  define_float<T>(table, "add{,.rn}", [](T a, T b) { return a + b; });
  define_float<T>(table, "sub{,.rn}", [](T a, T b) { return a - b; });
  define_float<T>(table, "mul{,.rn}", [](T a, T b) { return a * b; });
  define_float<T>(table, "fma.rn", [](T a, T b, T c) { return std::fma(a, b, c); });
  define_float<T>(table, "div.{rn,full,approx}", [](T a, T b) { return a / b; });
  define_float<T>(table, "rcp.{rn,approx}", [](T a) { return 1 / a; });
  define_float<T>(table, "sqrt.{rn,approx}", [](T a) { return std::sqrt(a); });
  define_float<T>(table, "neg", [](T a) { return -a; });
  define_float<T>(table, "abs", [](T a) { return std::fabs(a); });
  define_float<T>(table, "min", [](T a, T b) { return minimum(a, b); });
  define_float<T>(table, "max", [](T a, T b) { return maximum(a, b); });
  define_float<T>(table, "copysign", [](T sign, T size) { return std::copysign(size, sign); });
}

// A lone 16-bit value is a pair whose upper half nobody reads.
template <class Format, class Operation, class... Pairs>
void define_halves(Table& table, const std::string& name, Operation, Pairs...) {
  define(table, name + Format::kSuffix + "{,x2}", [](Pairs... x) {
    return make_pair<Format>(Operation()(low_half<Format>(x)...),
                             Operation()(high_half<Format>(x)...));
  });
}

template <class Format>
void add_half_arithmetic(Table& table) {
  constexpr uint32_t kPair = 0;
  define_halves<Format>(table, "add{,.rn}", std::plus(), kPair, kPair);
  define_halves<Format>(table, "sub{,.rn}", std::minus(), kPair, kPair);
  define_halves<Format>(table, "mul{,.rn}", std::multiplies(), kPair, kPair);
  const auto fma = [](float a, float b, float c) { return a * b + c; };  // the product is exact
  define_halves<Format>(table, "fma.rn", fma, kPair, kPair, kPair);
}

}  // namespace

void add_float_arithmetic(Table& table) {
  add_basic<float>(table);
  add_basic<double>(table);
  add_half_arithmetic<Bf16>(table);
  add_half_arithmetic<Fp16>(table);
  define_float<float>(table, "ex2.approx", [](float a) { return std::exp2(a); });
  define_float<float>(table, "lg2.approx", [](float a) { return std::log2(a); });
  define_float<float>(table, "rsqrt.approx", [](float a) { return 1 / std::sqrt(a); });
  define(table, "tanh.approx.f32", [](float a) { return approximate_tanh(a); });
  define(table, "fma.rm.f32", [](float a, float b, float c) { return fma_rounding_down(a, b, c); });
  table.add("fma.rn.f32", {.run = fused_multiply_add, .outputs = 1});
}

}  // namespace gpusim
