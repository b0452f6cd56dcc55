// Preloaded into a sweep, this makes the cases on one rank seem a thousand times as slow, as if
// they had been disturbed. It affects the first FAST_CLOCK_RUNS workers that run alone, and adds a
// byte to the file one-rank-runs for every such worker.
#include <sys/syscall.h>
#include <unistd.h>

#include <cstdint>
#include <cstdlib>
#include <ctime>
#include <filesystem>
#include <fstream>
#include <string_view>

namespace {

constexpr int64_t kBillion = 1'000'000'000;

int64_t start_ns = 0;  // It stays 0 in a process whose clock is left alone.

int64_t real_ns() {
  timespec now{};
  syscall(SYS_clock_gettime, CLOCK_MONOTONIC, &now);
  return now.tv_sec * kBillion + now.tv_nsec;
}

// A worker's arguments are "worker", its rank and the number of ranks.
[[gnu::constructor]] void start(int argc, char** argv) {
  if (argc != 4 || std::string_view(argv[3]) != "1") return;
  std::ofstream("one-rank-runs", std::ios::app) << 'x';
  const auto most = std::strtoul(std::getenv("FAST_CLOCK_RUNS"), nullptr, 10);
  if (std::filesystem::file_size("one-rank-runs") <= most) start_ns = real_ns();
}

}  // namespace

extern "C" int clock_gettime(clockid_t clock_id, timespec* tp) noexcept {
  if (clock_id != CLOCK_MONOTONIC || start_ns == 0)
    return static_cast<int>(syscall(SYS_clock_gettime, clock_id, tp));
  const int64_t ns = start_ns + 1000 * (real_ns() - start_ns);
  *tp = {.tv_sec = ns / kBillion, .tv_nsec = ns % kBillion};
  return 0;
}
