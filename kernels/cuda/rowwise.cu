// The kernels of kernels/rowwise.hpp.
#include "kernels/cuda/enqueue.hpp"
#include "kernels/cuda/rows.cuh"
#include "kernels/random.hpp"

namespace ringbench::cuda {
namespace {

// random_element ends in a product that nothing is added to, so no FMA can change its rounding.
template <bool kMayBeFp8>
struct GenerateRows : Generate {
  template <int kWidth>
  RINGBENCH_DEVICE void operator()(const Team<kWidth>& team) const {
    const Row& row = team.row;
    const auto to = team.template row_of<kMayBeFp8>(target);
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

template <bool kMayBeFp8>
struct CopyRows : Copy {
  template <int kWidth>
  RINGBENCH_DEVICE void operator()(const Team<kWidth>& team) const {
    const auto to = team.template row_of<kMayBeFp8>(target);
    const auto from = team.template row_of<kMayBeFp8>(source);
    const auto plus = team.template row_of<kMayBeFp8>(addend);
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

// Copies a team's row bit for bit. Its columns count units of Small, or a wide team's pairs of
// bytes, whatever the dtype.
template <class Small, int kWidth>
RINGBENCH_DEVICE void copy_bits(const Team<kWidth>& team, void* target, const void* source) {
  using Unit = std::conditional_t<kWidth == 1, Small, Chunk<uint32_t>>;
  Unit* to = static_cast<Unit*>(target);
  const Unit* from = static_cast<const Unit*>(source);
  team.each([&](int column) { to[column / kWidth] = from[column / kWidth]; });
}

// From fp8 to fp8, which needs no conversion.
struct CopyBytes : Copy {
  template <int kWidth>
  RINGBENCH_DEVICE void operator()(const Team<kWidth>& team) const {
    copy_bits<uint8_t>(team, team.row.template in<uint8_t>(target),
                       team.row.template in<uint8_t>(source));
  }
};

// A team's row is a move.
template <bool kFp8>
struct MoveRows : MoveTokens {
  template <int kWidth>
  RINGBENCH_DEVICE void operator()(const Team<kWidth>& team) const {
    const auto row_of = [&](const Tensor& tensor, uint64_t token) {
      const uint64_t batch = token / tensor.shape.rows;
      return row_address<kFp8>(tensor, batch, token - batch * tensor.shape.rows, team.row.head);
    };
    void* to = row_of(target, moves[team.row.row].to);
    const void* from = row_of(source, moves[team.row.row].from);
    copy_bits<std::conditional_t<kFp8, uint8_t, uint16_t>>(team, to, from);
  }
};

// Runs work that calls copy_bits on the rows of two fp8 tensors.
template <class Work>
void launch_byte_rows(Queue& queue, const Work& work, Shape shape) {
  constexpr int kChunkBytes = sizeof(Chunk<uint32_t>);
  if (is_aligned(work.target, kChunkBytes) && is_aligned(work.source, kChunkBytes)) {
    shape.dim /= 2;
    launch_rows<kWide>(queue, work, shape);
  } else {
    launch_rows<1>(queue, work, shape);
  }
}

bool is_fp8(const Tensor& tensor) { return tensor.dtype == DType::fp8; }

// A team's columns are the partials.
struct MaxLseRows : MaxLse {
  RINGBENCH_DEVICE void operator()(const Team<1>& team) const {
    const int64_t index = team.row.statistic(shape);
    const int64_t stride = shape.batch * shape.heads * shape.rows;
    float largest = kEmptyLse;
    team.each([&](int partial) { largest = fmaxf(largest, lses[partial * stride + index]); });
    largest = max_over(team.lanes, largest);
    if (team.leads()) max_lse[index] = largest;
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
  const Tensor& target = generate.target;
  if (is_fp8(target)) {
    launch_rows<1>(queue, GenerateRows<true>{generate}, target.shape);
  } else {
    launch_rows(queue, GenerateRows<false>{generate}, target.shape, {target});
  }
}

void enqueue(Queue& queue, const Copy& copy) {
  const Shape& shape = copy.target.shape;
  if (is_fp8(copy.target) && is_fp8(copy.source) && copy.addend.data == nullptr) {
    launch_byte_rows(queue, CopyBytes{copy}, shape);
  } else if (is_fp8(copy.target) || is_fp8(copy.source) || is_fp8(copy.addend)) {
    launch_rows<1>(queue, CopyRows<true>{copy}, shape);
  } else {
    launch_rows(queue, CopyRows<false>{copy}, shape, {copy.target, copy.source, copy.addend});
  }
}

void enqueue(Queue& queue, const MoveTokens& move) {
  const Shape& shape = move.target.shape;
  if (is_fp8(move.target)) {
    launch_byte_rows(queue, MoveRows<true>{move}, {1, move.count, shape.heads, shape.dim});
  } else {
    launch_rows(queue, MoveRows<false>{move},
                {1, move.count, shape.heads, shape.dim * size_of(move.target.dtype) / 2},
                {move.target, move.source});
  }
}

void enqueue(Queue& queue, const MaxLse& maximum) {
  launch_rows<1>(queue, MaxLseRows{maximum}, maximum.shape);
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
