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
  bool has(std::string_view name) const { return tensors_.has(name); }
  // Whether the keys and values are `k_cache` and `v_cache` with `block_tables`.
  bool paged() const { return !has("k") && has("k_cache"); }
  int64_t page_size() const;

  // Of a tensor with a row for each token, over all its pieces. Paged keys have as many rows as
  // their tables have room for.
  Shape shape(std::string_view name) const;

  // The dtype that q, k and v share; fp64 is run as fp32.
  DType dtype() const;

  // Says which tokens each rank's pieces hold. Tensors in pieces cannot be read before.
  void shard_as(const Plan& plan);

  // Reads rows of those, or a head's one number of `sinks` or `alibi_slopes`. It keeps the file
  // open.
  RowReader reader(std::string_view name) const;

  // The inputs that `c` takes from here, and the file's names for everything else.
  std::vector<std::string> used(const Case& c) const;
  std::vector<std::string> unused(const Case& c) const { return tensors_.others(used(c)); }

  // Whether `sinks` or `alibi_slopes` has a number for each head.
  bool fits_heads(std::string_view name, const Case& c) const;

  // Refuses inputs that do not fit `c`, and real rows that are not finite in its dtype.
  void require_usable(const Case& c) const;

  // Refuses a result or a gradient that is not of that shape.
  void require_shape(std::string_view name, const Shape& wanted) const;

 private:
  const StoredTensor& whole(std::string_view name) const;
  bool from_pages(std::string_view name) const { return paged() && (name == "k" || name == "v"); }
  std::vector<Grid> grids(std::string_view name) const;
  RowReader sharded_reader(std::string_view name) const;
  RowReader paged_reader(std::string_view name) const;
  void require_agreement() const;
  void require_pages(const Case& c) const;
  void require_finite(std::string_view name, const Case& c) const;

  TensorSet tensors_;
  Layout layout_;
  std::function<Shard(int rank)> queries_, keys_;
};

// The shape that a file gives a tensor in `layout`.
std::vector<int64_t> stored_shape(const Shape& shape, Layout layout);

}  // namespace ringbench
