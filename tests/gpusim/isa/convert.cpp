// cvt, between numeric types, and cvta, between address spaces.
#include <cmath>
#include <limits>

#include "tests/gpusim/isa/halves.hpp"
#include "tests/gpusim/isa/lanewise.hpp"

namespace gpusim {
namespace {

enum Rounding : uint32_t { kNearest, kTowardsZero, kDown, kUp };

constexpr std::pair<const char*, Rounding> kRoundings[] = {
    {"cvt.rni", kNearest}, {"cvt.rzi", kTowardsZero}, {"cvt.rmi", kDown}, {"cvt.rpi", kUp}};

float round_to_integer(float x, uint32_t rounding) {
  if (rounding == kNearest) return std::nearbyint(x);
  if (rounding == kTowardsZero) return std::trunc(x);
  return rounding == kDown ? std::floor(x) : std::ceil(x);
}

template <class T>
T saturate(float x) {
  using Limits = std::numeric_limits<T>;
  if (std::isnan(x)) return sizeof(T) == 8 ? static_cast<T>(uint64_t{1} << 63) : 0;
  if (x <= static_cast<float>(Limits::min())) return Limits::min();
  return x >= static_cast<float>(Limits::max()) ? Limits::max() : static_cast<T>(x);
}

// A slot holds a narrow value in its low bits, so only the source's type and the target's size
// matter.
template <class From>
void add_from_integer(Table& table) {
  const std::string from = suffix<From>();
  define(table, "cvt.{s,u}{16,32}" + from, [](From a) { return static_cast<uint32_t>(+a); });
  define(table, "cvt.{s,u}64" + from, [](From a) { return static_cast<uint64_t>(+a); });
  define(table, "cvt.rn.f32" + from, [](From a) { return static_cast<float>(a); });
  define(table, "cvt.rn.f64" + from, [](From a) { return static_cast<double>(a); });
}

template <class... Signed>
void add_from_integers(Table& table) {
  (add_from_integer<Signed>(table), ...);
  (add_from_integer<std::make_unsigned_t<Signed>>(table), ...);
}

template <class To>
void add_to_integer(Table& table) {
  for (const auto& [name, rounding] : kRoundings) {
    define(
        table, name + suffix<To>() + ".f32",
        [](float a, uint32_t how) { return saturate<To>(round_to_integer(a, how)); }, rounding);
  }
}

template <class Format>
void add_half_conversions(Table& table) {
  const std::string half = Format::kSuffix;
  define(table, "cvt.f32" + half, [](uint16_t a) { return Format::widen(a); });
  define(table, "cvt.rn" + half + ".f32", [](float a) { return Format::narrow(a); });
  define(table, "cvt.rn" + half + "x2.f32",
         [](float high, float low) { return make_pair<Format>(low, high); });
}

void add_address_space(Table& table, const std::string& name, Space space) {
  const auto add = [](uint64_t address, uint64_t shift) { return address + shift; };
  define(table, "cvta." + name + ".u64", add, window(space));
  define(table, "cvta.to." + name + ".u64", add, 0 - window(space));
}

}  // namespace

void add_conversions(Table& table) {
  add_from_integers<int8_t, int16_t, int32_t, int64_t>(table);
  add_to_integer<int32_t>(table);
  add_to_integer<uint32_t>(table);
  add_to_integer<int64_t>(table);
  add_half_conversions<Bf16>(table);
  add_half_conversions<Fp16>(table);
  for (const auto& [name, rounding] : kRoundings) {
    const auto round = [](float a, uint32_t how) { return round_to_integer(a, how); };
    define(table, name + std::string(".f32.f32"), round, rounding);
  }
  define(table, "cvt.sat.f32.f32", [](float a) { return a > 0 ? (a < 1 ? a : 1.0F) : 0.0F; });
  define(table, "cvt.f64.f32", [](float a) { return double{a}; });
  define(table, "cvt.rn.f32.f64", [](double a) { return static_cast<float>(a); });

  add_address_space(table, "global", Space::global);
  add_address_space(table, "shared", Space::shared);
  add_address_space(table, "local", Space::local);
  add_address_space(table, "param", Space::param);
}

}  // namespace gpusim
