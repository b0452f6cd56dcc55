#include "tool/doctor/profile.hpp"

#include <cmath>

#include "tool/cases/case_runner.hpp"
#include "tool/cases/machine/placement.hpp"
#include "tool/cases/worker/transfer_probe.hpp"
#include "tool/plan/algorithms.hpp"
#include "tool/plan/cost.hpp"
#include "tool/problem/fail.hpp"
#include "tool/problem/hardware.hpp"

namespace ringbench {
namespace {

// Once a measurement takes this long, no larger one is tried.
constexpr double kLongEnoughMs = 25;
constexpr int64_t kShortLength = 128;

// Checks and times cases on one group of workers.
class Bench {
 public:
  Bench(const Platform& platform, Placement placement, Workers& workers)
      : placement_(std::move(placement)),
        workers_(workers),
        cores_(platform.hosts.coordinator.cores) {}

  Timing time(const Case& c, const TimingOptions& timing_options = {.max_seconds = 0.2}) {
    Result result{.job = Job{.c = c, .checking = {.reference_seconds = 0}},
                  .placement = placement_};
    run_case(result, {.timing_options = timing_options, .reference_threads = cores_}, workers_);
    if (result.status != Status::pass) fail("{}", result.reason);
    return *result.timing;
  }

  // Lengthens `c` until it takes `enough_ms`. A quick look at each length says how far to go.
  Timing time_growing(Case& c, int64_t longest, double enough_ms) {
    const bool whole_sequence = c.query_len == c.seq_len;
    // Time grows with the square of a whole sequence's length, and in proportion to it in decode.
    const double headroom = whole_sequence ? 2 : 1.5;
    const double cost_of_quadrupling = whole_sequence ? 16 : 4;
    while (c.seq_len < longest) {
      const double ms = time(c, {.samples = 1}).median_ms;
      if (ms * headroom > enough_ms) break;
      const int64_t factor = ms * cost_of_quadrupling < enough_ms ? 4 : 2;
      c.seq_len = std::min(c.seq_len * factor, longest);
      if (whole_sequence) c.query_len = c.seq_len;
    }
    return time(c, {.max_seconds = 0.5});
  }

 private:
  Placement placement_;
  Workers& workers_;
  int cores_;
};

Case probe(std::string algorithm, int64_t seq_len, int64_t query_len) {
  return {.algorithm = std::move(algorithm),
          .seq_len = seq_len,
          .query_len = query_len,
          .heads = 8,
          .kv_heads = 8,
          .head_dim = 128,
          .value_dim = 128,
          .scale = 1 / std::sqrt(128)};
}

// A row's time is in proportion to the keys that it sees plus its overhead, so two lengths give
// both.
Profile::Rate measure_pass(Bench& bench, bool backward, double launch_ms) {
  Case c = probe("ring", kShortLength, kShortLength);
  c.backward = backward;
  const double steps = static_cast<double>(plan_of(c).steps);
  const auto row_ms = [&](const Timing& timing) {
    return std::max(timing.median_ms - steps * launch_ms, 0.0) / static_cast<double>(c.seq_len);
  };
  const Timing brief = bench.time(c, {.max_seconds = 0.1});
  if (brief.median_ms > 4 * kLongEnoughMs) return {.value = brief.tflops, .seq_len = c.seq_len};
  const double short_row = row_ms(brief);
  c.seq_len = c.query_len = 4 * kShortLength;
  const Timing timing = bench.time_growing(c, 16 << 10, 4 * kLongEnoughMs);
  const double ms_per_key =
      (row_ms(timing) - short_row) / (static_cast<double>(c.seq_len - kShortLength) / 2);
  const double overhead = ms_per_key > 0 ? short_row / ms_per_key - (kShortLength + 1) / 2.0 : 0;
  return {.value = timing.tflops,
          .seq_len = c.seq_len,
          .overhead_keys = std::clamp(overhead, 0.0, static_cast<double>(c.seq_len))};
}

// A byte of keys takes the time to read it, and one operation for each head of its group, so two
// group sizes give both rates.
void measure_decode(Bench& bench, Profile& profile) {
  Case c = probe("tree", 1024, 1);
  const auto seconds_per_byte = [&](const Timing& timing) {
    const double ms = std::max(timing.median_ms - profile.launch_us / 1e3, timing.median_ms / 2);
    return ms / 1e3 / visible_kv_bytes(c);
  };
  const double alone = seconds_per_byte(bench.time_growing(c, 64 << 10, kLongEnoughMs / 8));
  Case grouped = c;
  grouped.heads *= 4;
  const Timing timing = bench.time(grouped);
  const double seconds_per_flop =
      std::clamp((seconds_per_byte(timing) - alone) / 3, 1e-3 * alone, alone / 2);
  profile.decode_gb_per_s = {.value = timing.kv_gb_per_s, .seq_len = c.seq_len};
  profile.decode_tflops = 1e-12 / seconds_per_flop;
  profile.memory_gb_per_s = 1e-9 / (alone - seconds_per_flop);
  if (profile.placement.device == DeviceKind::cuda) {  // A GPU computes while it reads.
    profile.decode_tflops = profile.forward_tflops.value;
    profile.memory_gb_per_s = 1e-9 / alone;
  }
}

// Every rank decodes over as many keys as one rank did, all at once. The time of the arithmetic is
// taken off.
double measure_shared_bandwidth(Bench& bench, const Profile& profile) {
  Case c = probe("tree", profile.decode_gb_per_s.seq_len, 1);
  const double arithmetic = flops_of(c) / (profile.decode_tflops * 1e12);
  c.ranks = profile.ranks;
  c.seq_len *= c.ranks;
  const double seconds = bench.time(c).median_ms / 1e3;
  return visible_kv_bytes(c) / profile.placement.hosts /
         std::max(seconds - arithmetic, seconds / 2) / 1e9;
}

void measure_attention(Profile& profile, const Platform& platform) {
  const Placement placement = place_ranks(platform, 1, profile.ranks);
  const auto workers = start_workers(platform, 1, placement);
  Bench bench(platform, placement, *workers);
  const double launch_ms = bench.time(probe("tree", 1, 1), {.samples = 15}).median_ms;
  profile.launch_us = launch_ms * 1e3;
  profile.forward_tflops = measure_pass(bench, false, launch_ms);
  profile.training_tflops = measure_pass(bench, true, launch_ms);
  measure_decode(bench, profile);
}

Profile::Link measure_link(Workers& workers, int ranks, Exchange exchange) {
  const auto seconds = [&](const TransferProbe& probe) {
    return std::ranges::max(workers.ask_for<double>(probe));
  };
  Profile::Link link{.exchange = exchange,
                     .latency_us = 1e6 * seconds({.exchange = exchange, .bytes = 8, .rounds = 50})};
  constexpr double kMostBytes = 128 << 20;
  for (TransferProbe probe{.exchange = exchange, .bytes = 256 << 10, .rounds = 4};;
       probe.bytes *= 4) {
    const double taken = seconds(probe);
    link.message_bytes = probe.bytes;
    link.gb_per_s = bus_bytes(probe, ranks) / taken / 1e9;
    if (4 * bus_bytes(probe, ranks) > kMostBytes || taken * 1e3 * probe.rounds > kLongEnoughMs)
      return link;
  }
}

std::vector<Profile::Link> measure_links(Workers& workers, int ranks) {
  std::vector<Profile::Link> links;
  for (const Exchange exchange :
       {Exchange::ring, Exchange::all_gather, Exchange::all_to_all, Exchange::all_reduce}) {
    links.push_back(measure_link(workers, ranks, exchange));
  }
  return links;
}

// In a ring only one rank of each host uses the network, so the rate comes from an all-to-all, in
// which ranks that share a card compete for it.
Network measure_network(Workers& all, const Profile& profile) {
  const Profile::Link ring = measure_link(all, profile.ranks, Exchange::ring);
  const Profile::Link all_to_all = measure_link(all, profile.ranks, Exchange::all_to_all);
  const auto within = std::ranges::find(profile.links, Exchange::ring, &Profile::Link::exchange);
  return {.hop_us = std::max(ring.latency_us - within->latency_us, 0.0),
          .gb_per_s = card_gb_per_s(all_to_all, profile.ranks, profile.link_ranks)};
}

int ranks_on_first_host(const Platform& platform, int ranks) {
  int count = ranks;
  while (place_ranks(platform, count, ranks).hosts > 1) --count;
  return count;
}

}  // namespace

Profile begin_profile(const Platform& platform, int ranks) {
  const int node_ranks = ranks_on_first_host(platform, ranks);
  const bool has_both_links = node_ranks > 1 && node_ranks < ranks;
  Profile profile{.placement = place_ranks(platform, ranks, ranks),
                  .ranks = ranks,
                  .link_ranks = has_both_links ? node_ranks : ranks};
  if (platform.on_gpus()) {
    const Gpu& gpu = platform.hosts.gpus.usable.front();
    profile.name = gpu.name;
    profile.memory_bytes = gpu.memory_bytes;
  } else {
    const Host& host = platform.hosts.coordinator;
    profile.name = host.cpu;
    profile.memory_bytes = static_cast<int64_t>(host.free_memory_bytes / node_ranks);
  }
  measure_attention(profile, platform);
  if (has_both_links) {
    const Placement placement = place_ranks(platform, node_ranks, ranks);
    profile.links = measure_links(*start_workers(platform, node_ranks, placement), node_ranks);
  }
  return profile;
}

void finish_profile(Profile& profile, const Platform& platform, Workers& all_ranks) {
  if (profile.ranks == 1) return;
  if (profile.link_ranks < profile.ranks) {
    profile.network = measure_network(all_ranks, profile);
  } else {
    profile.links = measure_links(all_ranks, profile.ranks);
  }
  if (platform.on_gpus()) return;
  Bench bench(platform, profile.placement, all_ranks);
  profile.shared_gb_per_s = measure_shared_bandwidth(bench, profile);
}

Case forward_case(const Profile& profile) {
  return probe("ring", profile.forward_tflops.seq_len, profile.forward_tflops.seq_len);
}

}  // namespace ringbench
