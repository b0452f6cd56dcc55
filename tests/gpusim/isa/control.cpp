// Branches, and the instructions by which the lanes of a warp talk to one another.
#include "tests/gpusim/core/warp.hpp"
#include "tests/gpusim/fault.hpp"
#include "tests/gpusim/isa/table.hpp"

namespace gpusim {
namespace {

enum class Shuffle { up, down, butterfly, index };

// `control` holds a clamp in bits 0 to 4 and, in bits 8 to 12, the lane bits that name a segment.
template <Shuffle kMode>
std::optional<int> source_lane(int lane, uint32_t operand, uint32_t control) {
  const int step = static_cast<int>(operand & 31);
  const int segment = static_cast<int>(control >> 8 & 31);
  const int bound = (lane & segment) | (static_cast<int>(control & 31) & ~segment);
  int source = (lane & segment) | (step & ~segment);
  if (kMode == Shuffle::up) source = lane - step;
  if (kMode == Shuffle::down) source = lane + step;
  if (kMode == Shuffle::butterfly) source = lane ^ step;
  const bool in_range = kMode == Shuffle::up ? source >= bound : source <= bound;
  return in_range ? std::optional(source) : std::nullopt;
}

// A lane that takes no part has no defined value to give.
template <Shuffle kMode>
void shuffle(Warp& warp, const Instruction& instruction) {
  const Slot* inputs = &instruction.operands[instruction.outputs];
  Lanes<uint32_t> values;
  Lanes<uint32_t> in_range;
  for (int lane = 0; lane < kLanes; ++lane) {
    const auto source =
        source_lane<kMode>(lane, warp.words(inputs[1])[lane], warp.words(inputs[2])[lane]);
    const int from = source.value_or(lane);
    const bool defined = has_lane(warp.active() & warp.words(instruction.last())[lane], from);
    values[lane] = defined ? warp.words(inputs[0])[from] : ~uint32_t{0};
    in_range[lane] = source.has_value();
  }
  warp.set_words(instruction.operands[0], values);
  if (instruction.outputs == 2) warp.set_words(instruction.operands[1], in_range);
}

template <Shuffle kMode>
void add_shuffle(Table& table, const std::string& mode) {
  const auto count_outputs = [](Form&, Instruction& instruction) {
    instruction.outputs = instruction.count - 4;
    return true;
  };
  table.add("shfl.sync." + mode + ".b32",
            {.run = shuffle<kMode>, .flow = Flow::collective, .refine = count_outputs});
}

// Tally turns the voters and those of them in favour into the result.
template <class Tally>
void add_vote(Table& table, const std::string& mode, Tally) {
  const auto vote = [](Warp& warp, const Instruction& instruction) {
    const Mask in_favour = warp.lanes_where(instruction.operands[1]);
    warp.set(instruction.operands[0], [&](int lane) {
      const Mask voters = warp.active() & warp.get<Mask>(instruction.last(), lane);
      return Tally()(voters, voters & in_favour);
    });
  };
  table.add("vote.sync." + mode, {.run = vote, .outputs = 1, .flow = Flow::collective});
}

void sync_warp(Warp& warp, const Instruction&) {
  warp.block().shared.order().sync_warp(warp.index());
}

// The manual promises only that the choice is fixed. FlashAttention-3 needs it to be lane 0, and
// other seeds show whether a kernel does: the elected lane is RINGBENCH_SIM_SEED modulo 32.
void elect(Warp& warp, const Instruction& instruction) {
  const int first = warp.block().launch.elected_lane;
  const int leader = (first + std::countr_zero(std::rotr(warp.active(), first))) % kLanes;
  warp.set(instruction.operands[0], [&](int) { return leader; });
  warp.set(instruction.operands[1], [&](int lane) { return lane == leader; });
}

void trap(Warp&, const Instruction&) { fail(cudaErrorLaunchFailure, "the kernel trapped"); }

}  // namespace

void add_control(Table& table) {
  table.add("bra{,.uni}", {.flow = Flow::branch});
  table.add("{ret,exit}", {.flow = Flow::exit});
  // A launch here never starts before the one that it depends on has ended.
  table.add("griddepcontrol.{wait,launch_dependents}", {.run = [](Warp&, const Instruction&) {}});
  table.add("trap", {.run = trap});
  table.add("elect.sync", {.run = elect, .outputs = 2, .flow = Flow::collective});
  table.add("bar.warp.sync", {.run = sync_warp, .flow = Flow::collective});
  add_shuffle<Shuffle::up>(table, "up");
  add_shuffle<Shuffle::down>(table, "down");
  add_shuffle<Shuffle::butterfly>(table, "bfly");
  add_shuffle<Shuffle::index>(table, "idx");
  add_vote(table, "all.pred", [](Mask voters, Mask in_favour) { return in_favour == voters; });
  add_vote(table, "any.pred", [](Mask, Mask in_favour) { return in_favour != 0; });
  add_vote(table, "ballot.b32", [](Mask, Mask in_favour) { return in_favour; });
}

}  // namespace gpusim
