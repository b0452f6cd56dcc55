// A user's tensor file as the inputs of attention: names, shapes and values, checked.
#pragma once

#include <functional>
#include <span>

#include "kernels/tensor.hpp"
#include "tool/formats/stored_tensor.hpp"
#include "tool/problem/case.hpp"

namespace ringbench {

using RowReader = std::function<void(const RowId&, std::span<float>)>;

class InputFile {
 public:
  // Without a layout, the one that the file records, else bshd.
  InputFile(const std::string& path, std::optional<Layout> layout);

  Layout layout() const { return layout_; }
  bool has(std::string_view name) const;
  // Whether the keys and values are `k_cache` and `v_cache` with `block_tables`.
  bool paged() const { return !has("k") && has("k_cache"); }
  int64_t page_size() const;

  // Of q, k, v or dout. Paged keys have as many rows as their tables have room for.
  Shape shape(std::string_view name) const;

  // The dtype that q, k and v share; fp64 is run as fp32.
  DType dtype() const;

  // Reads rows of those, or a head's one number of `sinks` or `alibi_slopes`. It keeps the file
  // open.
  RowReader reader(std::string_view name) const;

  // The names that `c` does not use.
  std::vector<std::string> unused(const Case& c) const;

  // Refuses tensors that do not fit `c`, and real rows that are not finite in its dtype.
  void require_usable(const Case& c) const;

 private:
  const StoredTensor& tensor(std::string_view name) const;
  std::vector<std::string> used(const Case& c) const;
  void require_agreement() const;
  void require_pages(const Case& c) const;
  void require_finite(std::string_view name, const Case& c) const;

  std::string what_;
  TensorFile file_;
  std::map<std::string, std::string, std::less<>> spelling_;  // our name -> the file's
  Layout layout_ = Layout::bshd;
};

// The shape that a file gives a tensor in `layout`.
std::vector<int64_t> stored_shape(const Shape& shape, Layout layout);

}  // namespace ringbench
