// A kernel, decoded. Every operand, literals and %tid included, is a slot of the warp's register
// file, so an instruction is a function pointer and a few indices.
#pragma once

#include <array>
#include <cstdint>
#include <string>
#include <string_view>
#include <vector>

namespace gpusim {

class Warp;
struct Instruction;

// A slot holds 32 bits for each lane. A 64-bit value takes two, low half first.
using Slot = uint32_t;
constexpr Slot kNoSlot = ~Slot{0};

// These fill the first slots, in this order.
constexpr std::array<std::string_view, 13> kSpecialRegisters = {
    "%tid.x",   "%tid.y",   "%tid.z",    "%ntid.x",   "%ntid.y",   "%ntid.z", "%ctaid.x",
    "%ctaid.y", "%ctaid.z", "%nctaid.x", "%nctaid.y", "%nctaid.z", "%laneid"};

// A generic address has its space in the top byte, so a global address is a generic one as it is.
enum class Space : uint8_t { global, shared, local, param };
constexpr int kSpaceShift = 56;
constexpr uint64_t window(Space space) { return static_cast<uint64_t>(space) << kSpaceShift; }

enum class Flow : uint8_t {
  next,
  collective,  // waits for the lanes in the mask that is its last operand
  yield,       // lets other warps run, and may stall until they have
  barrier,     // waits for the whole warp, and then yields
  branch,
  exit,
};

using Handler = void (*)(Warp&, const Instruction&);

struct Instruction {
  Handler run = nullptr;
  Flow flow = Flow::next;
  Space space = Space::global;
  uint8_t outputs = 0;  // the first operands
  uint8_t count = 0;    // of all operands; a vector counts by its elements
  uint16_t wide = 0;    // bit i: operand i has 64 bits
  bool guard_negated = false;
  Slot guard = kNoSlot;
  uint32_t target = 0;               // of a branch; or, which of the program's vectors it has
  std::array<int32_t, 3> offsets{};  // of each address
  std::array<Slot, 15> operands{};

  Slot last() const { return operands[count - 1]; }
  bool is_wide(int operand) const { return (wide >> operand & 1) != 0; }
};

struct Constant {
  Slot slot;
  uint64_t value;
};

struct Program {
  std::vector<Instruction> code;
  std::vector<std::string_view> source;    // of each instruction
  std::vector<std::vector<Slot>> vectors;  // the registers of each wgmma
  std::vector<Constant> constants;
  Slot first_variable = 0;  // special registers and constants come before it
  Slot slots = 0;
  std::vector<std::string> unmodelled;  // a program with any of these cannot run
};

}  // namespace gpusim
