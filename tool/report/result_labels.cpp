#include "tool/report/result_labels.hpp"

#include <tuple>

#include "tool/base/text.hpp"

namespace ringbench {

Results results_where(const Report& report, const std::function<bool(const Result&)>& wanted) {
  Results results;
  for (const Result& result : report.results) {
    if (wanted(result)) results.push_back(&result);
  }
  return results;
}

CaseLabels labels_of(const Report& report) {
  return labels_of(results_where(report, [](const Result&) { return true; }));
}

CaseLabels labels_of(const Results& results) {
  std::vector<const Case*> cases;
  cases.reserve(results.size());
  for (const Result* result : results) cases.push_back(&result->job.c);
  return CaseLabels(cases);
}

CaseLabels labels_of(const SavedResults& results) {
  std::vector<const Case*> cases;
  cases.reserve(results.size());
  for (const SavedResult& saved : results) cases.push_back(&saved.c());
  return CaseLabels(cases);
}

bool has_planted_fault(const Result& result) { return !result.job.checking.fault.empty(); }

Outcome outcome_of(const Result& result) {
  switch (result.status) {
    case Status::pass:
      return Outcome::right;
    case Status::fail:
      return Outcome::wrong;
    case Status::error:
      if (result.impl && result.impl->outcome == Outcome::hung) return Outcome::hung;
      return Outcome::crashed;
    case Status::skipped:
    case Status::rehearsed:
      return Outcome::unsupported;
  }
  __builtin_unreachable();
}

bool came_from_check(const SavedResult& saved) { return saved.source->report.command == "check"; }

std::string algorithm_label(const SavedResult& saved) {
  if (came_from_check(saved)) return "checked tensors";
  return saved.c().algorithm;
}

std::string result_name(const SavedResult& saved, const CaseLabels& labels) {
  const Result& result = *saved.result;
  std::string name = labels.name(saved.c());
  // A case's name begins with its algorithm.
  if (came_from_check(saved))
    return algorithm_label(saved) + name.substr(saved.c().algorithm.size());
  if (result.placement.rehearsed) return name + ", rehearsed";
  if (has_planted_fault(result))
    return text("{}, with {} planted", name, result.job.checking.fault);
  return name;
}

std::string what_went_wrong(const Result& result) {
  if (result.status == Status::pass) return "the planted fault went unseen";
  std::string reason = result.reason;
  if (reason.empty()) reason = "no reason is recorded";
  if (result.status == Status::skipped) return "skipped: " + reason;
  return reason;
}

std::string join_with_dots(std::vector<std::string> parts) {
  std::erase(parts, "");
  return join(parts, " \u00b7 ");
}

std::string algorithm_on_ranks(const Case& c) {
  return text("{} on {}", c.algorithm, counted(c.ranks, "rank"));
}

std::string algorithm_on_ranks(const Candidate& candidate) {
  return text("{} on {}", candidate.algorithm, counted(candidate.ranks, "rank"));
}

std::string ulysses_groups_text(int64_t ulysses_size) {
  if (ulysses_size <= 0) return "";
  return text("groups of {}", ulysses_size);
}

std::string gpus_text(const Recommendation& recommendation) {
  return counted(recommendation.gpu_count, "GPU");
}

std::string model_shape_text(const Model& model) {
  return text("{}:{} heads of {}, {}", model.heads, model.kv_heads, model.head_dim,
              counted(model.layers, "layer"));
}

bool is_best(const Candidate& candidate, const Advice& advice) {
  const auto identity = [](const Candidate& c) {
    return std::tie(c.algorithm, c.ranks, c.ulysses_size, c.tensor_parallel, c.pipeline_parallel,
                    c.expert_parallel, c.virtual_stages);
  };
  return advice.best && identity(*advice.best) == identity(candidate);
}

std::vector<NamedRate> named_rates(const Profile& profile) {
  return {{.name = "forward", .unit = "TFLOP/s", .rate = profile.forward_tflops},
          {.name = "forward and backward", .unit = "TFLOP/s", .rate = profile.training_tflops},
          {.name = "decode", .unit = "GB/s", .rate = profile.decode_gb_per_s}};
}

}  // namespace ringbench
