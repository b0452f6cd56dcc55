// A worker's side of one job: it holds one rank's buffers, and makes its checked and timed runs.
#pragma once

#include "tool/cases/worker/staging.hpp"
#include "tool/run/executor.hpp"
#include "tool/verify/observed.hpp"
#include "tool/verify/rank_plan.hpp"

namespace ringbench {

struct Observation {
  Elapsed elapsed;
  std::vector<Observed> outputs;  // They are in the order of the ports.
};

class RankRunner {
 public:
  RankRunner(Job job, Plan plan, Sample sample, const Rank& rank);

  int64_t bytes() { return executor_.arena().bytes(); }

  // These two poison the memory and write the inputs. They make no transfer, and they allocate all
  // the device memory that the runs after them need.
  void fill(Pattern pattern);
  void fill_for_timing();

  // Runs the case once. Call fill() first.
  Observation check(bool keep_whole);

  // The outputs of the last run, in port order.
  std::vector<Observed> observe(bool keep_whole);

  // Call fill_for_timing() before any of these.
  std::vector<Elapsed> time(int64_t samples);
  // The time of all the runs together, so it includes any that the device gave to other processes.
  Elapsed time_back_to_back(int64_t runs);
  std::vector<Activity> trace(Part part);

 private:
  void load(Inputs inputs);
  void load(const Port& port, const InputTensor& source);
  int64_t real_tokens(const Port& port, int64_t b) const;
  void set_up();
  void prepare_sample();
  Elapsed run(int64_t runs = 1);

  Job job_;
  Device& device_;
  Plan correct_plan_;  // The plan without any planted fault.
  Sample sample_;
  RankPlan rank_plan_;
  Executor executor_;
  Staging staging_;
  Inputs inputs_;
  bool holds_timed_inputs_ = false;
  bool is_set_up_ = false;  // Whether the plan's set-up steps have run on these inputs.
};

// Whether a checked run of the timed pattern has the very inputs that are timed.
inline bool checks_timed_inputs(const Case& c, const Sample& sample) {
  return !c.backward || sample.complete;
}

}  // namespace ringbench
