#include "tool/cases/worker/staging.hpp"

#include "kernels/launch.hpp"

namespace ringbench {

std::vector<Staging::Piece> Staging::pieces_of(const Tensor& tensor) {
  constexpr int64_t kPieceElements = 1 << 20;
  const Shape& whole = tensor.shape;
  std::vector<Piece> pieces;
  if (whole.elements() == 0) return pieces;
  const int64_t rows =
      std::clamp<int64_t>(kPieceElements / (whole.heads * whole.dim), 1, whole.rows);
  const int64_t batch =
      std::clamp<int64_t>(kPieceElements * whole.batch / whole.elements(), 1, whole.batch);
  if (const size_t elements = batch * rows * whole.heads * whole.dim; elements > host_.size()) {
    host_.resize(elements);
    bounce_ = device_.allocate(elements * sizeof(float));
  }
  for (int64_t b = 0; b < whole.batch; b += batch) {
    for (int64_t r = 0; r < whole.rows; r += rows) {
      const Shape shape{std::min(batch, whole.batch - b), std::min(rows, whole.rows - r),
                        whole.heads, whole.dim};
      pieces.push_back({{b, r, 0},
                        {tensor.row(b, r, 0), tensor.dtype, shape, tensor.strides},
                        {bounce_.get(), DType::fp32, shape, dense_strides(shape)}});
    }
  }
  return pieces;
}

void Staging::visit_rows(const Piece& piece, const Visit& visit) {
  const Shape& shape = piece.dense.shape;
  float* values = host_.data();
  for (int64_t b = 0; b < shape.batch; ++b) {
    for (int64_t r = 0; r < shape.rows; ++r) {
      for (int64_t h = 0; h < shape.heads; ++h, values += shape.dim) {
        visit({piece.first.batch + b, piece.first.token + r, h}, {values, values + shape.dim});
      }
    }
  }
}

void Staging::write(const Tensor& target, const Visit& produce) {
  for (const Piece& piece : pieces_of(target)) {
    visit_rows(piece, produce);
    device_.copy_now(piece.dense.data, host_.data(), piece.dense.shape.elements() * sizeof(float));
    device_.run_alone(Copy{piece.part, piece.dense});
  }
}

void Staging::read(const Tensor& source, const Visit& consume) {
  for (const Piece& piece : pieces_of(source)) {
    device_.run_alone(Copy{piece.dense, piece.part});
    device_.copy_now(host_.data(), piece.dense.data, piece.dense.shape.elements() * sizeof(float));
    visit_rows(piece, consume);
  }
}

void Staging::patch(const Tensor& target,
                    const std::vector<std::pair<RowId, std::vector<float>>>& rows) {
  if (rows.empty()) return;
  const int64_t row_bytes = target.shape.dim * size_of(target.dtype);
  const Memory pinned = device_.allocate_pinned(std::ssize(rows) * row_bytes);
  std::byte* next = pinned.get();
  for (const auto& [row, values] : rows) {
    for (size_t d = 0; d < values.size(); ++d) store_element(next, target.dtype, d, values[d]);
    device_.copy(Queue::compute, target.row(row.batch, row.token, row.head), next, row_bytes);
    next += row_bytes;
  }
  device_.finish();
}

}  // namespace ringbench
