// How work on a stream reaches memory: with its bounds checked and its footprint recorded.
#pragma once

#include <list>
#include <optional>
#include <vector>

#include "tests/gpusim/memory/allocations.hpp"

namespace gpusim {

enum class Access : uint8_t { read, write, atomic };

struct Range {
  uint64_t begin;
  uint64_t end;
};

// The bytes of device memory that one operation touched, as sorted, disjoint ranges.
struct Footprint {
  std::vector<Range> reads;
  std::vector<Range> writes;
  std::vector<Range> atomics;
};

// An address that one of them changes and the other touches, unless both do so atomically.
std::optional<uint64_t> find_conflict(const Footprint& a, const Footprint& b);

// A bit for each byte of an allocation. It costs only as much as the span between its extreme bits.
class Bitmap {
 public:
  explicit Bitmap(uint64_t size);

  void set(uint64_t first, uint64_t count);
  void append_ranges(uint64_t base, std::vector<Range>& ranges) const;

 private:
  std::unique_ptr<uint64_t[], void (*)(void*)> words_;  // calloc gets large ones as untouched pages
  Range span_;
};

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
    Bitmap reads{allocation.bytes};
    Bitmap writes{allocation.bytes};
    Bitmap atomics{allocation.bytes};
  };

  Region& find_region(uint64_t address, uint64_t bytes);

  int device_;
  std::list<Region> regions_;  // the latest to be used comes first
};

}  // namespace gpusim
