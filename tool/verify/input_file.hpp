// An InputFile reads a user's tensors as those of attention. It works out their axes, checks their
// shapes and values, and gives their rows. tool/check/reading/ puts the shards of ranks together.
#pragma once

#include "tool/verify/rows.hpp"
#include "tool/verify/stored_view.hpp"
#include "tool/verify/tensor_set.hpp"

namespace ringbench {

// The tokens of the whole sequence, over all ranks.
struct SequenceLengths {
  int64_t queries = 0;
  int64_t keys = 0;
};

class InputFile {
 public:
  // If `layout` is unset, likely_layout chooses one.
  InputFile(const std::string& path, const std::vector<std::string>& ignore,
            std::optional<Layout> layout);
  InputFile(TensorSet tensors, std::optional<Layout> layout);

  const TensorSet& tensors() const { return tensors_; }
  Layout layout() const { return layout_; }
  bool has(TensorId tensor) const { return tensors_.has(tensor); }

  // Whether it has the tensor itself, or its paged cache.
  bool provides(TensorId tensor) const { return has(stored_id(tensor)); }

  // Whether the keys and values are `k_cache` and `v_cache` with `block_tables`.
  bool paged() const { return !has(TensorId::k) && has(TensorId::k_cache); }
  int64_t page_size() const;

  // The shape of q, k or v over all ranks. Paged keys have as many rows as their tables have room
  // for. Without a v, the values are taken to be latent, with the dim that `value_dim` gives.
  Shape shape(TensorId tensor) const;

  // The dim of v, or else of `out`. It is unset if the file has neither.
  std::optional<int64_t> value_dim() const;

  // Refuses a file that has no values of its own, for a case that is not latent.
  void require_values() const { input_views(TensorId::v); }

  // The ranks' rows are taken to add up to the sequence, unless this says otherwise.
  void set_lengths(const SequenceLengths& lengths) { lengths_ = lengths; }

  // There is a view for each file that holds the tensor, which has a row for each token or a number
  // for each head. This refuses one that differs from q, k and v in more than its tokens.
  std::vector<StoredView> views(TensorId tensor) const;

  // If the ranks split the query heads, `views` joins their parts into one. This gives how many
  // heads each part has, and is empty for any other tensor of the queries.
  std::vector<int64_t> heads_in_parts(TensorId tensor) const;

  // The dtype of q, which k and v must share unless they are fp8. fp64 is run as fp32.
  DType dtype() const;

  // Whether k and v are stored in fp8, or have scales and so must hold its values.
  bool has_fp8_kv() const;

  // Refuses keys and values that the file shows not to be of this dtype. `is_stated` says whether
  // the user named it, without which plain bytes are not taken for fp8.
  void require_kv_dtype(DType dtype, bool is_stated) const;

  std::optional<TensorId> some_scale() const;  // It is k_scale or v_scale, if the file has one.

  // Reads k_scale or v_scale, which is 1 if it is absent. Latent values have their keys' scale
  // unless they have their own. This refuses one that is not finite, or that differs between files.
  RowReader scale_reader(TensorId scale, bool latent) const;

  // Reads a tensor that is whole or paged. The reader keeps the file open.
  RowReader reader(TensorId tensor) const;

  // The inputs that `c` takes from here.
  std::vector<TensorId> used(const Case& c) const;

  // The tensors that hold these in the file, each once. Paged keys and values are in their caches.
  std::vector<TensorId> stored_ids(const std::vector<TensorId>& tensors) const;

  // Loads the inputs of `c`, which must be whole or paged. It refuses those that do not fit `c`,
  // and real rows that are not finite in its dtype.
  void require_usable(const Case& c) const;

  // Refuses a v beside --latent whose real rows are not the first columns of k's.
  void require_values_in_keys(const Case& c, const RowReader& read_keys,
                              const RowReader& read_values,
                              const std::function<bool(const RowId&)>& is_real) const;

  // Refuses block tables that lack a page for one of the case's real keys.
  void require_pages(const Case& c) const;

  // Refuses a row of the tensor that is not finite in `dtype`. Beside scales it also refuses keys
  // and values that fp8 does not hold exactly.
  void require_finite(TensorId tensor, DType dtype, const RowId& row,
                      std::span<const float> values) const;

  // Refuses an output or a gradient for not having the shape that q, k and v give it.
  [[noreturn]] void refuse_shape(TensorId tensor, const TensorPart& part) const;

 private:
  // The tensor that holds `tensor` in the file, which is its cache if that is paged.
  TensorId stored_id(TensorId tensor) const;
  const StoredTensor& first_part(TensorId tensor) const;
  Shape implied_shape(TensorId tensor) const;
  std::string axes_of(TensorId tensor, const TensorPart& part) const;
  std::vector<StoredView> input_views(TensorId tensor) const;
  std::vector<StoredView> result_views(TensorId tensor) const;
  StoredView per_head_view(TensorId tensor, const TensorPart& part) const;
  std::vector<StoredView> queries_by_rank() const;
  std::optional<StoredView> joined_per_head_view(TensorId tensor) const;
  RowReader paged_reader(TensorId tensor) const;
  void require_agreement() const;
  std::vector<TensorId> keys_and_values() const;  // It has v only if the file does.
  void require_fp8_values(TensorId tensor, const RowId& row, std::span<const float> values) const;
  void require_finite_rows(const Case& c, TensorId tensor) const;

  TensorSet tensors_;
  Layout layout_;
  std::optional<SequenceLengths> lengths_;
};

// Whether every value is still finite once it is rounded to `dtype`.
bool is_finite_in(DType dtype, std::span<const float> values);

}  // namespace ringbench
