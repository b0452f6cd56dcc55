// Proves that the coordinator and every worker read the same tensors from --inputs, and that those
// have not changed. No verdict counts until both calls have returned after the last read.
#pragma once

#include "tool/formats/tensors/file_range.hpp"
#include "tool/problem/job.hpp"
#include "tool/problem/tensors.hpp"

namespace ringbench {

struct TensorRecord {
  TensorId tensor = TensorId::unknown;
  uint64_t form = 0;  // A hash of its type, its shape and the order of its elements.
  LoadedRange range;
};

// What the coordinator has read for one job.
struct InputsRecord {
  uint64_t file_identity = 0;
  std::vector<TensorRecord> tensors;
};

// The coordinator calls this. It refuses a file that has changed since it was opened.
InputsRecord record_inputs(const Job& job);

// A worker calls this, the first time before it reads any tensor. It refuses a file that has
// changed, or whose tensors are not the recorded ones.
void confirm_inputs(const Job& job, const InputsRecord& record, const Poll& poll);

}  // namespace ringbench
