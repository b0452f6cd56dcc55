// This counts what a plan asks of the machine, from its steps and without running them.
#pragma once

#include <map>

#include "tool/plan/plan.hpp"

namespace ringbench {

// The bytes of each buffer that a rank names.
std::map<Buffer, int64_t> buffers_of(const Plan& plan, int rank);

// The same for a walk through only some steps: the ports, and then what each step adds.
std::map<Buffer, int64_t> port_buffers(const Plan& plan, int rank);
void note_buffers(const Step& step, std::map<Buffer, int64_t>& sizes);

// What one of `ranks` ranks sends or receives in a transfer. An all-gather or a reduce-scatter
// moves all parts but one, each way, which is as much as a send to each peer would.
double payload_bytes(const Transfer& transfer, int ranks);

// Pairs are counted once for each head. They and bytes are doubles, because a case may ask for more
// than 64 bits can count.
struct StepCost {
  double pairs = 0;
  double backward_pairs = 0;
  double sent_bytes = 0;  // a collective counts its payload_bytes in each direction
  double received_bytes = 0;
  double exposed_bytes =
      0;                  // the larger of those two, if the step has no pairs to hide them behind
  double live_bytes = 0;  // the ports, and the buffers that are between their first and last use
};

struct RankCost {
  std::vector<StepCost> steps;
  // All its buffers, its tables and the naive baseline's scores. Kernel scratch is left out.
  double memory_bytes = 0;
};

// Walks through the rank's steps, so it takes time in proportion to the number of ranks.
RankCost cost_of(const Case& c, const Plan& plan, int rank);

// Gives the `memory_bytes` of cost_of far sooner. It makes only the steps that a plan's Sizing
// names, and only for one of the ranks that are alike.
class MemorySizer {
 public:
  // It keeps the references. The plan is as plan_of made it.
  MemorySizer(const Case& c, const Plan& plan) : c_(c), plan_(plan) {}

  double bytes_of(int rank);

 private:
  std::vector<int64_t> likeness_of(int rank) const;
  double walked_bytes(int rank, std::span<const Sizing> sizings) const;

  const Case& c_;
  const Plan& plan_;
  std::map<std::vector<int64_t>, double> walked_;  // The key is the likeness.
};

// Steps that follow one another, as one: the most that is live, and the sum of the rest.
StepCost total_of(std::span<const StepCost> steps);

// Visible pairs that a rank computes: for each of its heads, and summed over them. In closed form.
int64_t pairs_of(const Plan& plan, int rank);
double work_of(const Plan& plan, int rank);

// The visible pairs of the whole case, for one head. Counting them takes a pass through the
// documents, so the functions below can be given them.
int64_t all_pairs(const Visibility& visibility);

// An even share of the case's work over the busiest rank's: no run of the plan is more efficient
// than this. Work that several ranks repeat counts once.
double efficiency_ceiling(const Plan& plan);
double efficiency_ceiling(const Plan& plan, int64_t pairs);

// 2 * (head dim + value dim) for each visible pair and head, times 3.5 with a backward pass. The
// layer adds its two projections, twice with a backward pass (which has no weight gradients).
double flops_of(const Case& c);
double flops_of(const Case& c, int64_t pairs);

// The keys and values that some query sees, each counted once.
double visible_kv_bytes(const Case& c);
double visible_kv_bytes(const Case& c, const Visibility& visibility);

}  // namespace ringbench
