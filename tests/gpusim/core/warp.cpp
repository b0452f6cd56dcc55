#include "tests/gpusim/core/warp.hpp"

#include <algorithm>
#include <cstring>

#include "tests/gpusim/fault.hpp"

namespace gpusim {
namespace {

// A table, because SSE2 cannot shift each element by its own amount.
constexpr Lanes<Mask> kLaneBits = [] {
  Lanes<Mask> bits{};
  for (int lane = 0; lane < kLanes; ++lane) bits[lane] = Mask{1} << lane;
  return bits;
}();

}  // namespace

void Block::start(dim3 next) {
  index = next;
  shared.start_block();
  barriers.start_block();
  mbarriers.start_block();
  warpgroups.assign(shared.order().warpgroups(), {});
  spare_registers = 0;
}

Warp::Warp(Block& block, int index)
    : block_(&block),
      index_(index),
      slots_(block.launch.program->slots),
      local_(size_t{block.launch.entry->local.bytes} * kLanes) {
  for (const auto& [slot, value] : block.launch.program->constants) {
    slots_[slot].words.fill(static_cast<uint32_t>(value));
    slots_[slot + 1].words.fill(value >> 32);
  }
  for (int lane = 0; lane < kLanes; ++lane) {
    const dim3 thread = coordinates(index * kLanes + lane, block.launch.block);
    slots_[0].words[lane] = thread.x;
    slots_[1].words[lane] = thread.y;
    slots_[2].words[lane] = thread.z;
    slots_[kSpecialRegisters.size() - 1].words[lane] = lane;
  }
}

void Warp::start() {
  const Launch& launch = block_->launch;
  Slot slot = 3;  // after %tid
  for (const dim3& special : {launch.block, block_->index, launch.grid}) {
    for (const uint32_t side : {special.x, special.y, special.z}) slots_[slot++].words.fill(side);
  }
  const Slot first = launch.program->first_variable;
  std::memset(slots_.data() + first, kPoisonByte, (slots_.size() - first) * sizeof(Storage));
  std::ranges::fill(local_, std::byte{kPoisonByte});
  const uint64_t threads = std::min<uint64_t>(kLanes, volume(launch.block) - index_ * kLanes);
  live_ = kAllLanes >> (kLanes - threads);
  paths_ = {{0, live_}};
  async_copies_ = {};
  if (!launch.program->vectors.empty()) products_ = Products(slots_.size());
  registers_ = launch.entry->registers;
  conflicts_since_mma_.reset();
}

bool Warp::run() {
  for (Path& path : paths_) path.stalled = false;
  bool advanced = false;
  while (const std::optional<Path> path = take_path()) {
    obstacle_ = {};
    const bool yields = follow(*path);
    const bool stalled = obstacle_.kind != nullptr;
    advanced |= !stalled || pc_ != path->pc;
    if (yields && !stalled) break;
  }
  return advanced;
}

void Warp::add_path(Path path) {
  if (path.lanes == 0) return;
  const auto place = std::ranges::lower_bound(paths_, path.pc, {}, &Path::pc);
  if (place != paths_.end() && place->pc == path.pc) {
    *place = {path.pc, place->lanes | path.lanes};
  } else {
    paths_.insert(place, path);
  }
}

std::optional<Warp::Path> Warp::take_path() {
  const auto found =
      std::ranges::find_if(paths_, [](const Path& path) { return !path.waiting && !path.stalled; });
  const bool stuck = found == paths_.end();
  if (finished() || (stuck && std::ranges::any_of(paths_, &Path::stalled))) return std::nullopt;
  const Path path = stuck ? paths_.front() : *found;
  pc_ = path.pc;
  lane_ = std::countr_zero(path.lanes);
  if (stuck) {
    fail(cudaErrorLaunchTimeout, "deadlock: lanes %#010x wait here, and lanes %#010x elsewhere",
         path.lanes, live_ & ~path.lanes);
  }
  paths_.erase(found);
  return path;
}

inline Mask Warp::enabled(const Instruction& instruction, Mask lanes) const {
  if (instruction.guard == kNoSlot) return lanes;
  const Mask guard = lanes_where(instruction.guard);
  return lanes & (instruction.guard_negated ? ~guard : guard);
}

// The lanes that must be active for a .sync instruction to go ahead.
Mask Warp::members(const Instruction& instruction) const {
  if (instruction.flow == Flow::barrier) return live_;
  Mask named = 0;
  for_each_lane(active_, [&](int lane) { named |= get<Mask>(instruction.last(), lane); });
  return named & live_;
}

// Runs a path until it meets another or has to leave the straight line. Returns whether it yields.
bool Warp::follow(Path path) {
  const Instruction* code = block_->launch.program->code.data();
  const auto ahead = std::ranges::upper_bound(paths_, path.pc, {}, &Path::pc);
  const uint32_t meeting = ahead == paths_.end() ? ~uint32_t{0} : ahead->pc;
  const bool has_wgmma = !block_->launch.program->vectors.empty();
  for (; pc_ != meeting; ++pc_) {
    const Instruction& instruction = code[pc_];
    active_ = enabled(instruction, path.lanes);
    if (active_ == 0) continue;
    if (has_wgmma) products_.watch(instruction);
    const bool goes_ahead = instruction.flow == Flow::next ||
                            (instruction.flow == Flow::collective &&
                             (active_ == live_ || (members(instruction) & ~active_) == 0));
    if (!goes_ahead) return divert(instruction, path.lanes);
    instruction.run(*this, instruction);
  }
  add_path({pc_, path.lanes});
  return false;
}

bool Warp::divert(const Instruction& instruction, Mask lanes) {
  add_path({pc_ + 1, lanes & ~active_});
  if (instruction.flow == Flow::branch) {
    add_path({instruction.target, active_});
  } else if (instruction.flow == Flow::exit) {
    live_ &= ~active_;
    for (Path& path : paths_) path.waiting = false;  // nobody waits for a lane that has left
  } else if (instruction.flow == Flow::yield ||
             (instruction.flow == Flow::barrier && active_ == live_)) {
    instruction.run(*this, instruction);
    const bool stalled = obstacle_.kind != nullptr;
    add_path({.pc = stalled ? pc_ : pc_ + 1, .lanes = active_, .stalled = stalled});
    return true;
  } else {
    add_path({pc_, active_, true});
  }
  return false;
}

Mask Warp::lanes_where(Slot predicate) const {
  Mask mask = 0;
  for (int lane = 0; lane < kLanes; ++lane) {
    mask |= (0 - (words(predicate)[lane] & 1)) & kLaneBits[lane];
  }
  return mask;
}

void Warp::commit_staged(Slot slot, int count) {
  const Mask active = active_;
  for (int i = 0; i < count; ++i) {
    Lanes<uint32_t>& target = slots_[slot + i].words;
    GPUSIM_INDEPENDENT
    for (int lane = 0; lane < kLanes; ++lane) {
      const uint32_t chosen = (active & kLaneBits[lane]) != 0 ? ~uint32_t{0} : 0;
      target[lane] ^= (target[lane] ^ staging_[i].words[lane]) & chosen;
    }
  }
}

void Warp::count_shared_access(const Lanes<uint64_t>& addresses, Mask lanes, uint32_t bytes) {
  if (lanes == 0) return;
  const int conflicts = count_bank_conflicts(addresses, lanes, bytes);
  ++block_->sites[pc_].executions;
  block_->sites[pc_].conflicts += conflicts;
  if (conflicts_since_mma_) *conflicts_since_mma_ += conflicts;
}

void Warp::count_mma(int64_t flops) {
  block_->totals.mma_flops += flops;
  block_->totals.main_loop_conflicts += conflicts_since_mma_.value_or(0);
  conflicts_since_mma_ = 0;
}

}  // namespace gpusim
