#include "tool/cases/schedule.hpp"

#include "tool/base/allocator.hpp"
#include "tool/base/lists.hpp"
#include "tool/base/text.hpp"
#include "tool/cases/impl/impl_case.hpp"
#include "tool/cases/impl/impl_placement.hpp"
#include "tool/cases/machine/memory_fit.hpp"
#include "tool/cases/machine/placement.hpp"
#include "tool/cases/rehearsal/rehearsal_plan.hpp"
#include "tool/device/cpu_device.hpp"
#include "tool/impl/problems.hpp"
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

// What one core or GPU gets through in a second. These are good enough for a progress bar, and are
// never reported.
struct Rates {
  double flops;
  double naive_flops;
  double bytes;
};

Rates rates_of(const Platform& platform) {
  if (platform.on_gpus()) return {.flops = 200e12, .naive_flops = 5e12, .bytes = 1.5e12};
  const cpu::Context context{&instruction_set_named(platform.kernel.name)};
  const double peak = cpu::measure_flops(DType::bf16, context, 0.01);
  return {.flops = 0.8 * peak, .naive_flops = 0.4 * peak, .bytes = 10e9};
}

// How many GPUs or cores compute at the same time.
int busy_units(const ScheduledJob& s, const Platform& platform) {
  const int workers = s.placement.rehearsed ? 1 : s.job.c.ranks;
  if (platform.on_gpus()) return std::min(workers, platform.hosts.gpu_count());
  return std::min(workers * s.placement.threads, platform.hosts.coordinator.cores);
}

double seconds_per_run(const ScheduledJob& s, const Plan& plan, int64_t pairs,
                       const Platform& platform, const Rates& rates) {
  const Case& c = s.job.c;
  const int units = busy_units(s, platform);
  if (is_baseline(c)) {
    Case unmasked = c;  // The baseline computes every score, whether it is seen or not.
    unmasked.mask = Mask::none;
    unmasked.edges = {};
    unmasked.query_documents.clear();
    unmasked.documents.clear();
    return flops_of(unmasked) / (units * rates.naive_flops);
  }
  double share_of_rows = 1;
  if (s.job.checking.only_checked_rows)
    share_of_rows = std::min(kCheckedRowsCost / c.query_len, 1.0);
  const bool by_turns = s.placement.oversubscribed || s.placement.rehearsed;
  const double balance = by_turns ? 1 : efficiency_ceiling(plan, pairs);
  return std::max(share_of_rows * flops_of(c, pairs) / rates.flops,
                  visible_kv_bytes(c, plan.visibility) / rates.bytes) /
         (units * balance);
}

// A rehearsal's one worker holds one rank's buffers at a time.
std::vector<double> bytes_by_worker(const ScheduledJob& s, const Plan& plan) {
  const Case& c = s.job.c;
  MemorySizer sizer(c, plan);
  std::vector<double> bytes(c.ranks);
  for (int rank = 0; rank < c.ranks; ++rank) {
    throw_if_interrupted();
    bytes[rank] = sizer.bytes_of(rank);
  }
  if (s.placement.rehearsed) return {std::ranges::max(bytes) + random_arrivals_bytes(c)};
  return bytes;
}

// Gradients of zero would pass whatever the backward pass did. fp16 ends at 6e-8.
std::optional<std::string> why_dout_vanishes(const Job& job) {
  constexpr double kLeastInFp16 = 1e-6;
  const double size = job.c.dout_scale * job.checking.input_std;
  if (!job.c.backward || job.c.dtype != DType::fp16 || size >= kLeastInFp16) return {};
  return text("a dout of {:g} vanishes in fp16; raise --dout-scale, or use bf16", size);
}

void place(ScheduledJob& s, const Platform& platform, int most_ranks) {
  const Case& c = s.job.c;
  s.placement = place_ranks(platform, c.ranks, most_ranks);
  s.skip = why_unsupported(c);
  if (!s.skip) s.skip = why_dout_vanishes(s.job);
  if (!s.skip) s.skip = why_unsupported(platform, c, s.placement);
}

void place_for_rehearsal(ScheduledJob& s, const Platform& platform) {
  const Case& c = s.job.c;
  s.placement = place_ranks(platform, 1, 1);
  s.placement.rehearsed = true;
  s.skip = why_unsupported(c);
  if (c.ranks > kMostRehearsedRanks) {
    s.skip = text("--ranks is {}, but a rehearsal takes at most {}", grouped(c.ranks),
                  grouped(kMostRehearsedRanks));
  }
  if (!s.skip) s.skip = why_unsupported(platform, one_rank_share(c), s.placement);
}

double seconds_of_checks(const ScheduledJob& s, int64_t pairs) {
  const Checking& checking = s.job.checking;
  double reference = full_reference_seconds(s.job.c, pairs);
  if (!checking.all_rows) reference = std::min(reference, checking.reference_seconds);
  const auto patterns = static_cast<double>(checking.patterns.size());
  // A rehearsal validates only one rank's share, but then needs at least one whole round.
  const bool checks_a_share = s.placement.rehearsed && s.job.c.ranks > 1;
  const double runs = checks_a_share ? 1 : patterns;
  return patterns * reference + runs * s.seconds_per_run;
}

double seconds_of_timing(double seconds_per_run, const TimingOptions& options) {
  double sampling = 0.3 + 15 * seconds_per_run;
  if (options.samples > 0) sampling = options.samples * seconds_per_run;
  sampling = std::min(sampling, std::max(options.max_seconds - seconds_per_run, 0.0));
  int further_runs = 0;
  if (options.breakdown) further_runs += 2;
  if (options.trace) further_runs += 1;
  return sampling + further_runs * seconds_per_run;
}

std::optional<std::string> lack_of_memory_to_save(const Case& c, const Host& coordinator) {
  // It holds the inputs, and the results both as they arrive (in fp32) and as they are written.
  const double copies_of_inputs = c.backward ? 8 : 5;
  const double bytes = copies_of_inputs * input_bytes(c);
  if (bytes <= coordinator.free_memory_bytes) return {};
  return text("saving it needs {} of memory, and {} is free", bytes_text(bytes),
              bytes_text(coordinator.free_memory_bytes));
}

// The coordinator holds every row in fp64 with its bounds, and again as it arrives in fp32.
std::optional<std::string> lack_of_memory_for_all_rows(const Case& c, const Host& coordinator) {
  constexpr double kBytesAnElement = 20;
  constexpr double kBytesARow = 2 * sizeof(ExpectedRow);
  std::vector<TensorId> outputs = {TensorId::out, TensorId::lse};
  if (c.backward) outputs.insert(outputs.end(), {TensorId::dq, TensorId::dk, TensorId::dv});
  double bytes = 0;
  for (const TensorId tensor : outputs) {
    const Shape shape = shape_of(c, tensor);
    bytes += static_cast<double>(shape.elements()) *
             (kBytesAnElement + kBytesARow / static_cast<double>(shape.dim));
  }
  if (bytes <= coordinator.free_memory_bytes) return {};
  return text("--rows all needs {} of memory, and {} is free", bytes_text(bytes),
              bytes_text(coordinator.free_memory_bytes));
}

std::optional<std::string> lack_of_memory_to_judge(const Job& job, const CaseSettings& settings,
                                                   const Host& coordinator) {
  if (job.checking.all_rows) {
    if (auto reason = lack_of_memory_for_all_rows(job.c, coordinator)) return reason;
  }
  if (settings.save_path.empty()) return {};
  return lack_of_memory_to_save(job.c, coordinator);
}

// A function's time is estimated as that of the ring.
void assess_function(ScheduledJob& s, const Platform& platform, const Rates& rates,
                     const CaseSettings& settings) {
  const ScheduledJob ring{.job = problem_of(s.job), .placement = s.placement};
  const Plan plan = plan_of(ring.job.c);
  const int64_t pairs = all_pairs(plan.visibility);
  s.seconds_per_run = s.job.c.micro_batches * seconds_per_run(ring, plan, pairs, platform, rates);
  constexpr double kSecondsOfMessages = 0.05;
  s.seconds = kSecondsOfMessages + seconds_of_checks(s, pairs);
  if (settings.timing_options)
    s.seconds += seconds_of_timing(s.seconds_per_run, *settings.timing_options);
  s.skip = lack_of_memory_to_judge(s.job, settings, platform.hosts.coordinator);
}

// Estimates the job's memory and time, and skips it if it cannot have them. `connected` holds the
// peers of the job's workers, and gains the job's own if it is to run.
void assess(ScheduledJob& s, const Platform& platform, const Rates& rates,
            const CaseSettings& settings, NcclPeers& connected) {
  const Case& c = s.job.c;
  const Plan plan = plan_of(c);
  s.skip = why_fault_unsupported(s.job, plan);
  if (s.skip) return;
  std::vector<double> bytes = bytes_by_worker(s, plan);
  if (is_baseline(c) && platform.on_gpus()) {
    // A GPU also keeps 16-bit probabilities beside the fp32 scores, and pads the rows of both.
    const auto rows = static_cast<double>(c.batch * c.heads * c.query_len);
    bytes[0] += rows * static_cast<double>(6 * round_up(c.seq_len, 64) - 4 * c.seq_len);
  }
  s.bytes_per_rank = std::ranges::max(bytes);
  const int64_t pairs = all_pairs(plan.visibility);
  s.seconds_per_run = seconds_per_run(s, plan, pairs, platform, rates);
  s.seconds = seconds_of_checks(s, pairs);
  if (settings.timing_options)
    s.seconds += seconds_of_timing(s.seconds_per_run, *settings.timing_options);

  NcclPeers peers;
  if (s.placement.transport == TransportKind::nccl) peers = peers_after(plan, connected);
  if (platform.on_gpus()) {
    s.skip = lack_of_gpu_memory(platform.hosts.ranks, bytes, peers);
  } else {
    s.skip = lack_of_host_memory(platform.hosts.ranks, bytes);
  }
  if (!s.skip) s.skip = lack_of_memory_to_judge(s.job, settings, platform.hosts.coordinator);
  if (!s.skip && settings.timing_options && is_baseline(c) &&
      s.seconds_per_run > kLongestBaselineSeconds) {
    s.skip = text("a run of the full score matrix would take about {}, and the limit is {} s",
                  duration_text(s.seconds_per_run), kLongestBaselineSeconds);
  }
  if (!s.skip) connected = std::move(peers);
}

}  // namespace

Result skipped_result(const ScheduledJob& s) {
  Result result{.job = s.job,
                .placement = s.placement,
                .reason = s.skip.value_or("dry run"),
                .peak_bytes_per_rank = static_cast<int64_t>(std::min(s.bytes_per_rank, 0x1p62))};
  if (s.skip && s.job.c.has_impl()) set_outcome(result, Outcome::unsupported, *s.skip);
  return result;
}

std::vector<size_t> running_order(const std::vector<ScheduledJob>& schedule) {
  std::vector<std::string> functions;
  for (const ScheduledJob& s : schedule) {
    if (s.job.c.has_impl()) add_once(functions, s.job.c.impl);
  }
  std::vector<size_t> order;
  for (size_t i = 0; i < schedule.size(); ++i) {
    if (!schedule[i].skip) order.push_back(i);
  }
  std::ranges::stable_sort(order, {}, [&](size_t index) {
    const Job& job = schedule[index].job;
    const auto function = std::ranges::find(functions, job.c.impl) - functions.begin();
    return std::tuple(function, job.added, job.c.world_size(), job.c.groups);
  });
  return order;
}

std::vector<ScheduledJob> schedule(std::vector<Job> jobs, const Platform& platform,
                                   const CaseSettings& settings) {
  keep_freed_memory();
  int most_ranks = 1;
  for (const Job& job : jobs) most_ranks = std::max(most_ranks, job.c.world_size());
  const bool rehearsed = settings.timing_options && settings.timing_options->rehearse;
  const Rates rates = rates_of(platform);
  std::vector<ScheduledJob> scheduled;
  std::map<int, NcclPeers> peers_by_ranks;
  for (Job& job : jobs) {
    throw_if_interrupted();
    ScheduledJob& s = scheduled.emplace_back(ScheduledJob{.job = std::move(job)});
    if (s.job.c.has_impl()) {
      place_function(s, platform, most_ranks);
      if (!s.skip) assess_function(s, platform, rates, settings);
      continue;
    }
    if (rehearsed) {
      place_for_rehearsal(s, platform);
    } else {
      place(s, platform, most_ranks);
    }
    if (s.skip) continue;
    assign_kernels(s.placement, s.job.c, platform.kernel, platform.hosts);
    assess(s, platform, rates, settings, peers_by_ranks[s.job.c.ranks]);
  }
  return scheduled;
}

}  // namespace ringbench
