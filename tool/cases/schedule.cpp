#include "tool/cases/schedule.hpp"

#include "tool/cases/rehearsal/rehearsal_plan.hpp"
#include "tool/device/cpu_device.hpp"
#include "tool/launch/interrupt.hpp"
#include "tool/plan/algorithms.hpp"
#include "tool/plan/cost.hpp"
#include "tool/verify/faults/faults.hpp"

namespace ringbench {
namespace {

// A baseline is only there for scale, so it is not worth a long wait.
constexpr double kLongestBaselineSeconds = 5;

// The few rows that a long self-test computes one by one take as long as this many in a block.
constexpr double kCheckedRowsCost = 512;

// A rehearsal keeps the time of every step of every rank, and a ring has as many steps as ranks.
constexpr int kMostRehearsedRanks = 1024;

// What one core or GPU gets through. Good enough for a progress bar, and never reported.
struct Rates {
  double flops;
  double naive_flops;
  double bytes;
};

Rates rates_of(const Site& site) {
  if (site.device() == DeviceKind::cuda) return {200e12, 5e12, 1.5e12};
  const cpu::Context context{&instruction_set_named(site.kernel())};
  const double limit = cpu::measure_flops(DType::bf16, context, 0.01);
  return {0.8 * limit, 0.4 * limit, 10e9};
}

double seconds_per_run(const Scheduled& s, const Plan& plan, const Site& site, const Rates& rates) {
  const Case& c = s.job.c;
  const int workers = s.placement.rehearsed ? 1 : c.ranks;
  const int units = site.device() == DeviceKind::cuda
                        ? std::min(workers, site.gpu_count())
                        : std::min(workers * s.placement.threads, site.host().cores);
  if (is_baseline(c)) {
    Case unmasked = c;  // it computes every score, seen or not
    unmasked.mask = Mask::none;
    unmasked.window = 0;
    unmasked.documents.clear();
    return flops_of(unmasked) / (units * rates.naive_flops);
  }
  const double rows = s.job.checking.only_checked_rows ? kCheckedRowsCost / c.query_len : 1;
  const bool by_turns = s.placement.oversubscribed || s.placement.rehearsed;
  const double balance = by_turns ? 1 : efficiency_ceiling(plan);
  return std::max(std::min(rows, 1.0) * flops_of(c) / rates.flops,
                  visible_kv_bytes(c) / rates.bytes) /
         (units * balance);
}

// A rehearsal's one worker holds one rank's buffers at a time.
std::vector<double> bytes_by_worker(const Scheduled& s, const Plan& plan) {
  const Case& c = s.job.c;
  const Plan run = s.placement.rehearsed ? with_random_arrivals(c, plan) : plan;
  std::vector<double> bytes(c.ranks);
  for (int rank = 0; rank < c.ranks; ++rank) {
    throw_if_interrupted();
    bytes[rank] = memory_of(c, run, rank);
  }
  if (s.placement.rehearsed) return {std::ranges::max(bytes)};
  return bytes;
}

Scheduled placed(const Job& job, const Site& site, int most_ranks, bool rehearsed) {
  Scheduled s{.job = job, .skip = why_unsupported(job.c)};
  s.placement = rehearsed ? site.place(1, 1) : site.place(job.c.ranks, most_ranks);
  s.placement.rehearsed = rehearsed;
  if (rehearsed && job.c.ranks > kMostRehearsedRanks) {
    s.skip = text("--ranks is {}, but a rehearsal takes at most {}", grouped(job.c.ranks),
                  grouped(kMostRehearsedRanks));
  }
  if (!s.skip)
    s.skip = site.why_unsupported(rehearsed ? one_rank_share(job.c) : job.c, s.placement);
  return s;
}

double seconds_of_job(const Scheduled& s, const std::optional<TimingOptions>& timing_options) {
  const Checking& checking = s.job.checking;
  const double reference = std::min(full_reference_seconds(s.job.c), checking.reference_seconds);
  const auto patterns = static_cast<double>(checking.patterns.size());
  // A rehearsal validates only one rank's share, but then needs at least one whole round.
  const bool checks_a_share = s.placement.rehearsed && s.job.c.ranks > 1;
  const double checks = patterns * reference + (checks_a_share ? 1 : patterns) * s.seconds_per_run;
  if (!timing_options) return checks;
  const double steady = timing_options->samples > 0 ? timing_options->samples * s.seconds_per_run
                                                    : 0.3 + 15 * s.seconds_per_run;
  const double explaining =
      ((timing_options->breakdown ? 2 : 0) + (timing_options->trace ? 1 : 0)) * s.seconds_per_run;
  return checks + explaining +
         std::min(steady, std::max(timing_options->max_seconds - s.seconds_per_run, 0.0));
}

// `connected` holds the peers of the job's workers, and gains the job's own if it is to run.
void assess(Scheduled& s, const Site& site, const Rates& rates, const Examination& examination,
            NcclPeers& connected) {
  const std::optional<TimingOptions>& timing_options = examination.timing_options;
  const Case& c = s.job.c;
  const Plan plan = plan_of(c);
  s.skip = why_fault_unsupported(s.job, plan);
  if (s.skip) return;
  std::vector<double> bytes = bytes_by_worker(s, plan);
  if (is_baseline(c) && site.device() == DeviceKind::cuda) {
    // A GPU also keeps 16-bit probabilities beside the fp32 scores, and pads the rows of both.
    const auto rows = static_cast<double>(c.batch * c.heads * c.query_len);
    bytes[0] += rows * static_cast<double>(6 * round_up(c.seq_len, 64) - 4 * c.seq_len);
  }
  s.bytes_per_rank = std::ranges::max(bytes);
  s.seconds_per_run = seconds_per_run(s, plan, site, rates);
  s.seconds = seconds_of_job(s, timing_options);
  NcclPeers peers;
  if (s.placement.transport == TransportKind::nccl) peers = peers_after(plan, connected);
  s.skip = site.lack_of_memory(bytes, peers);
  // The inputs, and the results both as they arrive (in fp32) and as they are written.
  const double to_save = (c.backward ? 8 : 5) * input_bytes(c);
  if (!s.skip && !examination.save_path.empty() && to_save > site.host().free_memory_bytes) {
    s.skip = text("saving it needs {} of memory, and {} is free", bytes_text(to_save),
                  bytes_text(site.host().free_memory_bytes));
  }
  if (!s.skip && timing_options && is_baseline(c) && s.seconds_per_run > kLongestBaselineSeconds) {
    s.skip = text("a run of the full score matrix would take about {}, and the limit is {} s",
                  duration_text(s.seconds_per_run), kLongestBaselineSeconds);
  }
  if (!s.skip) connected = std::move(peers);
}

}  // namespace

Result unrun(const Scheduled& s) {
  return {.job = s.job,
          .placement = s.placement,
          .reason = s.skip.value_or("dry run"),
          .peak_bytes_per_rank = static_cast<int64_t>(std::min(s.bytes_per_rank, 0x1p62))};
}

double input_bytes(const Case& c) {
  const auto per_batch_row =
      static_cast<double>(c.query_len * c.heads * (c.head_dim + (c.backward ? c.value_dim : 0)) +
                          c.seq_len * c.kv_heads * (c.head_dim + c.value_dim));
  return per_batch_row * static_cast<double>(c.batch * size_of(c.dtype));
}

std::vector<Scheduled> schedule(const std::vector<Job>& jobs, const Site& site,
                                const Examination& examination) {
  int most_ranks = 1;
  for (const Job& job : jobs) most_ranks = std::max(most_ranks, job.c.ranks);
  const bool rehearsed = examination.timing_options && examination.timing_options->rehearse;
  const Rates rates = rates_of(site);
  std::vector<Scheduled> scheduled;
  std::map<int, NcclPeers> peers_by_ranks;
  for (const Job& job : jobs) {
    throw_if_interrupted();
    Scheduled& s = scheduled.emplace_back(placed(job, site, most_ranks, rehearsed));
    if (s.skip) continue;
    s.placement.kernel = site.kernel_for(job.c);
    s.placement.backward_kernel = site.backward_kernel_for(job.c);
    assess(s, site, rates, examination, peers_by_ranks[job.c.ranks]);
  }
  return scheduled;
}

}  // namespace ringbench
