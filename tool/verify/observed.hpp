// What a rank reports of one output tensor.
#pragma once

#include <span>

#include "tool/problem/result.hpp"
#include "tool/verify/inputs.hpp"

namespace ringbench {

struct Observed {
  TensorId tensor = TensorId::unknown;
  std::vector<int64_t> indices;  // the rank's rows among the sample's
  std::vector<float> values;     // those rows, end to end

  // From a scan of all its rows: those that hold NaN or infinity or, in a cache, the wrong bits.
  int64_t rows = 0;
  int64_t bad_rows = 0;
  Worst first_bad;

  std::vector<float> whole;  // all its rows as [batch, rows, heads, dim], if asked for
};

// Takes a port's rows in order, by their local numbers.
class Observer {
 public:
  Observer(const Case& c, const Port& port, const Sample& sample, const Inputs& inputs,
           bool keep_whole);

  void see(const RowId& local, std::span<const float> values);
  Observed finish() { return std::move(observed_); }

 private:
  void see_result(const RowId& row, std::span<const float> values);
  void see_cache(const RowId& slot, std::span<const float> values);
  void note_bad(const Worst& element);

  const Port& port_;
  const std::vector<RowId>& wanted_;
  std::vector<RowId>::const_iterator next_;
  const Source* cached_ = nullptr;
  std::vector<std::optional<RowId>> tenants_;  // of each slot of a cache
  bool keep_whole_;
  Observed observed_;
};

// Which token each slot (page * page size + row) of the cache of `keys` holds, read off its table.
std::vector<std::optional<RowId>> cache_tenants(const Case& c, const Shard& keys);

}  // namespace ringbench
