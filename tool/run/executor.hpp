// Runs one rank's part of any plan, on any device and transport.
#pragma once

#include "tool/problem/breakdown.hpp"
#include "tool/run/binder.hpp"
#include "tool/run/rank.hpp"

namespace ringbench {

class Executor {
 public:
  // Allocates everything and builds every table, so that a run only queues work.
  Executor(Case c, Plan plan, const Rank& rank, const Arena::Borrowed& borrowed = {});
  Executor(const Executor&) = delete;
  Executor& operator=(const Executor&) = delete;

  const Plan& plan() const { return plan_; }
  const Ports& ports() const { return ports_; }
  Tensor tensor(TensorId input_or_output) const;
  Arena& arena() { return arena_; }
  Binder& binder() { return binder_; }

  // Fills all buffers and scratch with NaN, because fresh memory is often zero and hides faults.
  void poison();

  // Each queues its steps and returns. The device's finish() waits for them.
  void set_up() { enqueue(0, plan_.setup_steps); }
  void run() { enqueue(plan_.setup_steps, plan_.steps); }

  // After a barrier, runs the operations, the transfers or both, and times each step. It returns
  // when they are done. Running only one of the two leaves nonsense in the outputs.
  std::vector<Activity> trace(Part part);

  // Holds the compute queue until every rank's has got this far.
  void barrier();

 private:
  struct BoundStep {
    std::vector<Message> messages;
    std::vector<Work> work;
  };

  void enqueue(int64_t first, int64_t last);
  void enqueue(const BoundStep& step, int32_t index, bool stamped = false);

  Case c_;
  Plan plan_;
  Rank rank_;
  Ports ports_;
  Arena arena_;
  Binder binder_;
  std::vector<BoundStep> steps_;
  BoundStep barrier_;
  std::span<std::byte> scratch_;
};

}  // namespace ringbench
