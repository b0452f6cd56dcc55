#include "tests/gpusim/memory/view.hpp"

#include <algorithm>
#include <bit>
#include <cstdlib>

#include "tests/gpusim/fault.hpp"

namespace gpusim {
namespace {

bool holds(const Allocation& allocation, uint64_t address, uint64_t bytes) {
  const uint64_t offset = address - allocation.address;
  return offset < allocation.bytes && bytes <= allocation.bytes - offset;
}

std::optional<uint64_t> find_overlap(const std::vector<Range>& a, const std::vector<Range>& b) {
  for (size_t i = 0, j = 0; i < a.size() && j < b.size(); ++(a[i].end < b[j].end ? i : j)) {
    const uint64_t begin = std::max(a[i].begin, b[j].begin);
    if (begin < std::min(a[i].end, b[j].end)) return begin;
  }
  return std::nullopt;
}

}  // namespace

std::optional<uint64_t> find_conflict(const Footprint& a, const Footprint& b) {
  for (const auto ours : {&Footprint::writes, &Footprint::atomics, &Footprint::reads}) {
    for (const auto theirs : {&Footprint::writes, &Footprint::atomics, &Footprint::reads}) {
      if (ours == theirs && ours != &Footprint::writes) continue;
      if (const auto address = find_overlap(a.*ours, b.*theirs)) return address;
    }
  }
  return std::nullopt;
}

Bitmap::Bitmap(uint64_t size)
    : words_(static_cast<uint64_t*>(std::calloc(size / 64 + 1, 8)), std::free), span_{size, 0} {}

void Bitmap::set(uint64_t first, uint64_t count) {
  span_ = {std::min(span_.begin, first), std::max(span_.end, first + count)};
  while (count > 0) {
    const uint64_t run = std::min(count, 64 - first % 64);
    words_[first / 64] |= ~uint64_t{0} >> (64 - run) << (first % 64);
    first += run;
    count -= run;
  }
}

void Bitmap::append_ranges(uint64_t base, std::vector<Range>& ranges) const {
  for (uint64_t i = span_.begin / 64; i * 64 < span_.end; ++i) {
    for (uint64_t word = words_[i]; word != 0;) {
      const int first = std::countr_zero(word);
      const uint64_t begin = base + i * 64 + first;
      if (ranges.empty() || ranges.back().end != begin) ranges.push_back({begin, begin});
      ranges.back().end += std::countr_one(word >> first);
      word &= word + (uint64_t{1} << first);  // the carry clears the lowest run of ones
    }
  }
}

std::byte* MemoryView::locate(uint64_t address, uint64_t bytes, Access access) {
  const bool as_before = !regions_.empty() && holds(regions_.front().allocation, address, bytes);
  Region& region = as_before ? regions_.front() : find_region(address, bytes);
  const uint64_t offset = address - region.allocation.address;
  if (access == Access::read) region.reads.set(offset, bytes);
  if (access == Access::write) region.writes.set(offset, bytes);
  if (access == Access::atomic) region.atomics.set(offset, bytes);
  return region.allocation.data.get() + offset;
}

MemoryView::Region& MemoryView::find_region(uint64_t address, uint64_t bytes) {
  const auto known = std::ranges::find_if(
      regions_, [&](const Region& region) { return holds(region.allocation, address, bytes); });
  if (known != regions_.end()) {
    regions_.splice(regions_.begin(), regions_, known);
    return *known;
  }
  const Allocation allocation = allocation_before(address);
  if (!holds(allocation, address, bytes)) {
    fail(cudaErrorIllegalAddress,
         "out of bounds: %lu bytes at %#lx; the allocation before that has %lu bytes at %#lx",
         bytes, address, allocation.bytes, allocation.address);
  }
  if (allocation.device != kHost && allocation.device != device_) {
    fail(cudaErrorIllegalAddress, "device %d touches memory of device %d at %#lx", device_,
         allocation.device, address);
  }
  return regions_.emplace_front(Region{allocation});
}

// Pinned memory is left out, because the host may order its use in ways that cannot be seen here.
Footprint MemoryView::footprint() {
  regions_.sort(
      [](const Region& a, const Region& b) { return a.allocation.address < b.allocation.address; });
  Footprint footprint;
  for (const auto& [allocation, reads, writes, atomics] : regions_) {
    if (allocation.device == kHost) continue;
    reads.append_ranges(allocation.address, footprint.reads);
    writes.append_ranges(allocation.address, footprint.writes);
    atomics.append_ranges(allocation.address, footprint.atomics);
  }
  return footprint;
}

}  // namespace gpusim
