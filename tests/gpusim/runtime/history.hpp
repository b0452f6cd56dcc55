// The order of work on streams, and the check that work which is not ordered shares no memory.
#pragma once

#include <string>
#include <vector>

#include "tests/gpusim/memory/view.hpp"

namespace gpusim {

// A vector clock: for each stream, how many of its operations come before some point.
class Clock {
 public:
  uint64_t operator[](size_t stream) const { return stream < counts_.size() ? counts_[stream] : 0; }
  void advance(size_t stream);
  void join(const Clock& other);
  bool covers(const Clock& other) const;

 private:
  std::vector<uint64_t> counts_;
};

class History {
 public:
  struct Record {
    std::string name;
    size_t stream;
    Clock after;  // all that was certain to finish first
    Footprint footprint;
  };

  // Throws a Fault if the record conflicts with one that might as well have come later.
  void add(Record record);

  // Drops the records that every one of the clocks has passed.
  void forget(const std::vector<const Clock*>& clocks);

 private:
  std::vector<Record> records_;
};

}  // namespace gpusim
