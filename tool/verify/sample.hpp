// Which rows of a case are checked. A full reference is quadratic, so past the job's budget they
// are a sample. They are chosen by global position, never by the ranks: a row that no rank owns
// must still be missed.
#pragma once

#include "tool/plan/plan.hpp"
#include "tool/problem/job.hpp"

namespace ringbench {

// Each list is sorted. In the layer a row is a whole token, with head 0.
struct Sample {
  bool complete = false;
  std::vector<RowId> queries;
  std::vector<RowId> keys;       // with a backward pass
  std::vector<RowId> landmarks;  // among the queries: ends, and edges of shards, windows, documents

  const std::vector<RowId>& rows_of(TensorId tensor) const {
    return is_per_key(tensor) ? keys : queries;
  }
};

Sample sample_of(const Job& job, const Plan& plan);

// Roughly what the reference needs for all rows, on one core. The same on every machine, so that
// the sample is too.
double full_reference_seconds(const Case& c);

}  // namespace ringbench
