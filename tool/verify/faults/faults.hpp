// Planted faults. Each edits what the ranks run, so kernels, binder and executor have no switch for
// them; the sample, the inputs and the comparison come from the sound plan and never see the edit.
#pragma once

#include "tool/verify/editable_plan.hpp"
#include "tool/verify/inputs.hpp"

namespace ringbench {

// The kinds of case that the self-test runs, each the plainest that shows some faults.
enum class Stage {
  ring,
  causal_ring,
  striped,
  window,
  documents,
  padding,
  uneven,
  short_decode,
  groups,
  sinks,
  rotary,
  backward,
};

struct Fault {
  std::string_view name;
  bool (*edit)(EditablePlan&);
  Stage stage;
  std::string_view needs;  // of a case, to show it
};

// Faults with the same stage are neighbours.
std::span<const Fault> faults();

// Why the job's fault would change nothing in its case, if so.
std::optional<std::string> why_fault_unsupported(const Job& job, const Plan& sound);

// What one rank runs: the sound plan, with the job's fault and only the rows that it asks for.
struct Planted {
  Plan plan;
  Inputs inputs;  // those that the fault adds
};

Planted plant(const Job& job, const Plan& sound, const Sample& sample, int rank);

}  // namespace ringbench
