// cp.async. A copy lands as late as it may: when its own thread waits for it.
#include <cstring>

#include "tests/gpusim/isa/address.hpp"
#include "tests/gpusim/isa/table.hpp"

namespace gpusim {
namespace {

// Operands: target, source, bytes, and optionally how many of them to read.
void issue(Warp& warp, const Instruction& instruction) {
  const Lanes<uint64_t> targets = addresses(warp, instruction, 0, instruction.offsets[0]);
  const Lanes<uint64_t> sources = addresses(warp, instruction, 1, instruction.offsets[1]);
  const auto bytes = warp.get<uint32_t>(instruction.operands[2], 0);
  AsyncCopies& copies = warp.async_copies();
  warp.for_each_thread(warp.active(), [&](int lane) {
    const auto source_bytes = warp.get<uint32_t>(instruction.last(), lane);
    if (source_bytes > bytes) {
      fail(cudaErrorIllegalInstruction, "cp.async reads %u bytes to copy %u", source_bytes, bytes);
    }
    const std::byte* source = nullptr;
    if (source_bytes > 0) {
      check_alignment(sources[lane], bytes);
      source = warp.block().global.locate(sources[lane], source_bytes, Access::read);
      ++warp.block().totals.async_copies;
      warp.block().totals.async_copy_bytes += source_bytes;
    }
    check_alignment(targets[lane], bytes);
    warp.block().shared.begin_async_write(targets[lane], bytes, warp.thread());
    copies.pending.push_back({source, static_cast<uint32_t>(targets[lane]), copies.committed[lane],
                              static_cast<uint8_t>(lane), static_cast<uint8_t>(bytes),
                              static_cast<uint8_t>(source_bytes)});
  });
  warp.count_shared_access(targets, warp.active(), bytes);
}

void commit(Warp& warp, const Instruction&) {
  for_each_lane(warp.active(), [&](int lane) { ++warp.async_copies().committed[lane]; });
}

// The operand is how many of the latest groups may stay in flight.
void wait(Warp& warp, const Instruction& instruction) {
  const auto allowed = warp.get<uint32_t>(instruction.last(), 0);
  AsyncCopies& copies = warp.async_copies();
  std::erase_if(copies.pending, [&](const AsyncCopies::Copy& copy) {
    if (!has_lane(warp.active(), copy.lane)) return false;
    if (copy.group + allowed >= copies.committed[copy.lane]) return false;
    std::byte* target = warp.block().shared.finish_async_write(copy.target, copy.bytes);
    if (copy.source_bytes < copy.bytes) std::memset(target, 0, copy.bytes);
    if (copy.source_bytes > 0) std::memcpy(target, copy.source, copy.source_bytes);
    return true;
  });
}

void commit_and_wait(Warp& warp, const Instruction& instruction) {
  commit(warp, instruction);
  wait(warp, instruction);
}

// The last operand may also be a predicate that says to ignore the source.
bool has_byte_count(Form& form, Instruction&) {
  const std::string_view last = form.operands().back().name;
  return parse_literal(last) || last.starts_with("%r");
}

}  // namespace

void add_async_copies(Table& table) {
  table.add("cp.async.{ca,cg}.shared{,::cta}.global{,.L2::64B,.L2::128B,.L2::256B}",
            {.run = issue, .refine = has_byte_count});
  table.add("cp.async.commit_group", {.run = commit});
  table.add("cp.async.wait_group", {.run = wait});
  table.add("cp.async.wait_all", {.run = commit_and_wait, .implied = 0});
}

}  // namespace gpusim
