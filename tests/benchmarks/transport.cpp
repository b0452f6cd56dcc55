// The shared-memory transport between two ranks, beside memcpy measured in the same run. The ranks
// are threads here, because Google Benchmark picks its iteration count in one process.
#include <benchmark/benchmark.h>

#include "tests/support/threaded_ranks.hpp"
#include "tool/base/clock.hpp"

namespace ringbench {
namespace {

// Rank 0's seconds for each of `rounds` groups.
double seconds_per_group(int64_t rounds, int64_t bytes, TransferKind kind) {
  double seconds = 0;
  on_each_rank(2, [&](const Rank& rank) {
    std::vector<char> outgoing(bytes, 1);
    std::vector<char> incoming(bytes, 1);
    std::vector<Message> group = {{kind, -1, outgoing.data(), bytes}};
    if (kind == TransferKind::send) {
      group = {{kind, 1 - rank.index, outgoing.data(), bytes},
               {TransferKind::receive, 1 - rank.index, incoming.data(), bytes}};
    }
    Stopwatch clock;
    for (int64_t round = -1; round < rounds; ++round) {
      if (round == 0) clock = {};
      rank.transport.exchange(group);
      rank.device.finish();
    }
    if (rank.index == 0) seconds = clock.seconds() / static_cast<double>(rounds);
  });
  return seconds;
}

// Both ranks copy at once, as they do in a transfer.
double memcpy_seconds(int64_t rounds, int64_t bytes) {
  double seconds = 0;
  on_each_rank(2, [&](const Rank& rank) {
    const std::vector<char> from(bytes, 1);
    std::vector<char> to(bytes, 2);
    const Stopwatch clock;
    for (int64_t round = 0; round < rounds; ++round) {
      benchmark::DoNotOptimize(std::memcpy(to.data(), from.data(), bytes));
      benchmark::ClobberMemory();
    }
    if (rank.index == 0) seconds = clock.seconds() / static_cast<double>(rounds);
  });
  return seconds;
}

// A byte is copied into the pipe and out again, so expect about half of memcpy's rate. It can be
// more, because the pipe stays in the cache.
void ring_step(benchmark::State& state) {
  const int64_t bytes = state.range(0);
  const int64_t rounds = (512 << 20) / bytes;
  for ([[maybe_unused]] const auto iteration : state) {
    const double copy_seconds = memcpy_seconds(rounds, bytes);
    const double seconds = seconds_per_group(rounds, bytes, TransferKind::send);
    state.counters = {{"seconds", seconds},
                      {"rate", static_cast<double>(bytes) / seconds},
                      {"peak", static_cast<double>(bytes) / copy_seconds}};
  }
  state.SetLabel("GB/s");
}
BENCHMARK(ring_step)->Arg(1 << 20)->Arg(64 << 20)->Iterations(1);

// The size of tree decode's second reduction for 32 heads of 128.
void all_sum(benchmark::State& state) {
  for ([[maybe_unused]] const auto iteration : state) {
    state.counters["seconds"] =
        seconds_per_group(2000, 32 * 129 * sizeof(float), TransferKind::all_sum);
  }
}
BENCHMARK(all_sum)->Iterations(1);

}  // namespace
}  // namespace ringbench
