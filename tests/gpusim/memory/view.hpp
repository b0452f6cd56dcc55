// How work on a stream reaches memory: with its bounds checked and its footprint recorded.
#pragma once

#include <array>
#include <list>
#include <optional>
#include <vector>

#include "tests/gpusim/memory/allocations.hpp"

namespace gpusim {

enum class Access : uint8_t { read, write };

struct Range {
  uint64_t begin;
  uint64_t end;
};

// The bytes of device memory that one operation touched, as sorted, disjoint ranges.
struct Footprint {
  std::vector<Range> reads;
  std::vector<Range> writes;
};

// An address that one of them writes and the other touches.
std::optional<uint64_t> find_conflict(const Footprint& a, const Footprint& b);

class MemoryView {
 public:
  explicit MemoryView(int device) : device_(device) {}

  std::byte* locate(uint64_t address, uint64_t bytes, Access access);
  const std::byte* read(const void* start, uint64_t bytes) {
    return locate(address_of(start), bytes, Access::read);
  }
  std::byte* write(void* start, uint64_t bytes) {
    return locate(address_of(start), bytes, Access::write);
  }

  Footprint footprint();

 private:
  struct Region {
    Allocation allocation;
    std::array<std::vector<uint64_t>, 2> touched;  // by Access, a bit per byte
  };

  Region& find_region(uint64_t address, uint64_t bytes);

  int device_;
  std::list<Region> regions_;  // the latest to be used comes first
};

}  // namespace gpusim
