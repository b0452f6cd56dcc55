#include "tests/gpusim/runtime/history.hpp"

#include <algorithm>

#include "tests/gpusim/fault.hpp"

namespace gpusim {
namespace {

bool has_passed(const Clock& clock, const History::Record& record) {
  return clock[record.stream] > record.after[record.stream];
}

}  // namespace

void Clock::advance(size_t stream) {
  counts_.resize(std::max(counts_.size(), stream + 1));
  ++counts_[stream];
}

void Clock::join(const Clock& other) {
  counts_.resize(std::max(counts_.size(), other.counts_.size()));
  for (size_t i = 0; i < counts_.size(); ++i) counts_[i] = std::max(counts_[i], other[i]);
}

bool Clock::covers(const Clock& other) const {
  for (size_t i = 0; i < other.counts_.size(); ++i) {
    if ((*this)[i] < other[i]) return false;
  }
  return true;
}

void History::add(Record record) {
  const auto& [reads, writes, atomics] = record.footprint;
  if (reads.empty() && writes.empty() && atomics.empty()) return;
  for (const Record& earlier : records_) {
    if (has_passed(record.after, earlier)) continue;
    if (const auto address = find_conflict(earlier.footprint, record.footprint)) {
      const Allocation allocation = allocation_before(*address);
      fail(cudaErrorLaunchFailure,
           "stream race: no event orders stream %zu against %s on stream %zu, and one of them "
           "writes byte %lu of the %lu at %#lx, which both use",
           record.stream, earlier.name.c_str(), earlier.stream, *address - allocation.address,
           allocation.bytes, allocation.address);
    }
  }
  records_.push_back(std::move(record));
}

void History::forget(const std::vector<const Clock*>& clocks) {
  std::erase_if(records_, [&](const Record& record) {
    return std::ranges::all_of(clocks, [&](const Clock* c) { return has_passed(*c, record); });
  });
}

}  // namespace gpusim
