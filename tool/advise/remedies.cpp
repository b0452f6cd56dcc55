#include "tool/advise/remedies.hpp"

#include <algorithm>
#include <functional>
#include <numeric>
#include <set>

#include "tool/advise/choice.hpp"
#include "tool/advise/frameworks/frameworks.hpp"
#include "tool/advise/job/job_cost.hpp"
#include "tool/advise/search/candidates.hpp"
#include "tool/advise/search/layouts.hpp"
#include "tool/advise/search/longest_length.hpp"
#include "tool/base/text.hpp"
#include "tool/plan/algorithms.hpp"

namespace ringbench {
namespace {

constexpr int64_t kMostGpusToSuggest = 1 << 17;
constexpr size_t kMostOptionRemedies = 3;
// Every framework splits a length that gives each GPU a multiple of this.
constexpr int64_t kTokensForAnySplit = 256;

struct OptionChange {
  std::string words;
  std::function<void(AdviceRequest&)> apply;
  // It costs little time and does not change the model, so it is worth having beside more GPUs.
  bool is_usual = false;
};
using OptionChanges = std::vector<OptionChange>;

void add_training_changes(const JobOptions& options, OptionChanges& changes) {
  if (options.loss == Loss::full) {
    changes.push_back({.words = "--loss chunked",
                       .apply = [](AdviceRequest& r) { r.options.loss = Loss::chunked; },
                       .is_usual = true});
  }
  if (options.zero < 3)
    changes.push_back({.words = "--zero 3", .apply = [](AdviceRequest& r) { r.options.zero = 3; }});
  if (!options.recompute) {
    changes.push_back({.words = "--recompute",
                       .apply = [](AdviceRequest& r) { r.options.recompute = true; },
                       .is_usual = true});
  }
  // --offload may be given only once, so each of these names all that is then offloaded.
  const auto offload = [&](std::string words, bool optimizer, bool activations) {
    changes.push_back({.words = "--offload " + std::move(words), .apply = [=](AdviceRequest& r) {
                         r.options.offload_optimizer = optimizer;
                         r.options.offload_activations = activations;
                       }});
  };
  if (!options.offload_activations && !options.offload_optimizer) {
    offload("activations", false, true);
    offload("optimizer", true, false);
  }
  if (!options.offload_activations || !options.offload_optimizer)
    offload("optimizer,activations", true, true);
}

void add_serving_changes(const JobOptions& options, OptionChanges& changes) {
  constexpr double kHighestUtilization = 0.95;
  if (options.memory_utilization < kHighestUtilization) {
    changes.push_back({.words = "--memory-utilization 95%", .apply = [](AdviceRequest& r) {
                         r.options.memory_utilization = kHighestUtilization;
                       }});
  }
  if (options.kv_dtype != DType::fp8) {
    changes.push_back({.words = "--kv-dtype fp8",
                       .apply = [](AdviceRequest& r) { r.options.kv_dtype = DType::fp8; }});
  }
  if (options.weights == WeightFormat::bf16) {
    changes.push_back({.words = "--weights fp8",
                       .apply = [](AdviceRequest& r) { r.options.weights = WeightFormat::fp8; }});
  }
  if (options.weights != WeightFormat::int4) {
    changes.push_back({.words = "--weights int4",
                       .apply = [](AdviceRequest& r) { r.options.weights = WeightFormat::int4; }});
  }
}

// A framework splits only a length that its sizes divide, and some need whole blocks on a rank.
void add_padding(const AdviceRequest& request, int64_t gpus, int64_t tokens_a_gpu,
                 OptionChanges& changes) {
  const int64_t multiple = tokens_a_gpu * std::min(gpus, kMaxRanks);
  if (request.framework == nullptr || !request.documents.empty() || request.length % multiple == 0)
    return;
  const int64_t padded = ceil_div(request.length, multiple) * multiple;
  changes.push_back({.words = text("a length of {}", padded),
                     .apply = [=](AdviceRequest& r) { r.length = padded; },
                     .is_usual = tokens_a_gpu == kTokensForAnySplit});
}

// They are in order of what they cost the user.
OptionChanges possible_changes(const AdviceRequest& request) {
  OptionChanges changes;
  for (const int64_t tokens_a_gpu : {int64_t{2}, int64_t{8}, kTokensForAnySplit})
    add_padding(request, request.gpus, tokens_a_gpu, changes);
  if (request.options.global_batch > 0) {
    changes.push_back({.words = "another --global-batch",
                       .apply = [](AdviceRequest& r) { r.options.global_batch = 0; }});
  }
  if (request.model.size &&
      (request.tensor_parallel || request.pipeline_parallel || request.sequence_parallel)) {
    changes.push_back({.words = "other parallel sizes", .apply = [](AdviceRequest& r) {
                         r.tensor_parallel = r.pipeline_parallel = r.sequence_parallel =
                             std::nullopt;
                       }});
  }
  for (int64_t batch = request.options.batch / 2; batch > 0; batch /= 2) {
    changes.push_back({.words = text("--batch {}", batch),
                       .apply = [=](AdviceRequest& r) { r.options.batch = batch; }});
  }
  if (request.phase == ModelPhase::train) {
    add_training_changes(request.options, changes);
  } else {
    add_serving_changes(request.options, changes);
  }
  return changes;
}

std::string_view flag_of_change(const OptionChange& change) {
  return std::string_view(change.words).substr(0, change.words.find(' '));
}

class RemedySearch {
 public:
  RemedySearch(const AdviceRequest& request, AttentionCosts& costs)
      : request_(request), costs_(costs), changes_(possible_changes(request)) {}

  std::vector<Remedy> run() {
    add_single_changes();
    if (remedies_.empty()) add_combined_changes();
    const bool needs_more_gpus = remedies_.empty();
    const std::optional<int64_t> gpus = fewest_gpus({}, request_.gpus);
    if (needs_more_gpus) {
      OptionChanges usual = changes_;
      std::erase_if(usual,
                    [&](const OptionChange& c) { return !c.is_usual || !is_supported({c}); });
      const std::optional<int64_t> fewer = usual.empty() ? gpus : fewest_gpus(usual, request_.gpus);
      if (fewer && fewer != gpus) add(only_the_needed(usual, *fewer), *fewer);
    }
    if (gpus) add_more_gpus(*gpus);
    if (remedies_.empty()) add_everything_on_more_gpus();
    return std::move(remedies_);
  }

 private:
  AdviceRequest changed(const OptionChanges& changes, int64_t gpus) const {
    AdviceRequest request = request_;
    request.gpus = gpus;
    for (const OptionChange& change : changes) change.apply(request);
    return request;
  }

  bool is_supported(const OptionChanges& changes) const {
    return !why_framework_cannot_run(changed(changes, request_.gpus));
  }

  bool helps(const OptionChanges& changes, int64_t gpus) {
    const AdviceRequest request = changed(changes, gpus);
    return !why_framework_cannot_run(request) && any_layout_fits(request, costs_);
  }

  // The dearest changes are the first to go.
  OptionChanges only_the_needed(OptionChanges changes, int64_t gpus) {
    for (size_t i = changes.size(); i-- > 0;) {
      OptionChanges fewer = changes;
      fewer.erase(fewer.begin() + static_cast<ptrdiff_t>(i));
      if (helps(fewer, gpus)) changes = std::move(fewer);
    }
    return changes;
  }

  // Of several values of one flag, only the first that helps is given.
  void add_single_changes() {
    std::string_view last_flag;
    for (const OptionChange& change : changes_) {
      if (remedies_.size() == kMostOptionRemedies) return;
      if (flag_of_change(change) == last_flag || !helps({change}, request_.gpus)) continue;
      if (add({change}, request_.gpus)) last_flag = flag_of_change(change);
    }
  }

  // It adds one change after another until the job fits. A later value of a flag replaces an
  // earlier.
  void add_combined_changes() {
    for (const OptionChange& change : changes_) {
      OptionChanges more = everything_;
      std::erase_if(
          more, [&](const OptionChange& c) { return flag_of_change(c) == flag_of_change(change); });
      more.push_back(change);
      if (!is_supported(more)) continue;
      everything_ = std::move(more);
      if (everything_.size() == 1 || !helps(everything_, request_.gpus)) continue;
      add(only_the_needed(everything_, request_.gpus), request_.gpus);
      return;
    }
  }

  // It tries powers of two, and whole nodes halfway between them.
  std::optional<int64_t> fewest_gpus(const OptionChanges& changes, int64_t more_than) {
    const int64_t unit = gpus_of_given_sizes(request_);
    for (int64_t power = unit; power <= kMostGpusToSuggest; power *= 2) {
      if (power > more_than && helps(changes, power)) return power;
      const int64_t halfway = power + power / 2;
      const bool is_whole = halfway % unit == 0 && halfway % request_.gpus_per_node == 0;
      if (halfway > more_than && is_whole && helps(changes, halfway)) return halfway;
    }
    return {};
  }

  // This is the last resort. It also tries counts that give each head a rank, as Ulysses may need.
  void add_everything_on_more_gpus() {
    std::set<int64_t> counts;
    const int64_t unit = gpus_of_given_sizes(request_);
    const int64_t whole_heads =
        std::lcm(std::lcm(request_.model.heads, unit), request_.gpus_per_node);
    for (const int64_t first : {unit, whole_heads}) {
      for (int64_t gpus = first; gpus <= kMostGpusToSuggest; gpus *= 2) counts.insert(gpus);
    }
    for (const int64_t gpus : counts) {
      if (gpus <= request_.gpus) continue;
      OptionChanges changes;
      add_padding(request_, gpus, kTokensForAnySplit, changes);
      std::ranges::copy_if(everything_, std::back_inserter(changes),
                           [](const OptionChange& c) { return !c.words.starts_with("a length"); });
      if (helps(changes, gpus) && add(only_the_needed(changes, gpus), gpus)) return;
    }
  }

  // If the fewest GPUs are tight, it also gives one of the next few counts that has room to spare.
  void add_more_gpus(int64_t fewest) {
    constexpr int kMostTries = 3;
    add({}, fewest);
    if (remedies_.empty() || remedies_.back().best.fit != Fit::tight) return;
    std::optional<int64_t> gpus = fewest;
    for (int i = 0; i < kMostTries && (gpus = fewest_gpus({}, *gpus)); ++i) {
      std::optional<Remedy> remedy = remedy_of({}, *gpus);
      if (!remedy || remedy->best.fit == Fit::tight) continue;
      remedies_.push_back(std::move(*remedy));
      return;
    }
  }

  bool add(const OptionChanges& changes, int64_t gpus) {
    std::optional<Remedy> remedy = remedy_of(changes, gpus);
    if (remedy) remedies_.push_back(std::move(*remedy));
    return remedy.has_value();
  }

  std::optional<Remedy> remedy_of(const OptionChanges& changes, int64_t gpus) {
    const AdviceRequest request = changed(changes, gpus);
    const std::vector<Candidate> ranked = ranked_candidates(request, costs_, SearchScope::may_fit);
    const Candidate* best = choose_best(request, ranked).best;
    if (best == nullptr) return {};
    // More offloading is no remedy if an ordinary host has no room for it.
    const bool offloads_more =
        request.options.offload_optimizer != request_.options.offload_optimizer ||
        request.options.offload_activations != request_.options.offload_activations;
    if (offloads_more && request.model.size &&
        host_memory_bytes(request, *best) > kUsualHostBytesPerGpu)
      return {};
    std::vector<std::string_view> words;
    for (const OptionChange& change : changes) words.push_back(change.words);
    std::string phrase = join(words, ", ", " and ");
    if (gpus != request_.gpus)
      phrase = counted(gpus, "GPU") + (changes.empty() ? "" : " with " + phrase);
    return Remedy{.change = std::move(phrase), .gpus = gpus, .best = *best};
  }

  const AdviceRequest& request_;
  AttentionCosts& costs_;
  OptionChanges changes_;
  OptionChanges everything_;  // These are the changes that have been combined so far.
  std::vector<Remedy> remedies_;
};

}  // namespace

std::vector<Remedy> remedies_for(const AdviceRequest& request, AttentionCosts& costs) {
  return RemedySearch(request, costs).run();
}

}  // namespace ringbench
