// The frame of every row-wise kernel. A team of neighbouring lanes takes a row, eight elements to a
// lane at a time where alignment allows and else one. A kernel is a struct of arguments with
//
//   template <int kWidth> void operator()(const Team<kWidth>& team) const;
#pragma once

#include <initializer_list>

#include "kernels/cuda/queue.hpp"
#include "kernels/cuda/warp.cuh"

namespace ringbench::cuda {

constexpr int kWide = 8;
constexpr int kRowThreads = 256;

// Consecutive elements of a row, as fp32.
template <int kWidth>
struct Pack {
  float at[kWidth];

  // The pack of element(0), element(1) and so on.
  template <class Element>
  RINGBENCH_DEVICE static Pack of(Element element) {
    Pack pack;
#pragma unroll
    for (int i = 0; i < kWidth; ++i) pack.at[i] = element(i);
    return pack;
  }

  RINGBENCH_DEVICE float operator[](int i) const { return at[i]; }

  RINGBENCH_DEVICE float dot(const Pack& other) const {
    float sum = at[0] * other[0];
#pragma unroll
    for (int i = 1; i < kWidth; ++i) sum += at[i] * other[i];
    return sum;
  }
};

// What one instruction moves.
template <class Element>
struct alignas(16) Chunk {
  Element at[16 / sizeof(Element)];
};

// A row in memory, of any dtype but fp8 unless kMayBeFp8.
template <int kWidth, bool kMayBeFp8 = false>
struct PackedRow {
  static_assert(kWidth == 1 || !kMayBeFp8);

  void* data;
  DType dtype;

  RINGBENCH_DEVICE Pack<kWidth> load(int column) const {
    if constexpr (kMayBeFp8) {
      return {load_element(data, dtype, column)};
    } else if constexpr (kWidth == 1) {
      return {without_fp8(dtype, [&](DType type) { return load_element(data, type, column); })};
    } else {
      switch (dtype) {
        case DType::fp32: {
          const Chunk<float> halves[] = {*chunk<float>(4 * column), *chunk<float>(4 * column + 16)};
          return Pack<kWidth>::of([&](int i) { return halves[i / 4].at[i % 4]; });
        }
        case DType::bf16:
        case DType::fp16:
        case DType::fp8:
          break;
      }
      const Chunk<uint32_t> pairs = *chunk<uint32_t>(2 * column);
      const auto bits = [&](int i) { return static_cast<uint16_t>(pairs.at[i / 2] >> i % 2 * 16); };
      if (dtype == DType::bf16) return Pack<kWidth>::of([&](int i) { return from_bf16(bits(i)); });
      return Pack<kWidth>::of([&](int i) { return ptx::widen_fp16(bits(i)); });
    }
  }

  // Stores element(i) at column + i.
  template <class Element>
  RINGBENCH_DEVICE void store(int column, Element element) const {
    const auto x = Pack<kWidth>::of(element);
    if constexpr (kMayBeFp8) {
      store_element(data, dtype, column, x[0]);
    } else if constexpr (kWidth == 1) {
      without_fp8(dtype, [&](DType type) { store_element(data, type, column, x[0]); });
    } else {
      switch (dtype) {
        case DType::fp32:
          *chunk<float>(4 * column) = {x[0], x[1], x[2], x[3]};
          *chunk<float>(4 * column + 16) = {x[4], x[5], x[6], x[7]};
          break;
        case DType::bf16:
          *chunk<uint32_t>(2 * column) = narrow<DType::bf16>(x);
          break;
        case DType::fp16:
          *chunk<uint32_t>(2 * column) = narrow<DType::fp16>(x);
          break;
        case DType::fp8:
          break;
      }
    }
  }

 private:
  template <class Element>
  RINGBENCH_DEVICE Chunk<Element>* chunk(int64_t bytes) const {
    return reinterpret_cast<Chunk<Element>*>(static_cast<char*>(data) + bytes);
  }

  template <DType kType>
  RINGBENCH_DEVICE static Chunk<uint32_t> narrow(const Pack<kWidth>& x) {
    return {ptx::pack<kType>(x[0], x[1]), ptx::pack<kType>(x[2], x[3]),
            ptx::pack<kType>(x[4], x[5]), ptx::pack<kType>(x[6], x[7])};
  }
};

// A team beyond the last row has no columns and no leader, but still takes part in reductions.
template <int kWidth>
struct Team {
  Row row;
  int lane;
  int lanes;
  int columns;

  RINGBENCH_DEVICE bool leads() const { return lane == 0 && row.real; }

  template <bool kMayBeFp8 = false>
  RINGBENCH_DEVICE PackedRow<kWidth, kMayBeFp8> row_of(const Tensor& tensor) const {
    return {row_address<kMayBeFp8>(tensor, row.batch, row.row, row.head), tensor.dtype};
  }

  // Calls visit(column) with the first column of each of this lane's packs.
  template <class Visit>
  RINGBENCH_DEVICE void each(Visit visit) const {
#pragma unroll 1
    for (int column = lane * kWidth; column < columns; column += lanes * kWidth) visit(column);
  }

  // The sum of term(column) over the whole row's packs.
  template <class Term>
  RINGBENCH_DEVICE float sum(Term term) const {
    float total = 0.0F;
    each([&](int column) { total += term(column); });
    return sum_over(lanes, total);
  }

  RINGBENCH_DEVICE float squared_norm(const PackedRow<kWidth>& x) const {
    return sum([&](int column) {
      const auto pack = x.load(column);
      return pack.dot(pack);
    });
  }
};

template <class Work>
struct RowArguments {
  Work work;
  Shape shape;
  int lane_bits;  // a team has 2 to the power of this lanes
};

template <int kWidth, class Work>
__global__ void __launch_bounds__(kRowThreads) row_kernel(const RowArguments<Work> arguments) {
  const int64_t thread = int64_t{blockIdx.x} * kRowThreads + threadIdx.x;
  const int lanes = 1 << arguments.lane_bits;
  const Row row = row_at(thread >> arguments.lane_bits, arguments.shape);
  arguments.work(Team<kWidth>{row, lane_index() & (lanes - 1), lanes,
                              row.real ? static_cast<int>(arguments.shape.dim) : 0});
}

template <int kWidth, class Work>
const Kernel<RowArguments<Work>> kRowKernel(row_kernel<kWidth, Work>, kRowThreads);

// Runs `work` on every row of `shape`.
template <int kWidth, class Work>
void launch_rows(Queue& queue, const Work& work, const Shape& shape) {
  // About four packs to a lane pay for finding the row, and 64 bytes to a team keep it coalesced.
  int lane_bits = kWidth == kWide ? 2 : 4;
  while (lane_bits < 5 && (4 * kWidth << lane_bits) < shape.dim) ++lane_bits;
  const int64_t threads = shape.batch * shape.rows * shape.heads << lane_bits;
  queue.launch(kRowKernel<kWidth, Work>, ceil_div(threads, kRowThreads), {work, shape, lane_bits});
}

// The same, as wide as the tensors that it touches allow.
template <class Work>
void launch_rows(Queue& queue, const Work& work, const Shape& shape,
                 std::initializer_list<Tensor> tensors) {
  bool wide = shape.dim % kWide == 0;
  for (const Tensor& tensor : tensors) {
    wide = wide && (tensor.data == nullptr || is_aligned(tensor, kWide));
  }
  if (wide) {
    launch_rows<kWide>(queue, work, shape);
  } else {
    launch_rows<1>(queue, work, shape);
  }
}

}  // namespace ringbench::cuda
