// A result is what running one job found: its checks, its timing and its status.
#pragma once

#include <memory>

#include "tool/problem/advice/choices.hpp"
#include "tool/problem/breakdown.hpp"
#include "tool/problem/impl_result.hpp"
#include "tool/problem/job.hpp"
#include "tool/problem/rehearsal.hpp"
#include "tool/problem/tensors.hpp"

namespace ringbench {

struct Advice;

// The element that is furthest off, in the row that is furthest off.
struct Worst {
  RowId row;
  int64_t index = 0;  // Its place along the head dimension.
  int rank = -1;      // The rank that computed it, or -1 if none did.
  double actual = 0;
  double expected = 0;
};

// The comparison of one output tensor with the reference, under one pattern of inputs.
struct Check {
  TensorId tensor = TensorId::unknown;
  Pattern pattern = Pattern::random;
  bool passed = false;
  // What was wrong. It is also set if a row is beyond its bound but --verdict allclose lets it
  // pass.
  std::string failure;
  bool allclose = false;
  double atol = 0;
  double rtol = 0;
  double max_abs_error = 0;
  double max_row_error = 0;                // The norm of a row's error over the row's size.
  double share_of_bound = 0;               // The worst row's error over what rounding can explain.
  std::optional<double> misrounded_share;  // It is set under the uniform pattern.
  // The RMS error over that of the exact result rounded once. It is unset if rounding is exact.
  std::optional<double> rms_roundings;
  int64_t rows_checked = 0;
  int64_t rows = 0;
  Worst worst;
};

struct Timing {
  std::vector<double> samples_ms;  // Each is the slowest rank's time for one iteration.
  double median_ms = 0;
  double min_ms = 0;
  double iqr_ms = 0;
  double tflops = 0;              // The rate of all ranks together.
  double kv_gb_per_s = 0;         // Each visible key and value is counted once.
  double ceiling = 1;             // The efficiency that the plan's balance allows.
  std::optional<double> speedup;  // Against one rank at the same total length.
  std::optional<double> efficiency;
  // On the CPU, this is the case's rate over the peak of the same threads, measured just before the
  // samples. The peak is their multiply-add rate or, for decode, their read bandwidth.
  std::optional<double> share_of_limit;
  int64_t throttled_samples = 0;
  std::optional<Breakdown> breakdown;
  std::vector<std::vector<Activity>> timeline;  // It has a list for each rank, with --trace.
  std::optional<Rehearsal> rehearsal;           // If it is set, the times leave out the transfers.
};

enum class Status {
  pass,
  fail,
  error,
  skipped,
  rehearsed,  // It was timed without its transfers, so its outputs could not be judged.
};

// One thing that `check` took from the files, such as the layout or the mask.
struct Reading {
  std::string topic;
  std::string words;
};

// What `check` says beside its verdicts.
struct Findings {
  std::vector<Reading> read_as;
  std::vector<std::string> ignored;    // The files' names for the tensors that were not used.
  std::vector<std::string> notes;      // These qualify the verdict, as when a flag has loosened it.
  std::vector<std::string> diagnosis;  // It is empty after a pass.
};

struct Result {
  Job job;
  Placement placement;
  Status status = Status::skipped;
  std::string reason;
  std::vector<Check> checks;
  std::optional<Timing> timing;
  int64_t peak_bytes_per_rank = 0;
  std::optional<Findings> findings;  // It is set by `check`, and for a user's function.
  std::optional<ImplResult> impl;    // It is set once a user's function has an outcome.
};

struct Recommendation {
  int64_t gpu_count = 1;
  int64_t max_length = 0;
  int64_t sequence_parallel_size = 1;  // It is always the power-of-two heuristic's.
  std::string why;
  std::vector<std::string> warnings;

  std::optional<ModelPhase> phase;
  // A sweep sets these. They are among cases that differ only in algorithm and ranks.
  std::optional<Result> best;
  std::vector<Result> too_close_to_call;

  std::shared_ptr<const Advice> advice;  // Only `advise` sets it.
};

}  // namespace ringbench
