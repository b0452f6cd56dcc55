// The coordinator's side of one job: it has the workers run the case under each pattern of inputs,
// judges their results, and times it.
#pragma once

#include "tool/cases/workers.hpp"
#include "tool/impl/impl_settings.hpp"
#include "tool/launch/host.hpp"
#include "tool/verify/expected.hpp"

namespace ringbench {

// What is the same for all the jobs of a run.
struct CaseSettings {
  std::optional<TimingOptions> timing_options;  // If it is set, a case that passes is timed.
  std::string save_path;                        // The file for --save, or empty.
  int reference_threads = 1;
  ImplSettings impl;
  std::shared_ptr<ExpectedCache> expected_cache = std::make_shared<ExpectedCache>();
};

// Runs the job and the placement that `result` holds. It fills in the rest as it goes, so that what
// was found is kept if the run breaks.
void run_case(Result& result, const CaseSettings& settings, Workers& workers);

// Refuses --inputs if it has changed in any process, or if the ranks' copies differ.
void confirm_inputs_of(const Job& job, Workers& workers);

// Fills in the figures that follow from the median time.
void add_rates(Timing& timing, const Case& c, const Plan& plan);

// The bytes of a case's inputs, if they are held whole.
double input_bytes(const Case& c);

// Writes the inputs of the job's first pattern.
void save_inputs(const Job& given, const std::string& path, const Host& host);

}  // namespace ringbench
