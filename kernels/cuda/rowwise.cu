// The kernels of kernels/rowwise.hpp.
#include "kernels/cuda/enqueue.hpp"
#include "kernels/cuda/rows.cuh"
#include "kernels/random.hpp"

namespace ringbench::cuda {
namespace {

// random_element ends in a product that nothing is added to, so no FMA can change its rounding.
struct GenerateRows : Generate {
  template <int kWidth>
  RINGBENCH_DEVICE void operator()(const Team<kWidth>& team) const {
    const Row& row = team.row;
    const auto to = team.row_of(target);
    if (real_rows != nullptr && row.row >= real_rows[row.batch]) {
      team.each([&](int column) { to.store(column, [](int) { return __builtin_nanf(""); }); });
      return;
    }
    const uint64_t stream = row_key(key, row.batch, positions[row.row], row.head);
    team.each([&](int column) {
      to.store(column,
               [&](int i) { return random_element(stream, int64_t{column} + i, deviation); });
    });
  }
};

struct CopyRows : Copy {
  template <int kWidth>
  RINGBENCH_DEVICE void operator()(const Team<kWidth>& team) const {
    const auto to = team.row_of(target);
    const auto from = team.row_of(source);
    const auto plus = team.row_of(addend);
    team.each([&](int column) {
      auto x = from.load(column);
      if (addend.data != nullptr) {
        const auto y = plus.load(column);
        x = x.of([&](int i) { return x[i] + y[i]; });
      }
      to.store(column, [&](int i) { return x[i]; });
    });
  }
};

// A team's row is a move, and its columns count 16-bit halves whatever the dtype.
struct MoveRows : MoveTokens {
  template <int kWidth>
  RINGBENCH_DEVICE void operator()(const Team<kWidth>& team) const {
    using Unit = std::conditional_t<kWidth == 1, uint16_t, Chunk<uint32_t>>;
    const auto units = [&](const Tensor& tensor, uint64_t token) {
      const uint64_t batch = token / tensor.shape.rows;
      return static_cast<Unit*>(
          tensor.row(batch, token - batch * tensor.shape.rows, team.row.head));
    };
    Unit* to = units(target, moves[team.row.row].to);
    const Unit* from = units(source, moves[team.row.row].from);
    team.each([&](int column) { to[column / kWidth] = from[column / kWidth]; });
  }
};

struct WeighRows : Weigh {
  RINGBENCH_DEVICE void operator()(const Team<1>& team) const {
    const int64_t index = team.row.statistic(sums.shape);
    const float weight = relative_weight(partial.lse[index], max_lse[index]);
    const float* from = team.row.in<float>(partial.out);
    float* to = team.row.in<float>(sums);
    team.each([&](int column) { to[column] = weight == 0.0F ? 0.0F : weight * from[column]; });
    if (team.leads()) to[team.columns] = weight;
  }
};

struct NormalizeRows : Normalize {
  RINGBENCH_DEVICE void operator()(const Team<1>& team) const {
    const int64_t index = team.row.statistic(sums.shape);
    const float* from = team.row.in<float>(sums);
    const float total = from[result.out.shape.dim];
    const float factor = normalizer(total);
    const auto to = team.row_of(result.out);
    team.each([&](int column) { to.store(column, [&](int) { return from[column] * factor; }); });
    if (team.leads()) result.lse[index] = total_lse(max_lse[index], total);
  }
};

struct DotRows : RowDots {
  template <int kWidth>
  RINGBENCH_DEVICE void operator()(const Team<kWidth>& team) const {
    const auto x = team.row_of(left);
    const auto y = team.row_of(right);
    const float dot = team.sum([&](int column) { return x.load(column).dot(y.load(column)); });
    if (team.leads()) dots[team.row.statistic(left.shape)] = dot;
  }
};

}  // namespace

void enqueue(Queue& queue, const Generate& generate) {
  launch_rows(queue, GenerateRows{generate}, generate.target.shape, {generate.target});
}

void enqueue(Queue& queue, const Copy& copy) {
  launch_rows(queue, CopyRows{copy}, copy.target.shape, {copy.target, copy.source, copy.addend});
}

void enqueue(Queue& queue, const MoveTokens& move) {
  const Shape& shape = move.target.shape;
  launch_rows(queue, MoveRows{move},
              {1, move.count, shape.heads, shape.dim * size_of(move.target.dtype) / 2},
              {move.target, move.source});
}

void enqueue(Queue& queue, const Weigh& weigh) {
  launch_rows<1>(queue, WeighRows{weigh}, weigh.partial.out.shape);
}

void enqueue(Queue& queue, const Normalize& normalize) {
  launch_rows<1>(queue, NormalizeRows{normalize}, normalize.result.out.shape);
}

void enqueue(Queue& queue, const RowDots& dots) {
  launch_rows(queue, DotRows{dots}, dots.left.shape, {dots.left, dots.right});
}

}  // namespace ringbench::cuda
