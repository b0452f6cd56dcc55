#include "tests/gpusim/core/shared_memory.hpp"

#include <algorithm>
#include <cstring>

#include "tests/gpusim/fault.hpp"
#include "tests/gpusim/memory/allocations.hpp"

namespace gpusim {

SharedMemory::SharedMemory(uint32_t bytes)
    : data_(bytes),
      lines_((bytes + kLineBytes - 1) / kLineBytes),
      byte_cells_(std::make_unique_for_overwrite<Cell[]>(lines_.size() * kLineBytes)) {}

void SharedMemory::start_block() {
  std::ranges::fill(data_, std::byte{kPoisonByte});
  std::ranges::fill(lines_, Line{});
  warp_synced_ = {};
  now_ = 0;
  sync_block();
}

inline SharedMemory::Stamp SharedMemory::stamp(int thread) const {
  return {now_, static_cast<uint8_t>(thread / kLanes), static_cast<uint8_t>(thread % kLanes)};
}

inline bool SharedMemory::precedes(Stamp earlier, Stamp later) const {
  if (earlier.time < block_synced_) return true;
  if (earlier.warp != later.warp || earlier.time == kInFlight) return false;
  return earlier.lane == later.lane || earlier.lane == kTogether ||
         earlier.time < warp_synced_[later.warp];
}

inline void SharedMemory::check_bounds(uint64_t address, uint32_t bytes) const {
  if (address + bytes <= data_.size()) return;
  fail(cudaErrorIllegalAddress, "out of bounds: %u bytes at %lu in %zu bytes of shared memory",
       bytes, address, data_.size());
}

template <class Visit>
void SharedMemory::for_each_cell(uint64_t address, uint32_t bytes, Visit visit) {
  check_bounds(address, bytes);
  Line& line = lines_[address / kLineBytes];
  if (!line.split) {
    if (bytes == kLineBytes) return visit(line.whole);
    std::fill_n(&byte_cells_[address - address % kLineBytes], kLineBytes, line.whole);
    line.split = true;
  }
  for (uint32_t i = 0; i < bytes; ++i) visit(byte_cells_[address + i]);
}

[[gnu::flatten]] void SharedMemory::record_read(uint64_t address, uint32_t bytes, Stamp reader) {
  for_each_cell(address, bytes, [&](Cell& cell) {
    if (!precedes(cell.write, reader)) race("read", address, "write", cell.write);
    if (precedes(cell.read, reader)) {
      cell.read = reader;
    } else {
      cell.read = {now_, cell.read.warp == reader.warp ? reader.warp : kSeveral, kSeveral};
    }
  });
}

// Threads may write the same value to one place, as when a quad stores its row's maximum.
void SharedMemory::record_write(uint64_t address, uint32_t bytes, Stamp writer, bool changes) {
  for_each_cell(address, bytes, [&](Cell& cell) {
    const bool harmless = !changes && cell.write.time != kInFlight;
    if (!harmless && !precedes(cell.write, writer)) race("write", address, "write", cell.write);
    if (!precedes(cell.read, writer)) race("write", address, "read", cell.read);
    cell.write = writer;
  });
  if (bytes == kLineBytes) lines_[address / kLineBytes] = {{writer, {}}, false};
}

const std::byte* SharedMemory::read(uint64_t address, uint32_t bytes, int thread) {
  record_read(address, bytes, stamp(thread));
  return &data_[address];
}

const std::byte* SharedMemory::read_together(uint64_t address, int warp) {
  record_read(address, kLineBytes, {now_, static_cast<uint8_t>(warp), kTogether});
  return &data_[address];
}

void SharedMemory::write(uint64_t address, const std::byte* value, uint32_t bytes, int thread) {
  check_bounds(address, bytes);
  record_write(address, bytes, stamp(thread), std::memcmp(&data_[address], value, bytes) != 0);
  std::memcpy(&data_[address], value, bytes);
}

void SharedMemory::begin_async_write(uint64_t address, uint32_t bytes, int thread) {
  Stamp writer = stamp(thread);
  writer.time = kInFlight;
  record_write(address, bytes, writer, true);
}

std::byte* SharedMemory::finish_async_write(uint64_t address, uint32_t bytes) {
  for_each_cell(address, bytes, [&](Cell& cell) { cell.write.time = now_; });
  return &data_[address];
}

[[gnu::noinline]] void SharedMemory::race(const char* access, uint64_t address,
                                          const char* earlier_access, Stamp earlier) {
  std::string who = "thread " + std::to_string(earlier.warp * kLanes + earlier.lane);
  if (earlier.lane >= kSeveral) who = "warp " + std::to_string(earlier.warp);
  if (earlier.warp == kSeveral) who = "several warps";
  if (earlier.time == kInFlight) {
    fail(cudaErrorLaunchFailure,
         "missing async wait: %s of shared memory at %lu while a cp.async by %s is in flight to it",
         access, address, who.c_str());
  }
  fail(cudaErrorLaunchFailure, "shared-memory race: %s at %lu with no barrier since a %s by %s",
       access, address, earlier_access, who.c_str());
}

// A pass moves 128 bytes, so wide accesses go by half or quarter warps. Lanes that ask for the same
// word share it; lanes that ask one bank for different words take turns.
int count_bank_conflicts(const Lanes<uint64_t>& addresses, Mask lanes, uint32_t bytes) {
  const int shift = std::countr_zero(std::max(bytes, 4U));
  const int width = 128 >> shift;  // lanes in a pass, and groups of banks
  int conflicts = 0;
  for (int first = 0; first < kLanes; first += width) {
    const Mask pass = lanes & (kAllLanes >> (kLanes - width) << first);
    Mask busy = 0;
    Lanes<uint8_t> turns{};
    int extra = 0;
    for_each_lane(pass, [&](int lane) {
      const uint64_t word = addresses[lane] >> shift;
      const int bank = static_cast<int>(word) & (width - 1);
      const auto same_word = [&](int other) { return addresses[other] >> shift == word; };
      if (has_lane(busy, bank)) {
        int other = first;
        while (!has_lane(pass, other) || !same_word(other)) ++other;
        if (other == lane) extra = std::max<int>(extra, ++turns[bank]);
      }
      busy |= Mask{1} << bank;
    });
    conflicts += extra;
  }
  return conflicts;
}

}  // namespace gpusim
