// Logic, shifts, bit fields and moves between registers.
#include <algorithm>

#include "tests/gpusim/isa/lanewise.hpp"

namespace gpusim {
namespace {

template <class U>
constexpr uint32_t kBits = 8 * sizeof(U);

template <class U>
U shift_left(U a, uint32_t n) {
  return n < kBits<U> ? static_cast<U>(a << n) : 0;
}

template <class T>
T shift_right(T a, uint32_t n) {
  if constexpr (std::is_signed_v<T>) return a >> std::min(n, kBits<T> - 1);
  return n < kBits<T> ? a >> n : 0;
}

template <class U>
U low_bits(uint32_t count) {
  return shift_left<U>(1, count) - 1;
}

// A signed field is extended from its last bit, or from the source's if it runs off the end.
template <class T>
T extract_field(T a, uint32_t position, uint32_t length) {
  using U = std::make_unsigned_t<T>;
  const U mask = low_bits<U>(length & 0xff);
  const U field = shift_right(a, position & 0xff) & mask;
  const bool negative = std::is_signed_v<T> && (field & ~(mask >> 1)) != 0;
  return negative ? field | ~mask : field;
}

template <class U>
U insert_field(U field, U into, uint32_t position, uint32_t length) {
  const U mask = shift_left(low_bits<U>(length & 0xff), position & 0xff);
  return (into & ~mask) | (shift_left(field, position & 0xff) & mask);
}

uint64_t join(uint32_t low, uint32_t high) { return uint64_t{high} << 32 | low; }

// Each nibble of `selector` picks one of eight bytes, or with its top bit that byte's sign.
uint32_t permute(uint32_t low, uint32_t high, uint32_t selector) {
  uint32_t result = 0;
  for (int i = 0; i < 4; ++i, selector >>= 4) {
    uint32_t byte = join(low, high) >> (8 * (selector & 7)) & 0xff;
    if ((selector & 8) != 0) byte = (byte >> 7) * 0xff;
    result |= byte << (8 * i);
  }
  return result;
}

uint32_t look_up(uint32_t a, uint32_t b, uint32_t c, uint32_t truth_table) {
  uint32_t result = 0;
  for (int row = 0; row < 8; ++row) {
    const uint32_t match =
        ((row & 4) != 0 ? a : ~a) & ((row & 2) != 0 ? b : ~b) & ((row & 1) != 0 ? c : ~c);
    result |= match & (0 - (truth_table >> row & 1));
  }
  return result;
}

// Predicates and 16-bit values ignore the upper bits of their slot, so they share the 32-bit rules.
template <class U>
void add_logic(Table& table, const std::string& type) {
  define(table, "and" + type, [](U a, U b) { return a & b; });
  define(table, "or" + type, [](U a, U b) { return a | b; });
  define(table, "xor" + type, [](U a, U b) { return a ^ b; });
  define(table, "not" + type, [](U a) { return ~a; });
}

template <class U>
void add_shifts(Table& table) {
  using S = std::make_signed_t<U>;
  const std::string bits = std::to_string(kBits<U>);
  define(table, "shl.b" + bits, [](U a, uint32_t n) { return shift_left(a, n); });
  define(table, "shr.{b,u}" + bits, [](U a, uint32_t n) { return shift_right(a, n); });
  define(table, "shr.s" + bits, [](S a, uint32_t n) { return shift_right(a, n); });
}

template <class U>
void add_fields(Table& table) {
  using S = std::make_signed_t<U>;
  using N = uint32_t;
  const std::string bits = std::to_string(kBits<U>);
  define(table, "bfe.u" + bits, [](U a, N at, N length) { return extract_field(a, at, length); });
  define(table, "bfe.s" + bits, [](S a, N at, N length) { return extract_field(a, at, length); });
  define(table, "bfi.b" + bits, [](U a, U b, N at, N n) { return insert_field(a, b, at, n); });
  define(table, "popc.b" + bits, [](U a) { return std::popcount(a); });
  define(table, "clz.b" + bits, [](U a) { return std::countl_zero(a); });
}

template <class Whole, class Part>
[[gnu::flatten]] void pack(Warp& warp, const Instruction& instruction) {
  const auto operands = instruction.operands;
  warp.set(operands[0], [&](int lane) {
    Whole whole = 0;
#pragma GCC unroll 4
    for (uint32_t i = 0; i * kBits<Part> < kBits<Whole>; ++i) {
      whole |= Whole{warp.get<Part>(operands[1 + i], lane)} << (i * kBits<Part>);
    }
    return whole;
  });
}

template <class Whole, class Part>
[[gnu::flatten]] void unpack(Warp& warp, const Instruction& instruction) {
  const Slot whole = instruction.last();
  for (int i = 0; i < instruction.outputs; ++i) {
    warp.set(instruction.operands[i], [&](int lane) {
      return static_cast<Part>(warp.get<Whole>(whole, lane) >> (i * kBits<Part>));
    });
  }
}

// One side of a mov may be a vector of the other's parts.
template <class Whole, class Half, class Quarter>
bool refine_move(Form& form, Instruction& instruction) {
  const bool halves = instruction.count == 3;
  if (form.operands().front().braced) {
    instruction.outputs = instruction.count - 1;
    instruction.run = halves ? unpack<Whole, Half> : unpack<Whole, Quarter>;
  } else {
    instruction.run = halves ? pack<Whole, Half> : pack<Whole, Quarter>;
  }
  if (instruction.count == 2) instruction.run = pack<Whole, Whole>;
  return true;
}

}  // namespace

void add_bit_operations(Table& table) {
  using U = uint32_t;
  add_logic<uint32_t>(table, ".{pred,b16,b32}");
  add_logic<uint64_t>(table, ".b64");
  add_shifts<uint16_t>(table);
  add_shifts<uint32_t>(table);
  add_shifts<uint64_t>(table);
  add_fields<uint32_t>(table);
  add_fields<uint64_t>(table);

  define(table, "shf.l.wrap.b32", [](U a, U b, U n) -> U { return join(a, b) << n % 32 >> 32; });
  define(table, "shf.r.wrap.b32", [](U a, U b, U n) -> U { return join(a, b) >> n % 32; });
  define(table, "prmt.b32", [](U a, U b, U selector) { return permute(a, b, selector); });
  define(table, "lop3.b32", [](U a, U b, U c, U truth) { return look_up(a, b, c, truth); });

  table.add("mov.{pred,b16,s16,u16}", {.run = pack<U, U>, .outputs = 1});
  table.add("mov" + any_suffix<U>(), {.outputs = 1, .refine = refine_move<U, uint16_t, uint8_t>});
  table.add("mov" + any_suffix<uint64_t>(),
            {.outputs = 1, .refine = refine_move<uint64_t, U, uint16_t>});
}

}  // namespace gpusim
