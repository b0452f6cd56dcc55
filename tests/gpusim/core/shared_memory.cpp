#include "tests/gpusim/core/shared_memory.hpp"

#include <algorithm>
#include <cstring>

#include "tests/gpusim/fault.hpp"
#include "tests/gpusim/memory/allocations.hpp"

namespace gpusim {
namespace {

std::string author_of(Stamp access) {
  if (access.agent >= kFirstCopyAgent) return "a TMA copy";
  if (access.agent >= kFirstWarpgroupAgent) {
    return "a wgmma of warpgroup " + std::to_string(access.agent - kFirstWarpgroupAgent);
  }
  if (access.agent == kSeveral) return "several warps";
  if (access.lane >= kSeveral) return "warp " + std::to_string(access.agent);
  return "thread " + std::to_string(access.agent * kLanes + access.lane);
}

}  // namespace

SharedMemory::SharedMemory(uint32_t start, uint32_t bytes, int warps)
    : start_(start),
      order_(warps),
      data_(start + bytes),
      lines_((data_.size() + kLineBytes - 1) / kLineBytes),
      byte_cells_(std::make_unique_for_overwrite<Cell[]>(lines_.size() * kLineBytes)),
      read_times_(lines_.size() * (warps + order_.warpgroups())) {}

void SharedMemory::start_block() {
  std::ranges::fill(data_, std::byte{kPoisonByte});
  std::ranges::fill(lines_, Line{});
  std::ranges::fill(read_times_, 0);
  order_.start_block();
}

inline Stamp SharedMemory::stamp(int thread) const {
  return {order_.now(), static_cast<uint8_t>(thread / kLanes),
          static_cast<uint8_t>(thread % kLanes)};
}

inline void SharedMemory::check_bounds(uint64_t address, uint32_t bytes) const {
  if (address >= start_ && address + bytes <= data_.size()) return;
  fail(cudaErrorIllegalAddress,
       "out of bounds: %u bytes at %lu in %zu bytes of shared memory that start at %u", bytes,
       address, data_.size() - start_, start_);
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

inline size_t SharedMemory::read_time_index(uint64_t address, uint8_t agent) const {
  const int reader = agent < kSeveral ? agent : order_.warps() + agent - kFirstWarpgroupAgent;
  return address / kLineBytes * (order_.warps() + order_.warpgroups()) + reader;
}

inline void SharedMemory::note_read(Cell& cell, uint64_t address, Stamp reader) {
  if (order_.precedes(cell.read, reader)) {
    cell.read = reader;
  } else {
    note_concurrent_read(cell, address, reader);
  }
}

inline void SharedMemory::note_concurrent_read(Cell& cell, uint64_t address, Stamp reader) {
  if (cell.read.agent == reader.agent) {
    cell.read = {reader.time, reader.agent, kSeveral};
    return;
  }
  if (cell.read.agent != kSeveral) {
    uint32_t& time = read_times_[read_time_index(address, cell.read.agent)];
    time = std::max(time, cell.read.time);
  }
  read_times_[read_time_index(address, reader.agent)] = reader.time;
  cell.read = {reader.time, kSeveral, kSeveral};
}

inline std::optional<Stamp> SharedMemory::unsettled_read(const Cell& cell, uint64_t address,
                                                         Stamp writer) const {
  if (order_.precedes(cell.read, writer)) return std::nullopt;
  if (cell.read.agent != kSeveral) return cell.read;
  for (int i = 0; i < order_.warps() + order_.warpgroups(); ++i) {
    const auto agent =
        static_cast<uint8_t>(i < order_.warps() ? i : kFirstWarpgroupAgent + i - order_.warps());
    const Stamp read{read_times_[read_time_index(address, agent)], agent, kSeveral};
    if (!order_.precedes(read, {writer.time, writer.agent, 0})) return read;
  }
  return std::nullopt;
}

[[gnu::flatten]] void SharedMemory::record_read(uint64_t address, uint32_t bytes, Stamp reader) {
  for_each_cell(address, bytes, [&](Cell& cell) {
    if (!order_.precedes(cell.write, reader)) race("read", address, "write", cell.write);
    note_read(cell, address, reader);
  });
}

// Threads may write the same value to one place, as when a quad stores its row's maximum.
void SharedMemory::record_write(uint64_t address, uint32_t bytes, Stamp writer, bool changes) {
  for_each_cell(address, bytes, [&](Cell& cell) {
    const bool harmless = !changes && cell.write.time != kInFlight;
    if (!harmless && !order_.precedes(cell.write, writer))
      race("write", address, "write", cell.write);
    if (const auto read = unsettled_read(cell, address, writer))
      race("write", address, "read", *read);
    cell.write = writer;
  });
  if (bytes == kLineBytes) lines_[address / kLineBytes] = {{writer, {}}, false};
}

const std::byte* SharedMemory::read(uint64_t address, uint32_t bytes, int thread) {
  record_read(address, bytes, stamp(thread));
  return &data_[address];
}

const std::byte* SharedMemory::read_together(uint64_t address, int warp) {
  record_read(address, kLineBytes, {order_.now(), static_cast<uint8_t>(warp), kTogether});
  return &data_[address];
}

void SharedMemory::write(uint64_t address, const std::byte* value, uint32_t bytes, int thread) {
  check_bounds(address, bytes);
  record_write(address, bytes, stamp(thread), std::memcmp(&data_[address], value, bytes) != 0);
  std::memcpy(&data_[address], value, bytes);
}

void SharedMemory::write_row(uint64_t address, const std::byte* row, int warp) {
  check_bounds(address, kLineBytes);
  record_write(address, kLineBytes, {order_.now(), static_cast<uint8_t>(warp), kSomeLanes},
               std::memcmp(&data_[address], row, kLineBytes) != 0);
  std::memcpy(&data_[address], row, kLineBytes);
}

void SharedMemory::begin_async_write(uint64_t address, uint32_t bytes, int thread) {
  Stamp writer = stamp(thread);
  writer.time = kInFlight;
  record_write(address, bytes, writer, true);
}

std::byte* SharedMemory::finish_async_write(uint64_t address, uint32_t bytes) {
  for_each_cell(address, bytes, [&](Cell& cell) { cell.write.time = order_.now(); });
  return &data_[address];
}

// Proven code overwrites what ordinary loads have read with no proxy fence, so only writes need
// one.
inline void SharedMemory::check_fence(Stamp write, uint64_t address, int warp) const {
  if (order_.is_fenced(write, warp)) return;
  fail(cudaErrorLaunchFailure, "missing proxy fence: none since %s wrote shared memory at %lu",
       author_of(write).c_str(), address);
}

std::byte* SharedMemory::begin_tma_write(uint64_t address, uint32_t bytes, int thread) {
  const Stamp writer = stamp(thread);
  for (uint64_t line = address; line < address + bytes; line += kLineBytes) {
    for_each_cell(line, kLineBytes, [&](const Cell& cell) {
      if (const auto read = unsettled_read(cell, line, writer)) {
        fail(cudaErrorLaunchFailure,
             "stage released early: TMA writes at %lu with no barrier since a read by %s", line,
             author_of(*read).c_str());
      }
      if (!order_.precedes(cell.write, writer)) race("write", line, "write", cell.write);
      check_fence(cell.write, line, writer.agent);
    });
    lines_[line / kLineBytes] = {{{kInFlight, writer.agent, writer.lane}, {}}, false};
  }
  return &data_[address];
}

void SharedMemory::finish_tma_write(uint64_t address, uint32_t bytes, uint8_t agent) {
  for (uint64_t line = address; line < address + bytes; line += kLineBytes) {
    lines_[line / kLineBytes].whole.write = {order_.now(), agent, 0};
  }
}

inline void SharedMemory::check_async_read(uint64_t address, Stamp reader) {
  for_each_cell(address, kLineBytes, [&](const Cell& cell) {
    if (!order_.precedes(cell.write, reader)) race("read", address, "write", cell.write);
    check_fence(cell.write, address, reader.agent);
  });
}

[[gnu::flatten]] const std::byte* SharedMemory::begin_tma_read(uint64_t address, uint32_t bytes,
                                                               int thread) {
  for (uint64_t line = address; line < address + bytes; line += kLineBytes) {
    check_async_read(line, stamp(thread));
  }
  return &data_[address];
}

[[gnu::flatten]] void SharedMemory::finish_tma_read(uint64_t address, uint32_t bytes,
                                                    uint32_t issued, int thread) {
  const Stamp reader = stamp(thread);
  for (uint64_t line = address; line < address + bytes; line += kLineBytes) {
    for_each_cell(line, kLineBytes, [&](Cell& cell) {
      if (cell.write.time >= issued) {
        fail(cudaErrorLaunchFailure,
             "missing async wait: %s writes at %lu while a TMA store reads it",
             author_of(cell.write).c_str(), line);
      }
      note_read(cell, line, reader);
    });
  }
}

[[gnu::flatten]] const std::byte* SharedMemory::begin_wgmma_read(uint64_t address, int warp) {
  check_async_read(address, {order_.now(), static_cast<uint8_t>(warp), kTogether});
  return &data_[address];
}

// Whoever learns that the product is over learns nothing of other reads, so those are kept.
[[gnu::flatten]] void SharedMemory::finish_wgmma_reads(std::span<const uint32_t> addresses,
                                                       uint32_t issued, uint8_t agent) {
  const Stamp reader{order_.now(), agent, kSeveral};
  for (const uint32_t address : addresses) {
    for_each_cell(address, kLineBytes, [&](Cell& cell) {
      if (cell.write.time >= issued) {
        fail(cudaErrorLaunchFailure, "stage released early: %s writes at %u while a wgmma reads it",
             author_of(cell.write).c_str(), address);
      }
      const bool unread = cell.read.time == 0;
      if (unread) {
        cell.read = reader;
      } else {
        note_concurrent_read(cell, address, reader);
      }
    });
  }
}

[[gnu::noinline]] void SharedMemory::race(const char* access, uint64_t address,
                                          const char* earlier_access, Stamp earlier) {
  const std::string who = author_of(earlier);
  if (earlier.time == kInFlight) {
    fail(cudaErrorLaunchFailure,
         "missing async wait: %s of shared memory at %lu while a copy by %s is in flight to it",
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
