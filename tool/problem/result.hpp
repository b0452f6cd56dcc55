// What running a job found.
#pragma once

#include "tool/problem/advice.hpp"
#include "tool/problem/breakdown.hpp"
#include "tool/problem/job.hpp"
#include "tool/problem/rehearsal.hpp"
#include "tool/problem/tensors.hpp"

namespace ringbench {

// The element that is furthest off, in the row that is furthest off.
struct Worst {
  RowId row;
  int64_t index = 0;  // along the head dimension
  int rank = -1;      // who computed it; -1 if nobody did
  double actual = 0;
  double expected = 0;
};

// One output tensor under one pattern.
struct Check {
  TensorId tensor = TensorId::unknown;
  Pattern pattern = Pattern::random;
  bool passed = false;
  std::string failure;  // what was wrong, also where --verdict allclose lets it pass
  bool allclose = false;
  double atol = 0;
  double rtol = 0;
  double max_abs_error = 0;
  double max_row_error = 0;                // norm of a row's error over the row's size
  double share_of_bound = 0;               // the worst row's error over what rounding can explain
  std::optional<double> misrounded_share;  // under the uniform pattern
  int64_t rows_checked = 0;
  int64_t rows = 0;
  Worst worst;
};

struct Timing {
  std::vector<double> samples_ms;  // each the slowest rank's time for one iteration
  double median_ms = 0;
  double min_ms = 0;
  double iqr_ms = 0;
  double tflops = 0;              // all ranks together
  double kv_gb_per_s = 0;         // visible keys and values, each counted once
  double ceiling = 1;             // the efficiency that the plan's balance allows
  std::optional<double> speedup;  // against one rank at the same total length
  std::optional<double> efficiency;
  // On the CPU: of the multiply-add rate (for decode, the read bandwidth) of the same threads,
  // measured just before the samples.
  std::optional<double> share_of_limit;
  int64_t throttled_samples = 0;
  std::optional<Breakdown> breakdown;
  std::vector<std::vector<Activity>> timeline;  // by rank, for --trace
  std::optional<Rehearsal> rehearsal;           // if set, the times leave out the transfers
};

enum class Status {
  pass,
  fail,
  error,
  skipped,
  rehearsed,  // timed without its transfers, so its outputs could not be judged
};

struct Result {
  Job job;
  Placement placement;
  Status status = Status::skipped;
  std::string reason;
  std::vector<Check> checks;
  std::optional<Timing> timing;
  int64_t peak_bytes_per_rank = 0;
  std::optional<std::vector<std::string>> diagnosis;  // from `check`
};

struct Recommendation {
  int64_t gpu_count = 1;
  int64_t max_length = 0;
  int64_t sequence_parallel_size = 1;  // always the power-of-two heuristic
  std::string why;
  std::vector<std::string> warnings;

  std::optional<ModelPhase> phase;
  // From a sweep: among cases that differ only in algorithm and ranks.
  std::optional<Result> best;
  std::vector<Result> too_close_to_call;

  std::optional<Advice> advice;  // from `advise`
};

}  // namespace ringbench
