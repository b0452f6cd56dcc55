#include "tool/formats/mapping_guard.hpp"

#include <sys/mman.h>

#include <atomic>
#include <cerrno>
#include <csignal>
#include <cstdint>
#include <mutex>

namespace ringbench {

// The handler may walk the list of these at any moment, so an entry is emptied but never freed.
struct GuardedMapping {
  uintptr_t begin = 0;
  std::atomic<size_t> size = 0;
  std::atomic<bool> lost_pages = false;
  GuardedMapping* next = nullptr;
};

namespace {

std::atomic<GuardedMapping*> guarded_mappings = nullptr;
struct sigaction other_bus_handler;

// The read that failed is made again when this returns.
void on_bus_error(int /*signal*/, siginfo_t* info, void* /*context*/) {
  const bool was_sent = info->si_code <= 0;
  const auto address = reinterpret_cast<uintptr_t>(info->si_addr);
  for (GuardedMapping* entry = guarded_mappings; entry != nullptr; entry = entry->next) {
    const size_t size = entry->size;
    if (was_sent || address - entry->begin >= size) continue;
    entry->lost_pages = true;
    const int error = errno;
    const void* zeros = mmap(reinterpret_cast<void*>(entry->begin), size, PROT_READ,
                             MAP_PRIVATE | MAP_ANONYMOUS | MAP_FIXED, -1, 0);
    errno = error;
    if (zeros != MAP_FAILED) return;
  }
  sigaction(SIGBUS, &other_bus_handler, nullptr);
  if (was_sent) raise(SIGBUS);
}

// MPI's libraries install handlers when they are loaded, so once would not be enough.
void install_bus_handler() {
  struct sigaction ours{};
  ours.sa_sigaction = on_bus_error;
  ours.sa_flags = SA_SIGINFO;
  struct sigaction before{};
  sigaction(SIGBUS, &ours, &before);
  if (before.sa_sigaction != on_bus_error) other_bus_handler = before;
}

}  // namespace

MappingGuard::MappingGuard(std::string_view mapping)
    : entry_(new GuardedMapping{.begin = reinterpret_cast<uintptr_t>(mapping.data()),
                                .size = mapping.size()}) {
  static std::mutex mutex;
  const std::lock_guard lock(mutex);
  entry_->next = guarded_mappings;
  guarded_mappings = entry_;
  install_bus_handler();
}

MappingGuard::~MappingGuard() { entry_->size = 0; }

bool MappingGuard::lost_pages() const { return entry_->lost_pages; }

}  // namespace ringbench
