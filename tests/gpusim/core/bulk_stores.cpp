#include "tests/gpusim/core/bulk_stores.hpp"

#include <cstring>

#include "tests/gpusim/core/subnormal.hpp"
#include "tests/gpusim/fault.hpp"

namespace gpusim {
namespace {

// The oldest stores land early beyond this many, in a thread or after their blocks, so that a long
// launch does not hold all that it ever stored.
constexpr size_t kMostUnwritten = 1024;

void add_floats(std::byte* target, const std::byte* source, uint32_t bytes, bool flushes) {
  for (uint32_t at = 0; at < bytes; at += sizeof(float)) {
    float sum = 0;
    float term = 0;
    std::memcpy(&sum, target + at, sizeof(float));
    std::memcpy(&term, source + at, sizeof(float));
    if (flushes) {
      sum = flush_subnormal(flush_subnormal(sum) + flush_subnormal(term));
    } else {
      sum += term;
    }
    std::memcpy(target + at, &sum, sizeof(float));
  }
}

void land(const BulkStore& store) {
  for (const auto [target, offset, bytes] : store.runs) {
    if (store.operation == BulkStore::Operation::copy) {
      std::memcpy(target, &store.data[offset], bytes);
    } else {
      const bool flushes = store.operation == BulkStore::Operation::add_flushed_floats;
      add_floats(target, &store.data[offset], bytes, flushes);
    }
  }
}

}  // namespace

void BulkStores::issue(BulkStore store, int thread) {
  Thread& own = threads_[thread];
  own.unread.push_back({std::move(store), shared_.order().tick(), own.groups});
}

void BulkStores::wait_until_read(uint32_t groups_left, int thread) {
  Thread& own = threads_[thread];
  for (; own.is_due(own.unread, groups_left); own.unread.pop_front()) {
    Pending& pending = own.unread.front();
    shared_.finish_tma_read(pending.store.source, pending.store.data.size(), pending.issued,
                            thread);
    own.unwritten.push_back(std::move(pending));
  }
  for (; own.unwritten.size() > kMostUnwritten; own.unwritten.pop_front()) {
    land(own.unwritten.front().store);
  }
}

void BulkStores::wait_until_written(uint32_t groups_left, int thread) {
  wait_until_read(groups_left, thread);
  Thread& own = threads_[thread];
  for (; own.is_due(own.unwritten, groups_left); own.unwritten.pop_front()) {
    land(own.unwritten.front().store);
  }
}

// The next block gets this one's shared memory, whether or not a store still reads it.
void BulkStores::finish_block() {
  for (auto& [thread, own] : threads_) {
    if (!own.unread.empty()) {
      fail(cudaErrorLaunchFailure,
           "missing async wait: the block ends while a TMA store by thread %d reads %u", thread,
           own.unread.front().store.source);
    }
    for (Pending& pending : own.unwritten) abandoned_.push_back(std::move(pending.store));
  }
  threads_.clear();
  for (; abandoned_.size() > kMostUnwritten; abandoned_.pop_front()) land(abandoned_.front());
}

void BulkStores::finish_launch() {
  for (; !abandoned_.empty(); abandoned_.pop_front()) land(abandoned_.front());
}

}  // namespace gpusim
