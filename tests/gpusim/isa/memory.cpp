// Loads, stores and atomics. One warp runs at a time and sees every store at once, so cache hints,
// scopes and memory orders are accepted and change nothing.
#include <cstring>

#include "tests/gpusim/isa/address.hpp"
#include "tests/gpusim/isa/table.hpp"

namespace gpusim {
namespace {

constexpr size_t kWidestAccess = 16;

void check_range(uint64_t offset, uint32_t bytes, size_t size, const char* space) {
  if (offset + bytes <= size) return;
  fail(cudaErrorIllegalAddress, "out of bounds: %u bytes at %lu in %zu bytes of %s", bytes, offset,
       size, space);
}

std::byte* locate_local(Warp& warp, uint64_t offset, uint32_t bytes) {
  check_range(offset, bytes, warp.block().launch.entry->local.bytes, "local memory");
  return warp.local_memory() + offset;
}

const std::byte* read(Warp& warp, Space space, uint64_t offset, uint32_t bytes) {
  Block& block = warp.block();
  if (space == Space::shared) return block.shared.read(offset, bytes, warp.thread());
  if (space == Space::local) return locate_local(warp, offset, bytes);
  if (space != Space::param)
    return block.global.locate(window(space) + offset, bytes, Access::read);
  check_range(offset, bytes, block.launch.parameters.size(), "parameters");
  return &block.launch.parameters[offset];
}

void write(Warp& warp, Space space, uint64_t offset, const std::byte* value, uint32_t bytes) {
  Block& block = warp.block();
  if (space == Space::shared) return block.shared.write(offset, value, bytes, warp.thread());
  std::byte* target = space == Space::local
                          ? locate_local(warp, offset, bytes)
                          : block.global.locate(window(space) + offset, bytes, Access::write);
  std::memcpy(target, value, bytes);
}

// Calls visit(lane, space, offset) for each active lane.
template <class Visit>
void for_each_access(Warp& warp, const Instruction& instruction, uint32_t bytes, Visit visit) {
  const Lanes<uint64_t> all =
      addresses(warp, instruction, instruction.outputs, instruction.offsets[0]);
  Mask in_shared = 0;
  warp.for_each_thread(warp.active(), [&](int lane) {
    const uint64_t address = window(instruction.space) + all[lane];
    const auto space = static_cast<Space>(address >> kSpaceShift);
    check_alignment(address, bytes);
    if (space == Space::shared) in_shared |= Mask{1} << lane;
    visit(lane, space, address - window(space));
  });
  warp.count_shared_access(all, in_shared, bytes);
}

Lanes<const std::byte*> locate_sources(Warp& warp, const Instruction& instruction, uint32_t bytes) {
  static constexpr std::array<std::byte, kWidestAccess> kUnused{};
  Lanes<const std::byte*> sources;
  sources.fill(kUnused.data());
  for_each_access(warp, instruction, bytes, [&](int lane, Space space, uint64_t offset) {
    sources[lane] = read(warp, space, offset, bytes);
  });
  return sources;
}

// A register that is wider than T gets the value extended by T's sign.
template <class T>
void load(Warp& warp, const Instruction& instruction) {
  const auto sources = locate_sources(warp, instruction, instruction.outputs * sizeof(T));
  for (int i = 0; i < instruction.outputs; ++i) {
    const auto element = [&](int lane) {
      T value;
      std::memcpy(&value, sources[lane] + i * sizeof(T), sizeof(T));
      return value;
    };
    if (instruction.is_wide(i)) {
      warp.set(instruction.operands[i],
               [&](int lane) { return static_cast<int64_t>(+element(lane)); });
    } else {
      warp.set(instruction.operands[i], element);
    }
  }
}

template <class T>
void store(Warp& warp, const Instruction& instruction) {
  const int count = instruction.count - 1;
  for_each_access(
      warp, instruction, count * sizeof(T), [&](int lane, Space space, uint64_t offset) {
        std::array<T, 4> value;
        for (int i = 0; i < count; ++i) value[i] = warp.get<T>(instruction.operands[1 + i], lane);
        write(warp, space, offset, reinterpret_cast<const std::byte*>(&value), count * sizeof(T));
      });
}

// atom has a result and red has none.
template <class T, class Operation>
void update(Warp& warp, const Instruction& instruction) {
  Lanes<T> before{};
  for_each_access(warp, instruction, sizeof(T), [&](int lane, Space space, uint64_t offset) {
    if (space != Space::global) {
      fail(cudaErrorIllegalInstruction, "not modelled: an atomic outside global memory");
    }
    auto* target =
        reinterpret_cast<T*>(warp.block().global.locate(offset, sizeof(T), Access::atomic));
    before[lane] = *target;
    *target = Operation()(*target, warp.get<T>(instruction.last(), lane));
  });
  if (instruction.outputs > 0) {
    warp.set(instruction.operands[0], [&](int lane) { return before[lane]; });
  }
}

template <class T>
bool take_type(Form& form, std::initializer_list<std::string_view> names, bool is_load,
               Instruction& instruction) {
  if (!form.take_any(names)) return false;
  instruction.run = is_load ? load<T> : store<std::make_unsigned_t<T>>;
  return true;
}

void take_space_and_order(Form& form, Instruction& instruction) {
  if (form.take_any({"shared", "shared::cta"})) instruction.space = Space::shared;
  if (form.take("local")) instruction.space = Space::local;
  if (form.take("param")) instruction.space = Space::param;
  form.take("global");
  form.take_any({"weak", "volatile", "relaxed", "acquire", "release", "acq_rel"});
  form.take_any({"cta", "gpu", "sys"});
}

template <bool kIsLoad>
bool refine_access(Form& form, Instruction& instruction) {
  take_space_and_order(form, instruction);
  form.take("nc");
  form.take_any({"ca", "cg", "cs", "lu", "cv", "wb", "wt", "L1::no_allocate"});
  form.take_any({"L2::64B", "L2::128B", "L2::256B"});
  form.take_any({"v2", "v4"});
  instruction.outputs = kIsLoad ? instruction.count - 1 : 0;
  const bool typed = take_type<uint8_t>(form, {"b8", "u8"}, kIsLoad, instruction) ||
                     take_type<int8_t>(form, {"s8"}, kIsLoad, instruction) ||
                     take_type<uint16_t>(form, {"b16", "u16"}, kIsLoad, instruction) ||
                     take_type<int16_t>(form, {"s16"}, kIsLoad, instruction) ||
                     take_type<uint32_t>(form, {"b32", "u32", "f32"}, kIsLoad, instruction) ||
                     take_type<int32_t>(form, {"s32"}, kIsLoad, instruction) ||
                     take_type<uint64_t>(form, {"b64", "u64", "s64", "f64"}, kIsLoad, instruction);
  return typed && form.exhausted();
}

bool refine_atomic(Form& form, Instruction& instruction) {
  using Larger = decltype([](auto a, auto b) { return a > b ? a : b; });
  take_space_and_order(form, instruction);
  if (form.take("add")) {
    if (form.take("f32")) instruction.run = update<float, std::plus<>>;
    if (form.take_any({"u32", "s32"})) instruction.run = update<uint32_t, std::plus<>>;
  } else if (form.take("max")) {
    if (form.take("u32")) instruction.run = update<uint32_t, Larger>;
    if (form.take("s32")) instruction.run = update<int32_t, Larger>;
  }
  return instruction.space == Space::global && form.exhausted();
}

}  // namespace

void add_memory_accesses(Table& table) {
  table.add("ld.*", {.refine = refine_access<true>});
  table.add("st.*", {.refine = refine_access<false>});
  table.add("atom.*", {.outputs = 1, .refine = refine_atomic});
  table.add("red.*", {.refine = refine_atomic});
  const Rule no_effect{.run = [](Warp&, const Instruction&) {}};
  table.add("membar.{cta,gl,sys}", no_effect);
  table.add("fence{,.acq_rel,.sc}.{cta,gpu,sys}", no_effect);
  table.add("fence.proxy.async.global", no_effect);
  table.add("prefetch{,.global}.{L1,L2}", no_effect);
}

}  // namespace gpusim
