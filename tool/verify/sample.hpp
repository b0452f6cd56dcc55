// A Sample says which rows of a case are checked. A full reference takes quadratic time, so past
// the job's budget only some rows are. They are chosen by global position and never by the ranks,
// so that a row which no rank owns is still noticed.
#pragma once

#include "tool/plan/plan.hpp"
#include "tool/problem/job.hpp"

namespace ringbench {

// Each list is sorted. In the layer a row is a whole token, with head 0.
struct Sample {
  bool complete = false;  // Every row is checked.
  std::vector<RowId> queries;
  std::vector<RowId> keys;   // This is empty without a backward pass.
  std::vector<RowId> heads;  // These are the rows of dsinks, if that is judged.
  // These of the queries are at the edges of shards, padding, windows, runs and documents.
  std::vector<RowId> edge_queries;

  const std::vector<RowId>& rows_of(TensorId tensor) const {
    if (is_per_head(tensor)) return heads;
    return is_per_key(tensor) ? keys : queries;
  }
};

Sample sample_of(const Job& job, const Plan& plan);

// Saved inputs may meet any sharding, so this also gives every head a query in each of 64 shards,
// and in each of the plan's.
Sample sample_for_saving(const Job& job, const Plan& plan);

// Gives `count` tokens of `length`, or all. Of 64 tokens, each of up to 64 ranks holds one, whether
// the sequence is cut into runs, stripes or a zigzag. Another `key` gives other tokens.
std::vector<int64_t> spread_tokens(int64_t length, int64_t count, uint64_t key);

// Estimates the time that the reference needs for all rows, on one core. The estimate is the same
// on every machine, so that the sample is too.
double full_reference_seconds(const Case& c);
double full_reference_seconds(const Case& c, int64_t visible_pairs);

}  // namespace ringbench
