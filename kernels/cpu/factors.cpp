#include "kernels/cpu/factors.hpp"

namespace ringbench::cpu {

void locate_keys(const Block& block, const Tensor& tensor, int64_t batch, int64_t kv_head,
                 Range keys, const char** starts) {
  // Without a table, a batch row is one long page.
  const Pages& pages = block.pages;
  const int64_t page_size = tensor.shape.rows;
  const int64_t row_bytes = tensor.strides.row * size_of(tensor.dtype);
  const Range entries = keys.tiles(page_size);
  for (int64_t entry = entries.first; entry < entries.last; ++entry) {
    const int64_t page =
        pages.table != nullptr ? pages.table[batch * pages.per_sequence + entry] : batch;
    const Range rows = keys.tile(entry, page_size).counted_from(entry * page_size);
    if (page < 0) {
      starts = std::fill_n(starts, rows.size(), nullptr);
      continue;
    }
    const char* start = static_cast<const char*>(tensor.row(page, 0, kv_head));
    for (int64_t r = rows.first; r < rows.last; ++r) *starts++ = start + r * row_bytes;
  }
}

void Lookahead::add(const Block& block, const Tensor& tensor, const Group& group, Range keys) {
  std::array<const char*, kKeyTile> starts;
  locate_keys(block, tensor, group.batch, group.kv_head, keys, starts.data());
  const int64_t bytes = tensor.shape.dim * size_of(tensor.dtype);
  for (int64_t r = 0; r < keys.size(); ++r) {
    if (starts[r] != nullptr) runs_[count_++] = {starts[r], starts[r] + bytes};
  }
}

Matrix gather(const InstructionSet& set, const char* const* starts, int64_t count, DType dtype,
              int64_t dim, const Matrix& storage) {
  set.gather({starts, count, dtype, dim}, storage.corner(count, padded(dim)));
  return storage.corner(count, round_up(dim, set.lanes));
}

Matrix gather(const InstructionSet& set, const Block& block, const Tensor& keys, const Group& group,
              Range rows, const Matrix& storage) {
  std::array<const char*, kKeyTile> starts;
  locate_keys(block, keys, group.batch, group.kv_head, rows, starts.data());
  return gather(set, starts.data(), rows.size(), keys.dtype, keys.shape.dim, storage);
}

Matrix gather(const InstructionSet& set, const Tensor& queries, const Columns& columns, Range range,
              const Matrix& storage) {
  PerColumn<const char*> starts;
  for (int64_t c = range.first; c < range.last; ++c) {
    starts[c] = columns.idle(c) ? nullptr : static_cast<const char*>(columns.in(queries, c));
  }
  return gather(set, &starts[range.first], range.size(), queries.dtype, queries.shape.dim, storage);
}

Matrix Multiplier::pack_along(const Matrix& values, const Matrix& storage) const {
  if (!paired_) return values;
  set_.pairs.along(values, storage);
  return storage.corner(values.rows, words(values.columns));
}

Matrix Multiplier::gather_along(const Block& block, const Tensor& keys, const Group& group,
                                Range rows, const Matrix& storage) const {
  if (!pairs_as_stored(keys)) {
    return pack_along(gather(set_, block, keys, group, rows, storage), storage);
  }
  // The rows are pairs already, and copying them as fp32 keeps every bit.
  std::array<const char*, kKeyTile> starts;
  locate_keys(block, keys, group.batch, group.kv_head, rows, starts.data());
  return gather(set_, starts.data(), rows.size(), DType::fp32, words(keys.shape.dim), storage);
}

Matrix Multiplier::pack_down(const Matrix& values, const Matrix& storage) const {
  if (!paired_) return values;
  set_.pairs.down(values, storage);
  return storage.corner(words(values.rows), values.columns);
}

Matrix Multiplier::gather_down(const Block& block, const Tensor& keys, const Group& group,
                               Range rows, const Matrix& storage) const {
  if (!pairs_as_stored(keys)) {
    return pack_down(gather(set_, block, keys, group, rows, storage), storage);
  }
  std::array<const char*, kKeyTile> starts;
  locate_keys(block, keys, group.batch, group.kv_head, rows, starts.data());
  set_.pairs.gather_down({starts.data(), rows.size(), keys.dtype, keys.shape.dim}, storage);
  return storage.corner(words(rows.size()), keys.shape.dim);
}

void Multiplier::pack_panel(const Tensor& queries, const Columns& columns, Range panel,
                            const Matrix& staging, const Panels& target) const {
  const Matrix rows = pack_along(gather(set_, queries, columns, panel, staging), staging);
  set_.transpose(rows.corner(rows.rows, words(queries.shape.dim)), target[panel]);
}

}  // namespace ringbench::cpu
