// An InputFile reads a user's tensors as those of attention. It checks their shapes and values, and
// gives their rows by global position, whether they are whole, sharded or paged.
#pragma once

#include "tool/plan/plan.hpp"
#include "tool/verify/rows.hpp"
#include "tool/verify/stored_view.hpp"
#include "tool/verify/tensor_set.hpp"

namespace ringbench {

class InputFile {
 public:
  // If `layout` is unset, likely_layout chooses one.
  InputFile(const std::string& path, std::optional<Layout> layout);
  InputFile(TensorSet tensors, std::optional<Layout> layout);

  const TensorSet& tensors() const { return tensors_; }
  Layout layout() const { return layout_; }
  bool has(TensorId tensor) const { return tensors_.has(tensor); }

  // Whether it has the tensor itself, or its paged cache.
  bool provides(TensorId tensor) const { return has(stored_id(tensor)); }

  // Whether the keys and values are `k_cache` and `v_cache` with `block_tables`.
  bool paged() const { return !has(TensorId::k) && has(TensorId::k_cache); }
  int64_t page_size() const;

  // The shape, over all ranks, of a tensor that has a row for each token. Paged keys have as many
  // rows as their tables have room for.
  Shape shape(TensorId tensor) const;

  // The dtype that q, k and v share. fp64 is run as fp32.
  DType dtype() const;

  // Says which tokens each rank's file holds. A sharded tensor cannot be read before this.
  void shard_as(const Plan& plan);

  // The tensor has a row for each token, or a number for each head. The reader keeps the file open.
  RowReader reader(TensorId tensor) const;

  // The inputs that `c` takes from here.
  std::vector<TensorId> used(const Case& c) const;

  // The file's own names for all its other tensors.
  std::vector<std::string> unused(const Case& c) const { return tensors_.others(used(c)); }

  // Whether a tensor such as `sinks` has a number for each of the case's heads.
  bool fits_heads(TensorId tensor, const Case& c) const;

  // Refuses inputs that do not fit `c`, and real rows that are not finite in its dtype.
  void require_usable(const Case& c) const;

  // Refuses an output or a gradient that is not of the shape that `c` gives it.
  void require_shape(TensorId tensor, const Case& c) const;

 private:
  // The tensor that holds `tensor` in the file, which is its cache if that is paged.
  TensorId stored_id(TensorId tensor) const;
  const StoredTensor& first_part(TensorId tensor) const;
  std::string axes_of(TensorId tensor, const TensorPart& part) const;
  std::vector<StoredView> views_by_rank(TensorId tensor) const;
  RowReader sharded_reader(TensorId tensor) const;
  RowReader paged_reader(TensorId tensor) const;
  void require_agreement() const;
  void require_pages(const Case& c) const;
  void require_finite(TensorId tensor, const Case& c) const;

  TensorSet tensors_;
  Layout layout_;
  std::function<Shard(int rank)> queries_, keys_;
};

}  // namespace ringbench
