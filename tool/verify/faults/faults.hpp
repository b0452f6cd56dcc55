// This is the table of the faults that --inject and the self-test plant. Each edits what the ranks
// run, so the kernels and the executor have no switch for it. The sample, the inputs and the
// comparison come from the original plan, and never see the edit.
#pragma once

#include "tool/problem/job.hpp"
#include "tool/verify/editable_plan.hpp"

namespace ringbench {

// The self-test runs these kinds of case. Each is the plainest one that shows some of the faults.
enum class Scenario {
  ring,
  causal_ring,
  striped,
  window,
  window_size,
  documents,
  chunks,
  block_causal,
  query_documents,
  padding,
  uneven,
  short_decode,
  dcp,
  groups,
  sinks,
  rotary,
  fp8,
  latent,
  backward,
  causal_backward,
};

struct Fault {
  std::string_view name;
  bool (*edit)(EditablePlan&);  // It is one of edits.hpp.
  Scenario scenario;
  std::string_view needs;  // What a case must have to show the fault. It follows "it needs".
};

// Faults with the same scenario are neighbours, so that they share one control.
std::span<const Fault> faults();

// Refuses a name that is not in the table.
const Fault& fault_named(std::string_view name);

// Says why the job's fault would change nothing in its case, if that is so.
std::optional<std::string> why_fault_unsupported(const Job& job, const Plan& original);

}  // namespace ringbench
