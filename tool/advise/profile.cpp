#include "tool/advise/profile.hpp"

#include <cmath>

#include "tool/run/examiner.hpp"
#include "tool/run/transfer_probe.hpp"

namespace ringbench {
namespace {

// A size from which the next, two or four times the work, is not tried.
constexpr double kLongEnoughMs = 25;

// Checks and times `c` at doubling lengths. Returns the last.
Result time_growing(Case c, int64_t longest, const Site& site, const Placement& placement,
                    Workers& workers) {
  const bool whole_sequence = c.query_len == c.seq_len;
  for (;; c.seq_len *= 2) {
    if (whole_sequence) c.query_len = c.seq_len;
    Result result{{c, {.reference_seconds = 0}}, placement};
    examine(result, {Effort{.samples = 5, .max_seconds = 0.15}}, workers, site.host().cores);
    if (result.status != Status::pass) fail("{}", result.reason);
    if (c.seq_len >= longest || result.timing->median_ms > kLongEnoughMs) return result;
  }
}

void measure_attention(Profile& profile, const Site& site, const Placement& placement) {
  const auto workers = site.start(1, placement, {});
  Case c{.seq_len = 128,
         .query_len = 128,
         .heads = 8,
         .kv_heads = 8,
         .head_dim = 128,
         .value_dim = 128,
         .scale = 1 / std::sqrt(128)};
  const auto rate = [&](const Case& start, int64_t longest, double Timing::* figure) {
    const Result result = time_growing(start, longest, site, placement, *workers);
    return Profile::Rate{(*result.timing).*figure, result.job.c.seq_len};
  };
  profile.forward_tflops = rate(c, 16 << 10, &Timing::tflops);
  c.backward = true;
  profile.training_tflops = rate(c, 16 << 10, &Timing::tflops);
  c.algorithm = "tree";
  c.backward = false;
  c.query_len = 1;
  c.heads = 32;
  profile.decode_gb_per_s = rate(c, 64 << 10, &Timing::kv_gb_per_s);
}

Profile::Link measure_link(Workers& workers, int ranks, Exchange exchange) {
  const auto seconds = [&](const TransferProbe& probe) {
    return std::ranges::max(workers.ask_for<double>(probe));
  };
  Profile::Link link{exchange, 1e6 * seconds({exchange, 8, 50})};
  constexpr double kMostBytes = 128 << 20;
  for (TransferProbe probe{exchange, 256 << 10, 4};; probe.bytes *= 4) {
    const double taken = seconds(probe);
    link.message_bytes = probe.bytes;
    link.gb_per_s = bus_bytes(probe, ranks) / taken / 1e9;
    if (4 * bus_bytes(probe, ranks) > kMostBytes || taken * 1e3 * probe.rounds > kLongEnoughMs)
      return link;
  }
}

}  // namespace

Profile measure_profile(const Site& site, int ranks) {
  const bool cuda = site.device() == DeviceKind::cuda;
  Profile profile{
      .name = cuda ? site.survey().gpus.usable.front().name : site.host().cpu,
      .placement = site.place(ranks, ranks),
      .ranks = ranks,
      .memory_bytes = cuda ? site.survey().gpus.usable.front().memory_bytes
                           : static_cast<int64_t>(site.host().free_memory_bytes / ranks)};
  measure_attention(profile, site, site.place(1, ranks));
  if (ranks == 1) return profile;
  const auto workers = site.start(ranks, profile.placement, {});
  for (const Exchange exchange :
       {Exchange::ring, Exchange::all_gather, Exchange::all_to_all, Exchange::all_reduce}) {
    profile.links.push_back(measure_link(*workers, ranks, exchange));
  }
  return profile;
}

}  // namespace ringbench
