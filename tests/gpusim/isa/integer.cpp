// Integer arithmetic. It wraps, so it is done without sign wherever the sign makes no difference.
#include <algorithm>

#include "tests/gpusim/isa/lanewise.hpp"

namespace gpusim {
namespace {

// C++ would promote 16 bits to a signed int, whose products overflow.
template <class U>
U low_product(U a, U b) {
  return static_cast<U>(1U * a * b);
}

template <class U>
void add_modular(Table& table) {
  const std::string type = ".{s,u}" + std::to_string(8 * sizeof(U));
  define(table, "add" + type, [](U a, U b) -> U { return a + b; });
  define(table, "sub" + type, [](U a, U b) -> U { return a - b; });
  define(table, "neg" + type, [](U a) -> U { return 0 - a; });
  define(table, "abs" + type, [](U a) -> U { return std::make_signed_t<U>(a) < 0 ? 0 - a : a; });
  define(table, "mul.lo" + type, [](U a, U b) { return low_product(a, b); });
  define(table, "mad.lo" + type, [](U a, U b, U c) -> U { return low_product(a, b) + c; });
}

// Division by zero gives an unspecified value on the GPU and must not trap here; nor may the
// quotient that overflows, so both are worked out apart.
template <class T>
T quotient(T a, T b) {
  using U = std::make_unsigned_t<T>;
  if (std::is_signed_v<T> && b == T(-1)) return static_cast<T>(0 - static_cast<U>(a));
  return b == 0 ? T(-1) : a / b;
}

// `Wide` has twice the bits of T and the same sign.
template <class T, class Wide>
void add_ordered(Table& table) {
  using U = std::make_unsigned_t<T>;
  const std::string type = suffix<T>();
  define(table, "min" + type, [](T a, T b) { return std::min(a, b); });
  define(table, "max" + type, [](T a, T b) { return std::max(a, b); });
  define(table, "div" + type, [](T a, T b) { return quotient(a, b); });
  define(table, "rem" + type, [](T a, T b) -> U { return a - low_product<U>(quotient(a, b), b); });
  define(table, "mul.hi" + type, [](T a, T b) -> T { return Wide{a} * b >> (8 * sizeof(T)); });
  if constexpr (sizeof(T) < 8) {
    using Sum = std::make_unsigned_t<Wide>;
    define(table, "mul.wide" + type, [](T a, T b) -> Wide { return Wide{a} * b; });
    define(table, "mad.wide" + type, [](T a, T b, Sum c) -> Sum { return Wide{a} * b + c; });
  }
}

}  // namespace

void add_integer_arithmetic(Table& table) {
  add_modular<uint16_t>(table);
  add_modular<uint32_t>(table);
  add_modular<uint64_t>(table);
  add_ordered<int16_t, int32_t>(table);
  add_ordered<uint16_t, uint32_t>(table);
  add_ordered<int32_t, int64_t>(table);
  add_ordered<uint32_t, uint64_t>(table);
  add_ordered<int64_t, __int128_t>(table);
  add_ordered<uint64_t, __uint128_t>(table);
  define(table, "dp2a.lo.u32.u32", [](uint32_t halves, uint32_t bytes, uint32_t sum) {
    return sum + (halves & 0xffff) * (bytes & 0xff) + (halves >> 16) * (bytes >> 8 & 0xff);
  });
}

}  // namespace gpusim
