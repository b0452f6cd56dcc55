// The instructions at which a warp may have to wait for others: barriers, mbarriers, setmaxnreg.
#include "tests/gpusim/isa/address.hpp"
#include "tests/gpusim/isa/table.hpp"

namespace gpusim {
namespace {

uint32_t uniform_operand(const Warp& warp, const Instruction& instruction, int operand) {
  return warp.get<uint32_t>(instruction.operands[operand], std::countr_zero(warp.active()));
}

std::optional<uint32_t> thread_count(const Warp& warp, const Instruction& instruction) {
  if (instruction.count == 1) return std::nullopt;
  return uniform_operand(warp, instruction, 1);
}

void barrier_sync(Warp& warp, const Instruction& instruction) {
  const uint32_t id = uniform_operand(warp, instruction, 0);
  if (!warp.block().barriers.sync(id, thread_count(warp, instruction), warp.index())) {
    warp.stall({"barrier", id});
  }
}

void barrier_arrive(Warp& warp, const Instruction& instruction) {
  warp.block().barriers.arrive(uniform_operand(warp, instruction, 0),
                               thread_count(warp, instruction), warp.index());
}

// Calls visit(address, the next operand or 0) for each active thread.
template <class Visit>
void for_each_mbarrier(Warp& warp, const Instruction& instruction, Visit visit) {
  const int operand = instruction.outputs;
  const Lanes<uint64_t> all = addresses(warp, instruction, operand, instruction.offsets[0]);
  warp.for_each_thread(warp.active(), [&](int lane) {
    check_alignment(all[lane], 8);
    const bool has_value = operand + 1 < instruction.count;
    visit(all[lane], has_value ? warp.get<uint32_t>(instruction.operands[operand + 1], lane) : 0);
  });
}

void mbarrier_init(Warp& warp, const Instruction& instruction) {
  for_each_mbarrier(warp, instruction, [&](uint32_t address, uint32_t arrivals) {
    warp.block().mbarriers.init(address, arrivals, warp.thread());
  });
}

void mbarrier_arrive(Warp& warp, const Instruction& instruction) {
  for_each_mbarrier(warp, instruction, [&](uint32_t address, uint32_t bytes) {
    warp.block().mbarriers.arrive(address, bytes, warp.thread(), warp.active() == warp.live());
  });
}

// It may take as long as it likes to give up, and here it never does.
void mbarrier_wait(Warp& warp, const Instruction& instruction) {
  for_each_mbarrier(warp, instruction, [&](uint32_t address, uint32_t parity) {
    if (!warp.block().mbarriers.try_wait(address, parity, warp.thread())) {
      warp.stall({"the mbarrier at", address});
    }
  });
  warp.set(instruction.operands[0], [](int) { return true; });
}

// The state that an arrival returns is not modelled, and neither is a count of arrivals.
template <int kOperands>
bool is_plain_arrival(Form& form, Instruction& instruction) {
  return form.operands().front().name == "_" && instruction.count == kOperands;
}

// Finds an address in another block of the cluster, which can only be this one.
void map_to_block(Warp& warp, const Instruction& instruction) {
  warp.for_each_thread(warp.active(), [&](int lane) {
    const auto rank = warp.get<uint32_t>(instruction.last(), lane);
    if (rank != 0) fail(cudaErrorIllegalAddress, "out of bounds: block %u of a cluster of 1", rank);
  });
  warp.set_words(instruction.operands[0], warp.words(instruction.operands[1]));
}

// A warp takes registers from what the block's other warps have given up.
template <bool kMore>
void set_registers(Warp& warp, const Instruction& instruction) {
  const auto wanted = static_cast<int>(uniform_operand(warp, instruction, 0));
  const int more = wanted - warp.registers();
  if (warp.registers() == 0 || (kMore ? more < 0 : more > 0)) {
    fail(cudaErrorIllegalInstruction, "setmaxnreg to %d from the %d that launch bounds give",
         wanted, warp.registers());
  }
  if (more > warp.block().spare_registers) {
    return warp.stall({"setmaxnreg, for a register count of", static_cast<uint32_t>(wanted)});
  }
  warp.block().spare_registers -= more;
  warp.registers() = wanted;
}

}  // namespace

void add_waits(Table& table) {
  table.add("{bar,barrier}{,.cta}.sync{,.aligned}", {.run = barrier_sync, .flow = Flow::barrier});
  table.add("bar.arrive", {.run = barrier_arrive, .flow = Flow::barrier});
  table.add("setmaxnreg.inc.sync.aligned.u32", {.run = set_registers<true>, .flow = Flow::barrier});
  table.add("setmaxnreg.dec.sync.aligned.u32",
            {.run = set_registers<false>, .flow = Flow::barrier});

  const std::string in_shared = ".shared::cta.b64";
  const std::string in_cluster = ".shared::{cta,cluster}.b64";
  table.add("mapa.shared::cluster.u32", {.run = map_to_block, .outputs = 1});
  Rule arrival{.run = mbarrier_arrive, .outputs = 1, .flow = Flow::yield};
  arrival.refine = is_plain_arrival<2>;
  table.add("mbarrier.arrive" + in_cluster, arrival);
  arrival.refine = is_plain_arrival<3>;
  table.add("mbarrier.arrive.expect_tx" + in_cluster, arrival);
  table.add("mbarrier.init" + in_shared, {.run = mbarrier_init});
  table.add("mbarrier.try_wait.parity" + in_shared,
            {.run = mbarrier_wait, .outputs = 1, .flow = Flow::yield});
  table.add("fence.mbarrier_init.release.cluster", {.run = [](Warp&, const Instruction&) {}});
}

}  // namespace gpusim
