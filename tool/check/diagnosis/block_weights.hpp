// This fits a weight to each block, which is a pair of a query shard and a key shard. Lost and
// repeated blocks then show as weights of 0 and 2.
#pragma once

#include "tool/check/diagnosis/hypothesis.hpp"

namespace ringbench {

// Some rows of one shard, with what each shard of the other side adds to them.
class ShardRows {
 public:
  // `indices` are of the sample. `exact` has the same rows, with their parts under several splits.
  ShardRows(const FailedTensor& failed, const std::vector<size_t>& indices, const Expected& exact,
            size_t split);

  void keep_only(const std::function<bool(const RowId&)>& wanted);

  // The rows' misfit, if each shard of the other side had this weight.
  double misfit(const std::vector<double>& weights) const;

  // Changes the one weight that helps most, to one of `choices`. It returns the shard, or nothing
  // if no change takes away a tenth of the misfit.
  std::optional<int> improve(std::vector<double>& weights, std::span<const double> choices) const;

 private:
  struct Row {
    RowId id;
    std::span<const float> actual;
    const ExpectedRow* exact = nullptr;
    const std::vector<RowPart>* parts = nullptr;
  };

  TensorId tensor_;
  std::vector<Row> rows_;
};

// Recomputes these rows of the sample, with their parts. They must be sorted.
Expected rows_with_their_parts(const FailedTensor& failed, const std::vector<size_t>& indices,
                               const Splits& splits);

struct BlockWeights {
  // For each shard of the tensor's rows that has an error, the other side's weights.
  std::map<int, std::vector<double>> by_shard;
  double explained = 0;  // This share of those shards' misfit goes away.
};

// The split is one of the sharding's. Each weight is 1 or one of `choices`.
BlockWeights fit_block_weights(const FailedTensor& failed, const Split& split,
                               std::span<const double> choices);

// Says in which blocks an error lies that no hypothesis explains, if it lies in any.
std::optional<std::string> block_weights_text(const FailedTensor& failed);

}  // namespace ringbench
