// A user's tensors as those of attention: shapes and values, checked, and rows by global position.
#pragma once

#include <functional>
#include <span>

#include "tool/plan/plan.hpp"
#include "tool/verify/grid.hpp"

namespace ringbench {

using RowReader = std::function<void(const RowId&, std::span<float>)>;

class InputFile {
 public:
  // Without a layout, the one that the file records, else bshd.
  InputFile(const std::string& path, std::optional<Layout> layout);
  InputFile(TensorSet tensors, std::optional<Layout> layout);

  const TensorSet& tensors() const { return tensors_; }
  Layout layout() const { return layout_; }
  bool has(TensorId name) const { return tensors_.has(name); }
  // Whether the keys and values are `k_cache` and `v_cache` with `block_tables`.
  bool paged() const { return !has(TensorId::k) && has(TensorId::k_cache); }
  int64_t page_size() const;

  // Of a tensor with a row for each token, over all its pieces. Paged keys have as many rows as
  // their tables have room for.
  Shape shape(TensorId name) const;

  // The dtype that q, k and v share; fp64 is run as fp32.
  DType dtype() const;

  // Says which tokens each rank's pieces hold. Tensors in pieces cannot be read before.
  void shard_as(const Plan& plan);

  // Reads rows of those, or a head's one number of `sinks` or `alibi_slopes`. It keeps the file
  // open.
  RowReader reader(TensorId name) const;

  // The inputs that `c` takes from here, and the file's names for everything else.
  std::vector<TensorId> used(const Case& c) const;
  std::vector<std::string> unused(const Case& c) const { return tensors_.others(used(c)); }

  // Whether `sinks` or `alibi_slopes` has a number for each head.
  bool fits_heads(TensorId name, const Case& c) const;

  // Refuses inputs that do not fit `c`, and real rows that are not finite in its dtype.
  void require_usable(const Case& c) const;

  // Refuses a result or a gradient that is not of that shape.
  void require_shape(TensorId name, const Shape& wanted) const;

 private:
  const StoredTensor& whole(TensorId name) const;
  bool from_pages(TensorId name) const { return paged() && cache_for(name); }
  std::vector<Grid> grids(TensorId name) const;
  RowReader sharded_reader(TensorId name) const;
  RowReader paged_reader(TensorId name) const;
  void require_agreement() const;
  void require_pages(const Case& c) const;
  void require_finite(TensorId name, const Case& c) const;

  TensorSet tensors_;
  Layout layout_;
  std::function<Shard(int rank)> queries_, keys_;
};

// The shape that a file gives a tensor in `layout`.
std::vector<int64_t> stored_shape(const Shape& shape, Layout layout);

}  // namespace ringbench
