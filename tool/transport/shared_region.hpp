// The memory that the ranks on one machine share: the progress board, a doorbell for each rank and
// a pipe for each ordered pair. It is anonymous, so nothing is left behind and the size of /dev/shm
// does not matter. Pages are only taken once touched.
#pragma once

#include "../base/descriptor.hpp"
#include "../device/progress.hpp"

namespace ringbench {

constexpr int kMaxLocalRanks = 256;

class alignas(64) Doorbell {
 public:
  uint32_t rings() const { return rings_.load(); }
  void ring();
  // Returns when rung since `seen`, or after a twentieth of a second. Spins briefly, then sleeps.
  void wait(uint32_t seen);

 private:
  std::atomic<uint32_t> rings_ = 0;
  std::atomic<bool> sleeping_ = false;
};

// A ring buffer of bytes, for one writer and one reader. Neither call blocks.
struct Pipe {
  struct Counters {
    alignas(64) std::atomic<int64_t> written;
    alignas(64) std::atomic<int64_t> read;
  };

  Counters* counters;
  std::byte* data;
  int64_t capacity;

  // Each returns the number of bytes that it moved.
  int64_t write(const std::byte* from, int64_t bytes) const;
  int64_t read(std::byte* to, int64_t bytes) const;
};

class SharedRegion {
 public:
  // A new region. Threads and forked children share it as it is; others are given its descriptor.
  explicit SharedRegion(int ranks);
  SharedRegion(int ranks, Descriptor inherited);
  SharedRegion(const SharedRegion&) = delete;
  SharedRegion& operator=(const SharedRegion&) = delete;
  ~SharedRegion();

  int ranks() const { return ranks_; }
  int descriptor() const { return file_.get(); }
  std::span<Progress> board() const;
  Doorbell& doorbell(int rank) const;
  Pipe pipe(int from, int to) const;

 private:
  int ranks_;
  Descriptor file_;
  std::byte* base_ = nullptr;
};

}  // namespace ringbench
