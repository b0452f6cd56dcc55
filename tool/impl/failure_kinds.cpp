#include "tool/impl/failure_kinds.hpp"

#include "tool/impl/shrink/shrink.hpp"

namespace ringbench {
namespace {

// One function's kinds share this much work, which is counted as in shrink.hpp. When it is spent,
// each further kind still gets enough for the commonest steps.
constexpr int kWorkOfAllKinds = 1500;
constexpr int kMostWorkOfAKind = 400;
constexpr int kLeastWorkOfAKind = 80;
constexpr double kMostSecondsOfAKind = 60;

// A failure is of this kind if it has these signs, in a case with these traits.
struct FailureKind {
  FailureSigns signs;
  CaseTraits needs;
};

// Without shrinking, a trait is taken to be needed unless a plainer case on the same ranks has the
// same signs. The number of ranks is not, since every case of a suite has some.
CaseTraits needs_without_shrinking(const Case& c, const FailureSigns& signs,
                                   std::span<const Result> results) {
  CaseTraits needs = case_traits(c);
  for (const Result& other : results) {
    if (other.job.c.ranks != c.ranks || !signs.overlaps(failure_signs(other))) continue;
    CaseTraits traits = case_traits(other.job.c);
    if (has_all(needs, traits)) needs = std::move(traits);
  }
  needs.erase(CaseTrait::three_ranks);
  return needs;
}

// Returns the signs that no known kind accounts for, and sets the kind if there are none. A case
// that shows several kinds is counted to the latest, which is the least general.
FailureSigns match_known_kinds(Result& failure, const std::vector<FailureKind>& kinds) {
  const CaseTraits traits = case_traits(failure.job.c);
  FailureSigns signs = failure_signs(failure);
  for (size_t i = 0; i < kinds.size(); ++i) {
    if (!has_all(traits, kinds[i].needs)) continue;
    signs = kinds[i].signs.unexplained_in(signs);
    if (signs.names.empty()) {
      failure.impl->kind = static_cast<int>(i) + 1;
      break;
    }
  }
  return signs;
}

Smallest smallest_from(const Result& result, const ImplSettings& settings) {
  return {.c = result.job.c,
          .command = settings.command_for(result.job),
          .reason = result.reason,
          .diagnosis = result.findings.value_or(Findings()).diagnosis};
}

}  // namespace

void sort_failures(std::span<Result> results, const ImplSettings& settings, const TryJob& try_job) {
  std::vector<FailureKind> kinds;
  int work_left = kWorkOfAllKinds;
  for (Result& result : results) {
    if (!result.impl || !result.impl->failed()) continue;
    const FailureSigns signs = match_known_kinds(result, kinds);
    if (signs.names.empty()) continue;

    result.impl->kind = static_cast<int>(kinds.size()) + 1;
    if (!settings.shrinks) {
      kinds.push_back({signs, needs_without_shrinking(result.job.c, signs, results)});
      continue;
    }
    const ShrinkLimits limits{.work = std::clamp(work_left, kLeastWorkOfAKind, kMostWorkOfAKind),
                              .seconds = kMostSecondsOfAKind};
    const Shrunk shrunk = shrink(result, signs, limits, try_job);
    work_left -= shrunk.work;
    kinds.push_back({signs, shrunk.needs});
    result.impl->smallest = smallest_from(shrunk.smallest, settings);
  }
}

}  // namespace ringbench
