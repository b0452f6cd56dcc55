#include "tool/verify/nonzero_rows.hpp"

namespace ringbench {

std::vector<RowId> nonzero_query_rows(const InputTensor& input, const reference::MaskRules& mask,
                                      ParallelFor& parallel) {
  const auto is_nonzero = [&](const RowId& row, std::vector<float>& values) {
    if (!mask.is_real_query(row.batch, row.token)) return false;
    input.read(row, values);
    return std::ranges::any_of(values, [](float value) { return value != 0; });
  };
  std::vector<RowId> rows;
  if (input.is_sparse()) {
    std::vector<float> values(input.shape.dim);
    for (const auto& patch : input.patches) {
      if (is_nonzero(patch.first, values)) rows.push_back(patch.first);
    }
    return rows;
  }
  const Shape& shape = input.shape;
  const int64_t tokens = shape.batch * shape.rows;
  std::vector<std::vector<RowId>> by_thread(parallel.threads());
  parallel.run(parallel.threads(), [&](int64_t thread) {
    std::vector<float> values(shape.dim);
    const Shard own = Shard::contiguous(tokens, parallel.threads(), static_cast<int>(thread));
    for (int64_t token = own.begin; token < own.end; ++token) {
      parallel.checkpoint();
      for (RowId row{token / shape.rows, token % shape.rows, 0}; row.head < shape.heads;
           ++row.head) {
        if (is_nonzero(row, values)) by_thread[thread].push_back(row);
      }
    }
  });
  for (const std::vector<RowId>& some : by_thread)
    rows.insert(rows.end(), some.begin(), some.end());
  return rows;
}

}  // namespace ringbench
