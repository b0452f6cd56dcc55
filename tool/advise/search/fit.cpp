#include "tool/advise/search/fit.hpp"

#include "tool/advise/job/job_cost.hpp"
#include "tool/advise/job/stages.hpp"
#include "tool/advise/search/layouts.hpp"
#include "tool/base/text.hpp"
#include "tool/plan/algorithms.hpp"

namespace ringbench {
namespace {

// Attention's bytes come from its plan, but a framework's own buffers differ a little from those.
constexpr double kAttentionMemoryError = 0.05;

// Estimates of training lean high, and jobs have run that were estimated this far above the limit.
constexpr double kTrainingOverestimate = 0.05;

// A GPU of a pipeline caches only its own layers, and in training holds what they saved of several
// micro-batches. What the running layer keeps stays among its tensors.
MemoryUse on_fullest_stage(const AdviceRequest& request, const Candidate& candidate,
                           const MemoryUse& attention) {
  const Model& model = request.model;
  MemoryUse memory{.tensors = attention.tensors,
                   .buffers = attention.buffers,
                   .other_layers = attention.other_layers};
  if (candidate.pipeline_parallel == 1 || model.layers == 1 || attention.kept_by_group.empty())
    return memory;
  const auto kept = [&](size_t kind) {
    const std::optional<size_t> group = model.kinds[kind].group;
    return group ? attention.kept_by_group[*group] : 0;
  };
  double fullest = 0;
  for (const auto& rank : job_model::critical_pipeline_ranks(request, candidate))
    fullest = std::max(fullest, job_model::peak_in_flight(model, candidate, rank, kept));
  const double elsewhere = job_model::sum_over_model(model, kept) - fullest;
  memory.other_layers = std::max(memory.other_layers - elsewhere, 0.0);
  return memory;
}

JobMemory reserved_and_attention(const AdviceRequest& request, const MemoryUse& attention) {
  JobMemory memory;
  memory[MemoryItem::reserved] = *request.reserved_bytes;
  memory[MemoryItem::attention] = attention.tensors + attention.buffers;
  const bool trains = request.phase == ModelPhase::train;
  memory[trains ? MemoryItem::activations : MemoryItem::kv_cache] = attention.other_layers;
  return memory;
}

// The candidate's job was counted.
double error_in_bytes(const AdviceRequest& request, const Candidate& candidate) {
  if (request.reserved_bytes) return kAttentionMemoryError * candidate.memory->total();
  return job_memory_error(request, candidate) * candidate.job_memory->total();
}

Fit fit_of(const AdviceRequest& request, const Candidate& candidate) {
  const double limit = request.memory_limit();
  if (limit == 0) return Fit::unknown;
  if (!candidate.job_memory) {
    const double bytes = candidate.memory->total() + request.reserved_bytes.value_or(0);
    return bytes > limit ? Fit::no : Fit::unknown;
  }
  const double total = candidate.job_memory->total();
  const bool leans_high = request.phase == ModelPhase::train && !request.reserved_bytes;
  if (total > limit * (leans_high ? 1 + kTrainingOverestimate : 1)) return Fit::no;
  return total + error_in_bytes(request, candidate) > limit ? Fit::tight : Fit::fits;
}

}  // namespace

bool counts_whole_job(const AdviceRequest& request) {
  if (request.reserved_bytes) return request.layers_are_known;
  return request.model.size.has_value();
}

void judge_fit(const AdviceRequest& request, const MemoryUse& attention, Candidate& candidate) {
  const MemoryUse on_stage = on_fullest_stage(request, candidate, attention);
  if (counts_whole_job(request)) {
    candidate.memory = attention;
    candidate.job_memory = request.reserved_bytes ? reserved_and_attention(request, on_stage)
                                                  : job_memory(request, candidate);
  }
  candidate.memory = on_stage;
  candidate.fit = fit_of(request, candidate);
}

bool may_fit(const AdviceRequest& request, Candidate layout) {
  for (const Refinement& refinement : refinements_of(request, layout)) {
    refine(layout, refinement);
    judge_fit(request, MemoryUse{}, layout);
    if (layout.fit != Fit::no) return true;
  }
  return false;
}

double counted_bytes(const Candidate& candidate) {
  if (candidate.job_memory) return candidate.job_memory->total();
  return candidate.memory->total();
}

bool is_over_limit(const AdviceRequest& request, const Candidate& candidate) {
  if (candidate.fit != Fit::tight) return candidate.fit == Fit::no;
  return candidate.job_memory->total() > request.memory_limit();
}

int memory_risk(const AdviceRequest& request, const Candidate& candidate) {
  switch (candidate.fit) {
    case Fit::fits:
    case Fit::unknown:
      return 0;
    case Fit::tight:
      return is_over_limit(request, candidate) ? 2 : 1;
    case Fit::no:
      break;
  }
  return 3;
}

bool is_near_miss(const AdviceRequest& request, const Candidate& candidate) {
  return candidate.job_memory &&
         candidate.job_memory->total() - error_in_bytes(request, candidate) <=
             request.memory_limit();
}

std::string why_too_large(const AdviceRequest& request, const Candidate& candidate) {
  if (request.reserved_bytes || !candidate.job_memory) {
    return text("attention needs {} of memory, and {} is left for it",
                bytes_text(candidate.memory->total()),
                bytes_text(request.memory_limit() - request.reserved_bytes.value_or(0)));
  }
  const JobMemory& memory = *candidate.job_memory;
  const char* whose = request.options.memory_utilization < 1 ? "the usable" : "a GPU's";
  const MemoryItem largest = memory.largest_item();
  return text("the job needs {} of {} {}, and its largest item is {} at {}",
              bytes_text(memory.total()), whose, bytes_text(request.memory_limit()),
              description_of(largest), bytes_text(memory[largest]));
}

}  // namespace ringbench
