// setp and selp. A comparison is the set of outcomes for which it is true.
#include "tests/gpusim/core/subnormal.hpp"
#include "tests/gpusim/isa/lanewise.hpp"

namespace gpusim {
namespace {

constexpr uint32_t kLess = 1;
constexpr uint32_t kEqual = 2;
constexpr uint32_t kGreater = 4;
constexpr uint32_t kUnordered = 8;

constexpr std::pair<const char*, uint32_t> kComparisons[] = {
    {"eq", kEqual},        {"ne", kLess | kGreater},
    {"{lt,lo}", kLess},    {"{le,ls}", kLess | kEqual},
    {"{gt,hi}", kGreater}, {"{ge,hs}", kGreater | kEqual}};

// The form with a further predicate, or a second result, has more operands.
bool is_plain(Form& form, Instruction&) { return form.operands().size() == 3; }

// With kFlushes, subnormal numbers count as zero.
template <class T, bool kFlushes = false>
void add_setp(Table& table, const std::string& type) {
  auto holds = [](T a, T b, uint32_t outcomes) -> uint32_t {
    if constexpr (kFlushes) {
      a = flush_subnormal(a);
      b = flush_subnormal(b);
    }
    const uint32_t ordered = (a < b) * kLess | (a == b) * kEqual | (a > b) * kGreater;
    return ((ordered | (ordered == 0) * kUnordered) & outcomes) != 0;
  };
  const auto add = [&](const std::string& name, uint32_t outcomes) {
    table.add("setp." + name + type,
              {Lanewise<decltype(holds)>::run, 1, Flow::next, outcomes, is_plain});
  };
  for (const auto& [name, outcomes] : kComparisons) {
    add(name, outcomes);
    if (std::is_floating_point_v<T>) add(name + std::string("u"), outcomes | kUnordered);
  }
  if (std::is_floating_point_v<T>) {
    add("num", kLess | kEqual | kGreater);
    add("nan", kUnordered);
  }
}

template <class U>
void add_selp(Table& table, const std::string& type) {
  define(table, "selp" + type, [](U a, U b, uint32_t first) { return (first & 1) != 0 ? a : b; });
}

}  // namespace

void add_comparisons(Table& table) {
  add_setp<int16_t>(table, ".s16");
  add_setp<int32_t>(table, ".s32");
  add_setp<int64_t>(table, ".s64");
  add_setp<uint16_t>(table, ".{b,u}16");
  add_setp<uint32_t>(table, ".{b,u}32");
  add_setp<uint64_t>(table, ".{b,u}64");
  add_setp<float>(table, ".f32");
  add_setp<float, true>(table, ".ftz.f32");
  add_setp<double>(table, ".f64");
  add_selp<uint32_t>(table, ".{b,s,u,f}{16,32}");
  add_selp<uint64_t>(table, ".{b,s,u,f}64");
}

}  // namespace gpusim
