#include "tool/transport/shared_region.hpp"

#include <linux/futex.h>
#include <sys/mman.h>
#include <sys/syscall.h>
#include <unistd.h>

#include <algorithm>
#include <memory>

#include "tool/base/clock.hpp"
#include "tool/problem/fail.hpp"

namespace ringbench {
namespace {

// Pieces this small let the reader copy one while the writer copies the next.
constexpr int64_t kPiece = 256 << 10;

// Where things lie, in bytes.
struct Extents {
  explicit Extents(int64_t ranks)
      : capacity(std::clamp<int64_t>((128 << 20) / (ranks * ranks), 16 << 10, 2 << 20) / 4096 *
                 4096),
        doorbells(ranks * sizeof(Progress)),
        counters(doorbells + ranks * sizeof(Doorbell)),
        pipes(round_up(counters + ranks * ranks * sizeof(Pipe::Counters), 4096)),
        size(pipes + ranks * ranks * capacity) {}

  int64_t capacity, doorbells, counters, pipes, size;
};

Descriptor new_file(int ranks) {
  Descriptor file(memfd_create("ringbench", MFD_CLOEXEC));
  if (!file || ftruncate(file.get(), Extents(ranks).size) != 0) {
    fail("cannot create shared memory for {}: {}", counted(ranks, "rank"), last_system_error());
  }
  return file;
}

}  // namespace

void Doorbell::ring() {
  rings_.fetch_add(1);
  if (sleeping_.load()) syscall(SYS_futex, &rings_, FUTEX_WAKE, 1, nullptr, nullptr, 0);
}

void Doorbell::wait(uint32_t seen) {
  for (const Stopwatch spin; spin.seconds() < 20e-6;) {
    if (rings() != seen) return;
  }
  constexpr timespec kLongest{0, 50'000'000};
  sleeping_.store(true);
  syscall(SYS_futex, &rings_, FUTEX_WAIT, seen, &kLongest, nullptr, 0);
  sleeping_.store(false);
}

int64_t Pipe::write(const std::byte* from, int64_t bytes) const {
  const int64_t written = counters->written.load(std::memory_order_relaxed);
  const int64_t room = capacity - (written - counters->read.load(std::memory_order_acquire));
  const int64_t at = written % capacity;
  const int64_t count = std::min({bytes, room, capacity - at, kPiece});
  std::memcpy(data + at, from, count);
  if (count > 0) counters->written.store(written + count, std::memory_order_release);
  return count;
}

int64_t Pipe::read(std::byte* to, int64_t bytes) const {
  const int64_t read = counters->read.load(std::memory_order_relaxed);
  const int64_t ready = counters->written.load(std::memory_order_acquire) - read;
  const int64_t at = read % capacity;
  const int64_t count = std::min({bytes, ready, capacity - at, kPiece});
  std::memcpy(to, data + at, count);
  if (count > 0) counters->read.store(read + count, std::memory_order_release);
  return count;
}

// Zero bytes are the starting state of everything but the board.
SharedRegion::SharedRegion(int ranks) : SharedRegion(ranks, new_file(ranks)) {
  std::ranges::uninitialized_default_construct(board());
}

SharedRegion::SharedRegion(int ranks, Descriptor inherited)
    : ranks_(ranks), file_(std::move(inherited)) {
  void* base =
      mmap(nullptr, Extents(ranks).size, PROT_READ | PROT_WRITE, MAP_SHARED, file_.get(), 0);
  if (base == MAP_FAILED) {
    fail("cannot map shared memory for {}: {}", counted(ranks, "rank"), last_system_error());
  }
  base_ = static_cast<std::byte*>(base);
}

SharedRegion::~SharedRegion() { munmap(base_, Extents(ranks_).size); }

std::span<Progress> SharedRegion::board() const {
  return {reinterpret_cast<Progress*>(base_), static_cast<size_t>(ranks_)};
}

Doorbell& SharedRegion::doorbell(int rank) const {
  return reinterpret_cast<Doorbell*>(base_ + Extents(ranks_).doorbells)[rank];
}

Pipe SharedRegion::pipe(int from, int to) const {
  const Extents at(ranks_);
  const int64_t pair = int64_t{from} * ranks_ + to;
  return {reinterpret_cast<Pipe::Counters*>(base_ + at.counters) + pair,
          base_ + at.pipes + pair * at.capacity, at.capacity};
}

}  // namespace ringbench
