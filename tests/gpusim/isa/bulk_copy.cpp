// TMA without a tensor map, which moves consecutive bytes, and the waits for all TMA stores.
#include <cstring>

#include "tests/gpusim/isa/address.hpp"
#include "tests/gpusim/isa/table.hpp"

namespace gpusim {
namespace {

constexpr uint32_t kBulkUnit = 16;  // bytes

// Calls visit(lane, target, source, bytes) for each active thread. Those are the first operands.
template <class Visit>
void for_each_bulk_copy(Warp& warp, const Instruction& instruction, Visit visit) {
  const Lanes<uint64_t> targets = addresses(warp, instruction, 0, instruction.offsets[0]);
  const Lanes<uint64_t> sources = addresses(warp, instruction, 1, instruction.offsets[1]);
  warp.for_each_thread(warp.active(), [&](int lane) {
    const auto bytes = warp.get<uint32_t>(instruction.operands[2], lane);
    if (bytes == 0 || bytes % kBulkUnit != 0) {
      fail(cudaErrorIllegalInstruction, "a bulk copy of %u bytes, not a positive multiple of 16",
           bytes);
    }
    check_alignment(targets[lane], kBulkUnit);
    check_alignment(sources[lane], kBulkUnit);
    visit(lane, targets[lane], sources[lane], bytes);
  });
}

// The fourth operand is the mbarrier.
void load_bytes(Warp& warp, const Instruction& instruction) {
  const Lanes<uint64_t> barriers = addresses(warp, instruction, 3, instruction.offsets[2]);
  Block& block = warp.block();
  const auto load = [&](int lane, uint64_t target, uint64_t source, uint32_t bytes) {
    const std::byte* data = block.global.locate(source, bytes, Access::read);
    std::memcpy(block.shared.begin_tma_write(target, bytes, warp.thread()), data, bytes);
    block.mbarriers.add_copy(barriers[lane], target, bytes, warp.thread());
  };
  for_each_bulk_copy(warp, instruction, load);
}

template <BulkStore::Operation kOperation>
void store_bytes(Warp& warp, const Instruction& instruction) {
  Block& block = warp.block();
  const auto store = [&](int /*lane*/, uint64_t target, uint64_t source, uint32_t bytes) {
    const std::byte* data = block.shared.begin_tma_read(source, bytes, warp.thread());
    const BulkStore::Run run{block.global.locate(target, bytes, Access::write), 0, bytes};
    block.bulk_stores.issue({.operation = kOperation,
                             .source = static_cast<uint32_t>(source),
                             .data = std::vector(data, data + bytes),
                             .runs = {run}},
                            warp.thread());
  };
  for_each_bulk_copy(warp, instruction, store);
}

void commit_stores(Warp& warp, const Instruction&) {
  warp.for_each_thread(warp.active(), [&](int) { warp.block().bulk_stores.commit(warp.thread()); });
}

// The operand is how many of the latest groups may stay in flight.
template <void (BulkStores::*kWait)(uint32_t, int)>
void wait_for_stores(Warp& warp, const Instruction& instruction) {
  const auto groups_left = warp.get<uint32_t>(instruction.last(), 0);
  warp.for_each_thread(warp.active(),
                       [&](int) { (warp.block().bulk_stores.*kWait)(groups_left, warp.thread()); });
}

}  // namespace

void add_bulk_copies(Table& table) {
  const std::string hint = "{,.L2::cache_hint}";
  table.add("cp.async.bulk.shared::cluster.global.mbarrier::complete_tx::bytes" + hint,
            {.run = load_bytes});
  table.add("cp.async.bulk.global.shared::cta.bulk_group" + hint,
            {.run = store_bytes<BulkStore::Operation::copy>});
  // The manual says that this form, unlike the one with a tensor map, flushes subnormal numbers.
  table.add("cp.reduce.async.bulk.global.shared::cta.bulk_group" + hint + ".add.f32",
            {.run = store_bytes<BulkStore::Operation::add_flushed_floats>});
  table.add("cp.async.bulk.commit_group", {.run = commit_stores});
  table.add("cp.async.bulk.wait_group", {.run = wait_for_stores<&BulkStores::wait_until_written>});
  table.add("cp.async.bulk.wait_group.read",
            {.run = wait_for_stores<&BulkStores::wait_until_read>});
}

}  // namespace gpusim
