#include "tool/advise/search/longest_length.hpp"

#include <algorithm>
#include <numeric>

#include "tool/advise/search/fit.hpp"
#include "tool/advise/search/layouts.hpp"

namespace ringbench {
namespace {

bool some_refinement_fits(const AdviceRequest& request, AttentionCosts& costs,
                          Candidate candidate) {
  if (candidate.ranks > 1 && request.hardware && request.hardware->profile.links.empty())
    return false;
  for (const Refinement& refinement : refinements_of(request, candidate)) {
    refine(candidate, refinement);
    if (why_not_allowed(request, candidate)) continue;
    const std::optional<MemoryUse>& attention = costs.memory_of(request, candidate);
    if (!attention) return false;
    judge_fit(request, *attention, candidate);
    if (!is_over_limit(request, candidate)) return true;
  }
  return false;
}

// This finds the longest length of each candidate that can beat the longest so far.
class LengthSearch {
 public:
  // The lengths that it tries are multiples of `round_length`.
  LengthSearch(const AdviceRequest& request, AttentionCosts& costs, int64_t known_to_fit,
               int64_t round_length)
      : asked_(request),
        request_(request),
        costs_(costs),
        round_length_(round_length),
        longest_(known_to_fit) {}

  int64_t run() {
    // Starting with the most promising layouts leaves little to do for the others.
    std::vector<Candidate> layouts = layouts_to_try(request_);
    std::ranges::stable_sort(layouts, std::greater{}, [](const Candidate& layout) {
      return layout.ranks * layout.tensor_parallel;
    });
    for (const Candidate& layout : layouts) try_layout(layout);
    return longest_;
  }

 private:
  // Frameworks cut a sequence into two chunks a rank, and those again for tensor parallelism.
  // Packed documents are tried as two halves.
  int64_t finest_step(const Candidate& layout) const {
    return std::lcm(round_length_, 4 * layout.tensor_parallel * layout.ranks);
  }

  // Some frameworks also need whole blocks in each chunk. This returns the smallest step whose
  // multiples are all allowed, or nothing if the candidate is ruled out at any length.
  std::optional<int64_t> allowed_step(Candidate candidate) {
    constexpr int64_t kLargestBlock = 128;
    const int64_t finest = finest_step(candidate);
    for (const Refinement& refinement : refinements_of(request_, candidate)) {
      refine(candidate, refinement);
      if (why_not_allowed(at_length(finest * kLargestBlock), candidate)) continue;
      // Documents like the user's own would be ruled out at any length, if those are.
      if (!asked_.documents.empty() && why_not_allowed(asked_, candidate)) continue;
      int64_t step = finest;
      while (why_not_allowed(at_length(step), candidate)) step *= 2;
      return step;
    }
    return {};
  }

  const AdviceRequest& at_length(int64_t length) {
    request_.length = length;
    if (!request_.documents.empty()) request_.documents = {length / 2, length / 2};
    // The cached prefixes grow, and the queries stay as many.
    if (!asked_.options.query_documents.empty()) {
      const int64_t queries = std::min(ceil_div(new_tokens(asked_), 2), length / 2);
      request_.options.query_documents = {queries, queries};
    }
    return request_;
  }

  void try_layout(const Candidate& layout) {
    const int64_t step = finest_step(layout);
    const int64_t next_length = (longest_ / step + 1) * step;
    if (next_length > kMaxLength || !may_fit(at_length(next_length), layout)) return;
    for (const Candidate& candidate : with_each_algorithm(request_, layout)) {
      if (candidate.same_as.empty()) try_candidate(candidate);
    }
  }

  void try_candidate(const Candidate& candidate) {
    const std::optional<int64_t> step = allowed_step(candidate);
    if (!step) return;
    const auto fits = [&](int64_t steps) {
      return steps * *step <= kMaxLength &&
             some_refinement_fits(at_length(steps * *step), costs_, candidate);
    };
    int64_t steps = longest_ / *step + 1;
    if (!fits(steps)) return;
    int64_t stride = 1;
    for (; fits(steps + stride); stride *= 2) steps += stride;
    for (stride /= 2; stride > 0; stride /= 2) {
      if (fits(steps + stride)) steps += stride;
    }
    longest_ = steps * *step;
  }

  const AdviceRequest& asked_;
  AdviceRequest request_;  // This has the length that is being tried.
  AttentionCosts& costs_;
  int64_t round_length_;
  int64_t longest_;
};

}  // namespace

bool any_layout_fits(const AdviceRequest& request, AttentionCosts& costs) {
  for (const Candidate& layout : layouts_to_try(request)) {
    if (!may_fit(request, layout)) continue;
    for (const Candidate& candidate : with_each_algorithm(request, layout)) {
      if (candidate.same_as.empty() && some_refinement_fits(request, costs, candidate)) return true;
    }
  }
  return false;
}

int64_t longest_length(const AdviceRequest& request, AttentionCosts& costs, int64_t known_to_fit) {
  constexpr int64_t kRoundLength = 128;
  const int64_t longest = LengthSearch(request, costs, known_to_fit, kRoundLength).run();
  if (longest >= kRoundLength) return longest;
  return LengthSearch(request, costs, longest, /*round_length=*/1).run();
}

}  // namespace ringbench
