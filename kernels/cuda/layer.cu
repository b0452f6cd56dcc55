// The kernels of kernels/layer.hpp, but for Project.
#include "kernels/cuda/enqueue.hpp"
#include "kernels/cuda/rows.cuh"

namespace ringbench::cuda {
namespace {

template <int kWidth>
RINGBENCH_DEVICE float inverse_rms(const Team<kWidth>& team, const Tensor& source, float epsilon) {
  return 1.0F / sqrtf(team.squared_norm(team.row_of(source)) / source.shape.dim + epsilon);
}

struct NormRows : RmsNorm {
  template <int kWidth>
  RINGBENCH_DEVICE void operator()(const Team<kWidth>& team) const {
    const float factor = inverse_rms(team, source, epsilon);
    const PackedRow<kWidth> gains{gain.data, gain.dtype};
    team.each([&](int column) {
      const auto x = team.row_of(source).load(column);
      const auto g = gains.load(column);
      team.row_of(target).store(column, [&](int i) { return g[i] * (x[i] * factor); });
    });
  }
};

// With r the inverse RMS and y = gain * dtarget: dsource = r (y - x r^2 mean(x y)).
struct NormBackwardRows : RmsNormBackward {
  template <int kWidth>
  RINGBENCH_DEVICE void operator()(const Team<kWidth>& team) const {
    const auto xs = team.row_of(source);
    const auto ys = [&](int column) {
      const auto g = PackedRow<kWidth>{gain.data, gain.dtype}.load(column);
      const auto d = team.row_of(dtarget).load(column);
      return g.of([&](int i) { return g[i] * d[i]; });
    };
    const float r = inverse_rms(team, source, epsilon);
    const float along = r * r * team.sum([&](int column) {
      return xs.load(column).dot(ys(column));
    }) / source.shape.dim;
    team.each([&](int column) {
      const auto x = xs.load(column);
      const auto y = ys(column);
      team.row_of(dsource).store(column, [&](int i) { return r * (y[i] - x[i] * along); });
    });
  }
};

// A team's columns are the first half of its row.
struct RotateRows {
  Tensor target;
  Tensor angles;  // [1, rows, 1, dim]
  float direction;

  template <int kWidth>
  RINGBENCH_DEVICE void operator()(const Team<kWidth>& team) const {
    const auto row = team.row_of(target);
    const PackedRow<kWidth> turns{row_address(angles, 0, team.row.row, 0), DType::fp32};
    team.each([&](int column) {
      const Pack<kWidth> pairs[] = {turns.load(2 * column), turns.load(2 * column + kWidth)};
      const auto cosine = [&](int i) { return pairs[2 * i / kWidth][2 * i % kWidth]; };
      const auto sine = [&](int i) {
        return direction * pairs[(2 * i + 1) / kWidth][(2 * i + 1) % kWidth];
      };
      const auto x = row.load(column);
      const auto y = row.load(column + team.columns);
      row.store(column, [&](int i) { return x[i] * cosine(i) - y[i] * sine(i); });
      row.store(column + team.columns, [&](int i) { return y[i] * cosine(i) + x[i] * sine(i); });
    });
  }
};

}  // namespace

void enqueue(Queue& queue, const RmsNorm& norm) {
  launch_rows(queue, NormRows{norm}, norm.source.shape, {norm.target, norm.source, norm.gain});
}

void enqueue(Queue& queue, const RmsNormBackward& backward) {
  launch_rows(queue, NormBackwardRows{backward}, backward.source.shape,
              {backward.dsource, backward.dtarget, backward.source, backward.gain});
}

void enqueue(Queue& queue, const Rotate& rotate) {
  Shape half = rotate.target.shape;
  const Shape table{1, half.rows, 1, half.dim};
  const Tensor angles{const_cast<float*>(rotate.angles), DType::fp32, table, dense_strides(table)};
  half.dim /= 2;
  launch_rows(queue, RotateRows{rotate.target, angles, rotate.inverse ? -1.0F : 1.0F}, half,
              {rotate.target, angles});
}

}  // namespace ringbench::cuda
