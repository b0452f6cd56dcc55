#include "tool/doctor/readiness.hpp"

#include "tool/advise/heuristic.hpp"
#include "tool/base/clock.hpp"
#include "tool/cases/case_runner.hpp"
#include "tool/doctor/profile.hpp"
#include "tool/problem/names.hpp"

namespace ringbench {
namespace {

// What `attempt` returns, or why it broke.
template <class Attempt>
Finding finding_of(const std::string& name, Attempt attempt) {
  try {
    return {name, true, attempt()};
  } catch (const Error& error) {
    if (error.code() == ExitCode::interrupted) throw;
    return {name, false, error.what()};
  }
}

std::string place_of(const Site& site, int rank) {
  if (site.device() == DeviceKind::cpu) return text("rank {}", rank);
  return text("rank {} (GPU {})", rank, site.survey().gpus.usable[rank % site.gpu_count()].index);
}

}  // namespace

std::vector<Finding> readiness_conditions(const Survey& survey, std::optional<int64_t> max_length) {
  const int64_t gpus = std::ssize(survey.gpus.usable);
  const auto nccl = survey.gpus.versions.find("nccl");
  const bool has_nccl = nccl != survey.gpus.versions.end();
  const std::string needed_length =
      text("at least {} tokens are needed", grouped(kShortestRingLength));
  return {
      {"CUDA device", gpus > 0, gpus > 0 ? survey.gpus.usable.front().name : survey.gpus.problem},
      {"NCCL", has_nccl,
       has_nccl ? text("{} at {}", nccl->second, survey.nccl_path) : survey.nccl_problem},
      {"GPU count", gpus >= kFewestRingGpus,
       text("{}; at least {} are needed", counted(gpus, "GPU"), kFewestRingGpus)},
      {"length", max_length.value_or(kShortestRingLength) >= kShortestRingLength,
       max_length ? text("{}; {}", grouped(*max_length), needed_length)
                  : text("no --max-length was given; {}", needed_length)},
  };
}

std::vector<Finding> try_links(const Site& site, int ranks) {
  constexpr int64_t kBytes = 4 << 20;
  const Placement placement = site.place(ranks, ranks);
  std::unique_ptr<Workers> workers;
  std::vector<Finding> findings = {finding_of(text("starting {}", counted(ranks, "rank")), [&] {
    workers = site.start(ranks, placement, {});
    return text("over {}", name_of(placement.transport));
  })};
  const int pairs = ranks <= 2 ? ranks - 1 : ranks;
  for (int first = 0; first < pairs && findings.back().ok; ++first) {
    const int second = (first + 1) % ranks;
    findings.push_back(finding_of(
        text("link between {} and {}", place_of(site, first), place_of(site, second)), [&] {
          workers->ask(request::Ping{first, second, kBytes});
          workers->ask(request::Ping{second, first, kBytes});
          return text("{} arrived intact each way", bytes_text(kBytes));
        }));
  }
  return findings;
}

Finding try_attention(const Site& site, int ranks) {
  const Case c{.algorithm = "striped",
               .ranks = ranks,
               .seq_len = 259,
               .query_len = 259,
               .heads = 2,
               .head_dim = 64,
               .value_dim = 64,
               .scale = 0.125};
  Result result{Job{c}, site.place(ranks, ranks)};
  result.placement.kernel = site.kernel_for(c);
  const std::string name =
      text("striped attention on {} of the {} ({})", counted(ranks, "rank"),
           site.device() == DeviceKind::cpu ? "CPU" : "GPUs", result.placement.kernel);
  return finding_of(name, [&] {
    examine(result, {}, *site.start(ranks, result.placement, {}), site.host().cores);
    if (result.status != Status::pass) fail("{}", result.reason);
    return "matches the reference";
  });
}

Finding try_measuring(const Site& site, int ranks, std::optional<Profile>& profile) {
  return finding_of("measuring", [&] {
    const Stopwatch clock;
    profile = measure_profile(site, ranks);
    return "took " + duration_text(clock.seconds());
  });
}

}  // namespace ringbench
