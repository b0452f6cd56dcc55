// Few queries cannot keep the threads busy, so their keys are cut into spans. Each span is a task
// that leaves a partial state, and those are merged by the rule in kernels/state.hpp.
#pragma once

#include "kernels/cpu/instruction_set.hpp"
#include "kernels/cpu/work.hpp"

namespace ringbench::cpu {

// One of `count` nearly equal parts of the keys.
Range span_of(Range keys, int64_t index, int64_t count);

// Tasks are numbered by their lot of columns, and then by span.
class Partials {
 public:
  Partials(Arena& arena, const Attend& attend, int64_t lots, int64_t spans, int64_t columns);

  // A row for each of the task's columns, which gets its output and then its LSE.
  Matrix of(int64_t task) const { return all_.sub_rows({task * columns_, (task + 1) * columns_}); }

  // Writes the results of one lot's columns.
  void merge(const InstructionSet& set, int64_t lot, const Columns& columns) const;

 private:
  void merge_column(const InstructionSet& set, int64_t lot, const Columns& columns,
                    int64_t c) const;

  const Attend& attend_;
  int64_t spans_;
  int64_t columns_;
  Matrix all_;
};

}  // namespace ringbench::cpu
