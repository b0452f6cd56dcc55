// A rank scans each of its output tensors with an Observer, and reports only what the verdict
// needs: the sampled rows, a count of the rows that are plainly bad, and the totals of the others.
#pragma once

#include <span>

#include "tool/verify/invariants.hpp"

namespace ringbench {

struct Observed {
  TensorId tensor = TensorId::unknown;
  std::vector<int64_t> indices;  // The rank holds these of the sample's rows.
  std::vector<float> values;     // Those rows lie here end to end.

  // These cover all the rank's rows. A bad row holds NaN or infinity or, in a cache, the wrong
  // bits.
  int64_t rows = 0;
  int64_t bad_rows = 0;
  Worst first_bad;
  std::vector<HeadTotals> totals;  // It is empty unless the invariants are needed.

  std::vector<float> whole;  // If asked for, all its rows as [batch, rows, heads, dim].
};

class Observer {
 public:
  Observer(const Case& c, const Port& port, const Sample& sample, const Inputs& inputs,
           bool keep_whole = false);

  // The port's rows must come in order, with their local numbers.
  void see(const RowId& local, std::span<const float> values);
  Observed finish();

 private:
  void see_output(const RowId& row, std::span<const float> values);
  void see_cache(const RowId& slot, std::span<const float> values);
  void note_bad(const Worst& element);

  const Port& port_;
  const std::vector<RowId>& sampled_;
  std::vector<RowId>::const_iterator next_sampled_;
  const InputTensor* cached_ = nullptr;  // These two are set only if the port is a cache.
  std::vector<std::optional<RowId>> slot_tokens_;
  std::optional<TotalsScan> totals_;
  bool keep_whole_;
  Observed observed_;
};

// Says which token each slot of the cache of `keys` holds, if any, as its page table has it. A
// slot's number is page * page size + row.
std::vector<std::optional<RowId>> cache_slot_tokens(const Case& c, const Shard& keys);

}  // namespace ringbench
