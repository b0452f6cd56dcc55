#include "tests/gpusim/ptx/registers.hpp"

namespace gpusim {
namespace {

// nvcc uses a new register for nearly every value, ten thousand in a large kernel. Those that are
// written and then read with no label in between share slots, which keeps a warp within the cache.
struct Lifetime {
  bool used = false;
  bool temporary = false;
  uint32_t stretch = 0;  // labels before its first use
  size_t end = 0;        // its last instruction
};

// Visits inputs before outputs.
template <class Visit>
void for_each_register(Instruction& instruction, Visit visit) {
  if (instruction.guard != kNoSlot) visit(instruction.guard, false);
  for (int i = instruction.count - 1; i >= 0; --i) {
    visit(instruction.operands[i], i < instruction.outputs);
  }
}

std::vector<Lifetime> lifetimes(Program& program, const std::vector<bool>& labelled, size_t count) {
  std::vector<Lifetime> lives(count);
  uint32_t stretch = 0;
  for (size_t pc = 0; pc < program.code.size(); ++pc) {
    stretch += labelled[pc] ? 1 : 0;
    const bool unconditional = program.code[pc].guard == kNoSlot;
    for_each_register(program.code[pc], [&](Registers::Id id, bool written) {
      Lifetime& life = lives[id];
      if (!life.used) life = {true, written && unconditional, stretch};
      life.temporary &= life.stretch == stretch;
      life.end = pc;
    });
  }
  return lives;
}

class SlotPool {
 public:
  Slot take(bool wide) {
    if (free_[wide].empty()) return (size_ += 1 + wide) - 1 - wide;
    const Slot slot = free_[wide].back();
    free_[wide].pop_back();
    return slot;
  }
  void give_back(Slot slot, bool wide) { free_[wide].push_back(slot); }
  Slot size() const { return size_; }

 private:
  std::array<std::vector<Slot>, 2> free_;
  Slot size_ = 0;
};

}  // namespace

Registers::Registers() : scopes_(1) {
  for (const std::string_view name : kSpecialRegisters) scopes_[0].names[name] = add(32);
  scopes_[0].names["_"] = add(64);
  define_symbol("WARP_SZ", 32);
  // Every cluster is one block.
  for (const char* name :
       {"%cluster_ctarank", "%cluster_ctaid.x", "%cluster_ctaid.y", "%cluster_ctaid.z"}) {
    define_symbol(name, 0);
  }
}

Registers::Id Registers::add(uint32_t bits, uint32_t count) {
  bits_.resize(bits_.size() + count, bits);
  return bits_.size() - count;
}

void Registers::declare(const Declaration& declaration) {
  for (const std::string_view name : declaration.names) {
    if (const size_t angle = name.find('<'); angle != std::string_view::npos) {
      const auto count = parse_literal(name.substr(angle + 1, name.size() - angle - 2));
      scopes_.back().families[name.substr(0, angle)] = add(declaration.element_bits, *count);
    } else {
      scopes_.back().names[name] = add(declaration.element_bits);
    }
  }
}

void Registers::define_symbol(std::string_view name, uint64_t address) {
  scopes_.back().names[name] = constant(address);
}

Registers::Id Registers::constant(uint64_t value) {
  const auto [known, is_new] = constants_.try_emplace(value);
  if (is_new) known->second = add(64);
  return known->second;
}

std::optional<Registers::Id> Registers::find(std::string_view name) {
  if (const auto value = parse_literal(name)) return constant(*value);
  const size_t stem = name.find_last_not_of("0123456789") + 1;
  const auto member = parse_literal(name.substr(stem));
  for (size_t depth = scopes_.size(); depth-- > 0;) {
    const auto& [names, families] = scopes_[depth];
    if (const auto found = names.find(name); found != names.end()) return found->second;
    const auto family = families.find(name.substr(0, stem));
    if (member && family != families.end()) return family->second + *member;
  }
  return std::nullopt;
}

void Registers::assign_slots(Program& program, const std::vector<bool>& labelled) const {
  SlotPool pool;
  std::vector<Slot> slots(bits_.size(), kNoSlot);
  for (Id id = 0; id < kSpecialRegisters.size(); ++id) slots[id] = pool.take(false);
  for (const auto& [value, id] : constants_) {
    slots[id] = pool.take(true);
    program.constants.push_back({slots[id], value});
  }
  program.first_variable = pool.size();

  std::vector<Lifetime> lives = lifetimes(program, labelled, bits_.size());
  // A wgmma uses its registers long after the instruction, so they keep their slots.
  for (std::vector<Slot>& vector : program.vectors) {
    for (Slot& element : vector) {
      lives[element].temporary = false;
      if (slots[element] == kNoSlot) slots[element] = pool.take(false);
      element = slots[element];
    }
  }
  for (Id id = 0; id < slots.size(); ++id) {
    const bool lasting = lives[id].used && !lives[id].temporary;
    if (lasting && slots[id] == kNoSlot) slots[id] = pool.take(bits_[id] == 64);
  }
  for (size_t pc = 0; pc < program.code.size(); ++pc) {
    Instruction numbered = program.code[pc];
    for_each_register(program.code[pc], [&](Slot& operand, bool) {
      if (slots[operand] == kNoSlot) slots[operand] = pool.take(bits_[operand] == 64);
      operand = slots[operand];
    });
    for_each_register(numbered, [&](Id id, bool) {
      if (!lives[id].temporary || lives[id].end != pc) return;
      pool.give_back(slots[id], bits_[id] == 64);
      lives[id].temporary = false;  // an instruction may name it twice
    });
  }
  program.slots = pool.size();
}

}  // namespace gpusim
