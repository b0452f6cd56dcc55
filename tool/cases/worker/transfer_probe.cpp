#include "tool/cases/worker/transfer_probe.hpp"

namespace ringbench {
namespace {

Step step_of(const TransferProbe& probe, int rank, int ranks) {
  const auto span = [&](std::string_view name, int slot) {
    return Span{{name, slot}, DType::fp32, 0, probe.bytes / size_of(DType::fp32)};
  };
  if (probe.exchange == Exchange::all_reduce)
    return {{{TransferKind::all_sum, -1, span("outgoing", 0)}}};
  if (probe.exchange == Exchange::all_gather) {
    Span parts = span("gathered", 0);
    parts.count *= ranks;
    return {{{TransferKind::all_gather, -1, parts}}};
  }
  Step step;
  const int peers = probe.exchange == Exchange::ring ? 1 : ranks - 1;
  for (int distance = 1; distance <= peers; ++distance) {
    step.send((rank + distance) % ranks, span("outgoing", distance));
    step.receive((rank + ranks - distance) % ranks, span("incoming", distance));
  }
  return step;
}

}  // namespace

double time_transfer(const Rank& rank, const TransferProbe& probe) {
  Plan plan{.ranks = rank.count,
            .ports = [](int) { return Ports{}; },
            .steps = probe.rounds + 1,
            .setup_steps = 1,  // The first round makes the connections.
            .step = [&](int index, int64_t) { return step_of(probe, index, rank.count); }};
  Executor executor({}, std::move(plan), rank);
  executor.poison();
  executor.set_up();
  executor.barrier();
  rank.device.start_clock();
  executor.run();
  return rank.device.stop_clock().milliseconds / 1e3 / probe.rounds;
}

double bus_bytes(const TransferProbe& probe, int ranks) {
  const auto bytes = static_cast<double>(probe.bytes);
  if (probe.exchange == Exchange::all_reduce) return 2 * bytes * (ranks - 1) / ranks;
  return probe.exchange == Exchange::ring ? bytes : bytes * (ranks - 1);
}

}  // namespace ringbench
