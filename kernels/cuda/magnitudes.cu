// The pass before an fp16 backward pass that finds how large dS can be.
#include "kernels/cuda/enqueue.hpp"
#include "kernels/cuda/rows.cuh"

namespace ringbench::cuda {
namespace {

// Floats that are not negative are ordered as their bits are. Most warps raise nothing, and looking
// first keeps them from queueing at one address.
RINGBENCH_DEVICE void raise(float* largest, float value) {
  value = max_over(32, value);
  if (lane_index() == 0 && value > *static_cast<volatile float*>(largest)) {
    atomicMax(reinterpret_cast<uint32_t*>(largest), __float_as_uint(value));
  }
}

struct MeasureRows {
  Tensor rows;
  const Interval* intervals;
  float* largest_squared_norm;
  const float* delta;  // may be null
  float* largest_delta;

  RINGBENCH_DEVICE void operator()(const Team<kWide>& team) const {
    const bool counts = !is_empty(intervals[team.row.token(rows.shape)]);
    const float squared_norm = team.squared_norm(team.row_of(rows));
    raise(largest_squared_norm, counts ? squared_norm : 0.0F);
    if (delta == nullptr) return;
    raise(largest_delta, counts ? fabsf(delta[team.row.statistic(rows.shape)]) : 0.0F);
  }
};

}  // namespace

const Magnitudes* enqueue_magnitudes(Queue& queue, const AttendBackward& backward) {
  const Block& block = backward.block;
  auto* largest = queue.reserve<Magnitudes>(1);
  queue.zero(largest, sizeof(Magnitudes));
  for (const MeasureRows& work :
       {MeasureRows{backward.dout, block.intervals, &largest->dout_squared, backward.delta,
                    &largest->delta},
        MeasureRows{block.v, backward.transposed, &largest->value_squared}}) {
    launch_rows<kWide>(queue, work, work.rows.shape);
  }
  return largest;
}

}  // namespace ringbench::cuda
