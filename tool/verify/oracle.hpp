// An Oracle answers what any rows of one attention should be, with the bounds on their errors. It
// keeps what the keys' gradients need of each query, so that no query is computed twice for them.
#pragma once

#include <memory>

#include "tool/verify/bounds.hpp"
#include "tool/verify/run_reference.hpp"
#include "tool/verify/splits.hpp"

namespace ringbench {

// Each tensor's rows are in the order of Sample::rows_of.
using Expected = std::map<TensorId, std::vector<ExpectedRow>>;

// A backward pass that is not the forward pass's own. An unset member changes nothing.
struct OtherBackward {
  std::optional<reference::Mask> mask;
  std::function<void(reference::Softmax&)> change_softmax;
};

class Oracle {
 public:
  // `nonzero_dout_rows` is sorted, and empty without a backward pass.
  Oracle(Case c, const Rounding& rounding, Inputs inputs, reference::Mask mask,
         std::shared_ptr<const std::vector<RowId>> nonzero_dout_rows, ParallelFor& parallel);

  // These two share this oracle's forward pass, which makes their keys' gradients linear in cost.
  Oracle with_backward(OtherBackward backward) const;
  Oracle with_rounding(const Rounding& rounding) const;

  // The rows of all outputs. Some get their parts under each of `splits`.
  Expected of(const Sample& sample, const Splits& splits = {}) const;

  // These give the rows of out and lse, with those of dq, and those of dk and dv.
  Expected of_outputs(std::span<const RowId> queries) const;
  Expected of_queries(std::span<const RowId> queries, const Splits& splits = {}) const;
  Expected of_keys(std::span<const RowId> keys, const Splits& splits = {}) const;

  // The queries of a group whose dout is not zero and that see a key, in sorted order.
  const std::vector<reference::Softmax>& softmaxes_of(const HeadGroup& group) const;

  // That of one query, which is computed again if its group is not complete. This may be called
  // from several threads.
  reference::Softmax known_softmax(const RowId& query) const;

  const reference::Attention& attention() const;

 private:
  struct Forward;
  struct GroupQueries;

  Expected compute_queries(std::span<const RowId> queries, const Splits& splits,
                           bool with_dq) const;
  std::vector<ExpectedRow> of_sinks() const;
  void complete(const std::vector<HeadGroup>& groups) const;
  const GroupQueries& backward_queries(const HeadGroup& group) const;

  std::shared_ptr<Forward> forward_;
  Rounding rounding_;
  reference::Attention backward_;
  std::function<void(reference::Softmax&)> change_softmax_;
  mutable std::map<HeadGroup, std::shared_ptr<const GroupQueries>> backward_queries_;
};

}  // namespace ringbench
