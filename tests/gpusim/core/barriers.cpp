#include "tests/gpusim/core/barriers.hpp"

#include <cstring>

#include "tests/gpusim/fault.hpp"

namespace gpusim {
namespace {

constexpr uint32_t kNamedBarriers = 16;
constexpr uint32_t kMostInAPhase = (1 << 20) - 1;  // arrivals, or bytes

// Stands in an mbarrier's eight bytes, so that an access to them by anything else is noticed.
constexpr uint64_t kMbarrierMark = 0x726569727261626d;

}  // namespace

void NamedBarriers::start_block() {
  barriers_.clear();
  running_ = order_.warps();
  released_ = 0;
}

void NamedBarriers::arrive(uint32_t id, std::optional<uint32_t> threads, int warp) {
  if (id >= kNamedBarriers || (threads && (*threads == 0 || *threads % kLanes != 0))) {
    fail(cudaErrorIllegalInstruction, "there is no barrier %u for %u threads", id,
         threads.value_or(0));
  }
  Barrier& barrier = barriers_[id];
  if (barrier.arrivals > 0 && barrier.threads != threads) {
    fail(cudaErrorIllegalInstruction,
         "barrier misuse: arrives at barrier %u with another count than the others", id);
  }
  barrier.threads = threads;
  ++barrier.arrivals;
  if (threads) order_.release_warp(warp, barrier.horizon);
  open_if_complete(barrier);
}

bool NamedBarriers::sync(uint32_t id, std::optional<uint32_t> threads, int warp) {
  const Mask own = Mask{1} << warp;
  Barrier& barrier = barriers_[id];
  if (((barrier.waiting | released_) & own) == 0) {
    barrier.waiting |= own;
    arrive(id, threads, warp);
  } else if ((barrier.waiting & own) != 0) {
    open_if_complete(barrier);  // the missing warps may have exited
  }
  const bool released = (released_ & own) != 0;
  released_ &= ~own;
  return released;
}

void NamedBarriers::open_if_complete(Barrier& barrier) {
  const int needed = barrier.threads ? static_cast<int>(*barrier.threads / kLanes) : running_;
  if (barrier.arrivals < needed) return;
  if (barrier.threads) {
    for_each_lane(barrier.waiting, [&](int warp) { order_.acquire(warp, barrier.horizon); });
  } else {
    order_.sync_block();
  }
  released_ |= barrier.waiting;
  barrier = {};
}

void Mbarriers::init(uint32_t address, uint32_t arrivals, int thread) {
  if (arrivals == 0 || arrivals > kMostInAPhase) {
    fail(cudaErrorIllegalInstruction, "an mbarrier cannot count %u arrivals", arrivals);
  }
  if (barriers_.contains(address) || kFirstCopyAgent + barriers_.size() == kAgents) {
    fail(cudaErrorIllegalInstruction, "not modelled: an mbarrier made again, or more than %d",
         kAgents - kFirstCopyAgent);
  }
  shared_.write(address, reinterpret_cast<const std::byte*>(&kMbarrierMark), 8, thread);
  const auto agent = static_cast<uint8_t>(kFirstCopyAgent + barriers_.size());
  barriers_[address] = {.agent = agent, .arrivals = arrivals, .missing = arrivals};
}

Mbarriers::Barrier& Mbarriers::find(uint32_t address, int thread) {
  if (std::memcmp(shared_.read(address, 8, thread), &kMbarrierMark, 8) != 0) {
    fail(cudaErrorIllegalInstruction, "barrier misuse: there is no mbarrier at %u", address);
  }
  return barriers_.at(address);
}

void Mbarriers::arrive(uint32_t address, uint32_t expected_bytes, int thread,
                       bool with_whole_warp) {
  Barrier& barrier = find(address, thread);
  complete_if_due(address, barrier);
  if (barrier.missing == 0 || barrier.expected_bytes + expected_bytes > kMostInAPhase) {
    wrong_count(address, barrier);
  }
  barrier.expected_bytes += expected_bytes;
  --barrier.missing;
  if (with_whole_warp) {
    shared_.order().release_warp(thread / kLanes, barrier.gathering);
  } else {
    shared_.order().release_thread(thread, barrier.gathering);
  }
  if (barrier.expected_bytes == 0) complete_if_due(address, barrier);
}

void Mbarriers::add_copy(uint32_t address, uint32_t target, uint32_t bytes, int thread) {
  Barrier& barrier = find(address, thread);
  barrier.copies.push_back({target, bytes});
  barrier.copied_bytes += bytes;
}

bool Mbarriers::try_wait(uint32_t address, uint32_t parity, int thread) {
  if (parity > 1) fail(cudaErrorIllegalInstruction, "barrier misuse: a parity of %u", parity);
  Barrier& barrier = find(address, thread);
  if (barrier.phase % 2 == parity) complete_if_due(address, barrier);
  if (barrier.phase % 2 == parity) return false;
  shared_.order().acquire(thread / kLanes, barrier.completed);
  return true;
}

// Bytes arrive a few at a time, so with too many of them a phase would end in mid-copy.
void Mbarriers::complete_if_due(uint32_t address, Barrier& barrier) {
  if (barrier.missing > 0 || barrier.copied_bytes < barrier.expected_bytes) return;
  if (barrier.copied_bytes > barrier.expected_bytes) wrong_count(address, barrier);
  for (const auto [target, bytes] : barrier.copies) {
    shared_.finish_tma_write(target, bytes, barrier.agent);
  }
  barrier.gathering.all[barrier.agent] = shared_.order().tick();
  barrier.completed = barrier.gathering;
  barrier.copies.clear();
  barrier.expected_bytes = barrier.copied_bytes = 0;
  barrier.missing = barrier.arrivals;
  ++barrier.phase;
}

void Mbarriers::check_byte_counts() const {
  for (const auto& [address, barrier] : barriers_) {
    if (barrier.expected_bytes != barrier.copied_bytes) wrong_count(address, barrier);
  }
}

void Mbarriers::finish_block() const {
  check_byte_counts();
  for (const auto& [address, barrier] : barriers_) {
    if (barrier.copies.empty()) continue;
    fail(cudaErrorLaunchFailure,
         "missing async wait: the block ends with a TMA copy in flight to %u",
         barrier.copies.front().target);
  }
}

void Mbarriers::wrong_count(uint32_t address, const Barrier& barrier) {
  fail(cudaErrorLaunchFailure,
       "wrong expect_tx count: the mbarrier at %u expects %ld bytes, and its copies bring %ld",
       address, barrier.expected_bytes, barrier.copied_bytes);
}

}  // namespace gpusim
