// One job on one rank: its checked runs and its timed ones.
#pragma once

#include "tool/run/executor.hpp"
#include "tool/run/staging.hpp"
#include "tool/verify/faults.hpp"
#include "tool/verify/observed.hpp"

namespace ringbench {

struct Observation {
  Elapsed elapsed;
  std::vector<Observed> outputs;  // in port order
};

class Trial {
 public:
  Trial(Job job, const Rank& rank);

  int64_t bytes() { return executor_.arena().bytes(); }

  // One run on poisoned memory.
  Observation check(Pattern pattern, bool keep_whole);

  std::vector<Elapsed> time(int64_t samples);
  std::vector<Activity> trace(Part part);

 private:
  void load(const Inputs& inputs);
  void load(const Port& port, const Source& source);
  int64_t real_tokens(const Port& port, int64_t b) const;
  void prepare_sample();
  Elapsed run_once();

  Job job_;
  Device& device_;
  Plan sound_;
  Sample sample_;
  Planted planted_;
  Executor executor_;
  Staging staging_;
  bool holds_timed_inputs_ = false;
};

// Whether a checked run of the timed pattern has the very inputs that are timed.
inline bool checks_timed_inputs(const Case& c, const Sample& sample) {
  return !c.backward || sample.complete;
}

}  // namespace ringbench
