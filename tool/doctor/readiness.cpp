#include "tool/doctor/readiness.hpp"

#include "tool/advise/heuristic.hpp"
#include "tool/base/clock.hpp"
#include "tool/cases/case_runner.hpp"
#include "tool/cases/machine/placement.hpp"
#include "tool/doctor/expectations.hpp"
#include "tool/doctor/profile.hpp"
#include "tool/doctor/speed_meter.hpp"
#include "tool/problem/fail.hpp"
#include "tool/problem/names.hpp"

namespace ringbench {
namespace {

// The finding's detail is what `attempt` returns, or the error that it throws.
Finding finding_of(const std::string& name, const std::function<std::string()>& attempt) {
  try {
    return {.name = name, .ok = true, .detail = attempt()};
  } catch (const Error& error) {
    if (error.code() == ExitCode::interrupted) throw;
    return {.name = name, .ok = false, .detail = error.what()};
  }
}

std::string place_of(const Platform& platform, int rank) {
  if (!platform.on_gpus()) return text("rank {}", rank);
  return text("rank {} (GPU {})", rank,
              platform.hosts.gpus.usable[rank % platform.hosts.gpu_count()].index);
}

Finding device_condition(const GpuInventory& gpus) {
  Finding finding{.name = "CUDA device", .ok = !gpus.usable.empty(), .detail = gpus.problem};
  if (finding.ok) finding.detail = gpus.usable.front().name;
  return finding;
}

Finding nccl_condition(const GpuInventory& gpus) {
  Finding finding{
      .name = "NCCL", .ok = gpus.versions.contains("nccl"), .detail = gpus.nccl_problem};
  if (finding.ok) finding.detail = text("{} at {}", gpus.versions.at("nccl"), gpus.nccl_path);
  return finding;
}

Finding count_condition(int64_t gpu_count) {
  return {.name = "GPU count",
          .ok = gpu_count >= kFewestRingGpus,
          .detail = text("{}; at least {} are needed", counted(gpu_count, "GPU"), kFewestRingGpus)};
}

Finding length_condition(std::optional<int64_t> max_length) {
  const std::string given = max_length ? grouped(*max_length) : "no --max-length was given";
  return {.name = "length",
          .ok = !max_length || *max_length >= kShortestRingLength,
          .detail = text("{}; at least {} tokens are needed", given, grouped(kShortestRingLength))};
}

}  // namespace

std::vector<Finding> readiness_conditions(const GpuInventory& gpus,
                                          std::optional<int64_t> max_length) {
  return {device_condition(gpus), nccl_condition(gpus), count_condition(std::ssize(gpus.usable)),
          length_condition(max_length)};
}

std::vector<Finding> try_links(const Platform& platform, int ranks) {
  constexpr int64_t kBytes = 4 << 20;
  const Placement placement = place_ranks(platform, ranks, ranks);
  std::unique_ptr<Workers> workers;
  std::vector<Finding> findings = {finding_of(text("starting {}", counted(ranks, "rank")), [&] {
    workers = start_workers(platform, ranks, placement);
    return text("over {}", name_of(placement.transport));
  })};
  const int pairs = ranks <= 2 ? ranks - 1 : ranks;
  for (int first = 0; first < pairs && findings.back().ok; ++first) {
    const int second = (first + 1) % ranks;
    findings.push_back(finding_of(
        text("link between {} and {}", place_of(platform, first), place_of(platform, second)), [&] {
          workers->ask(request::Ping{.from = first, .to = second, .bytes = kBytes});
          workers->ask(request::Ping{.from = second, .to = first, .bytes = kBytes});
          return text("{} arrived intact each way", bytes_text(kBytes));
        }));
  }
  return findings;
}

Finding try_attention(const Platform& platform, int ranks) {
  const Case c{.algorithm = "striped",
               .ranks = ranks,
               .seq_len = 259,
               .query_len = 259,
               .heads = 2,
               .head_dim = 64,
               .value_dim = 64,
               .scale = 0.125};
  Result result{.job = Job{.c = c}, .placement = place_ranks(platform, ranks, ranks)};
  assign_kernels(result.placement, c, platform.kernel, platform.hosts);
  const char* device = platform.on_gpus() ? "GPUs" : "CPU";
  const std::string name = text("striped attention on {} of the {} ({})", counted(ranks, "rank"),
                                device, result.placement.kernel);
  return finding_of(name, [&] {
    run_case(result, {.reference_threads = platform.hosts.coordinator.cores},
             *start_workers(platform, ranks, result.placement));
    if (result.status != Status::pass) fail("{}", result.reason);
    return "matches the reference";
  });
}

Finding try_measuring(const Platform& platform, int ranks,
                      const std::optional<ExpectedHardware>& expected,
                      std::optional<Measurements>& measured) {
  return finding_of("measuring", [&] {
    const Stopwatch clock;
    Profile profile = begin_profile(platform, ranks);
    const auto workers = start_workers(platform, ranks, profile.placement);
    SpeedMeter meter(platform, profile, *workers);
    meter.measure_all();
    const auto suspects = [&] {
      const Speeds& speeds = meter.speeds();
      std::vector<Norms> norms = {peer_norms(speeds, profile.placement)};
      if (expected) norms.push_back(expected_norms(*expected, profile, speeds));
      return slow_parts(speeds, norms);
    };
    confirm_suspects(suspects, [&](const Parts& parts) { meter.measure_again(parts); });
    finish_profile(profile, platform, *workers);
    measured = {.profile = profile, .speeds = meter.speeds()};
    return "took " + duration_text(clock.seconds());
  });
}

}  // namespace ringbench
