// Asynchronous copies of a tensor's rows into a tile. Rows start on multiples of 16 bytes and are a
// multiple of 16 bytes long. Whatever a tile has beyond the real rows and columns becomes zero.
#pragma once

#include "kernels/attention.hpp"
#include "kernels/cuda/tile.cuh"

namespace ringbench::cuda {

// Eight lanes copy 128 bytes of a row at a time, so a block copies kThreads / 8 rows in a pass.
template <class Tile, int kThreads>
struct Copier {
  static constexpr int kStep = kThreads / 8;
  static constexpr int kPasses = Tile::kRows / kStep;
  static_assert(kStep % 8 == 0 && Tile::kRows % kStep == 0 && Tile::kColumns % 64 == 0);

  RINGBENCH_DEVICE static int row(int pass) { return threadIdx.x / 8 + pass * kStep; }
  RINGBENCH_DEVICE static int column() { return threadIdx.x % 8 * 8; }

  // `from` points to this thread's column.
  RINGBENCH_DEVICE static void copy(Tile tile, int pass, const uint16_t* from, int dim, bool real) {
    const uint32_t to = Tile::offset(row(0), column());
#pragma unroll
    for (int c = 0; c < Tile::kColumns; c += 64) {
      ptx::copy_async(tile.address(to, pass * kStep, c), from + c, real && column() < dim - c);
    }
  }
};

// rows(r) is the Row that goes to row r of the tile.
template <int kThreads, class Tile, class Rows>
RINGBENCH_DEVICE void gather(Tile tile, const Tensor& tensor, const Rows& rows) {
  using Copy = Copier<Tile, kThreads>;
#pragma unroll
  for (int pass = 0; pass < Copy::kPasses; ++pass) {
    const Row row = rows(Copy::row(pass));
    Copy::copy(tile, pass, row.in<uint16_t>(tensor) + Copy::column(), tensor.shape.dim, row.real);
  }
}

// Rows [first, last) of one head.
struct Span {
  int batch;
  int head;
  Interval rows;
};

// Reads a span a tile at a time. Its whole state is a pointer and a count.
template <class Tile, int kThreads>
class Reader {
 public:
  RINGBENCH_DEVICE Reader(const Tensor& tensor, const Span& span)
      : tensor_(tensor),
        from_(Row{span.batch, span.rows.first + Copy::row(0), span.head}.in<uint16_t>(tensor) +
              Copy::column()),
        rows_left_(span.rows.last - span.rows.first - Copy::row(0)) {}

  RINGBENCH_DEVICE void fetch_next(Tile tile) {
    fetch_next(tile, [](int) { return true; });
  }

  // Only the rows r of the tile with keep(r), which is not asked beyond the span.
  template <class Keep>
  RINGBENCH_DEVICE void fetch_next(Tile tile, Keep keep) {
    bool real[Copy::kPasses];
#pragma unroll
    for (int pass = 0; pass < Copy::kPasses; ++pass) {
      real[pass] = pass * Copy::kStep < rows_left_ && keep(Copy::row(pass));
    }
#pragma unroll
    for (int pass = 0; pass < Copy::kPasses; ++pass) {
      Copy::copy(tile, pass, from_, tensor_.shape.dim, real[pass]);
      from_ += Copy::kStep * tensor_.strides.row;
    }
    rows_left_ -= Tile::kRows;
  }

 private:
  using Copy = Copier<Tile, kThreads>;

  const Tensor& tensor_;
  const uint16_t* from_;
  int rows_left_;  // from this thread's first row
};

// Reads keys or values that may lie in pages. Each of the eight lanes that copy a row finds the row
// of one pass for all of them, and does so one fetch ahead, so the table is never waited for.
template <class Tile, int kThreads>
class PagedReader {
 public:
  RINGBENCH_DEVICE PagedReader(const Tensor& tensor, const Span& span, const Pages& pages)
      : tensor_(tensor), pages_(pages), span_(span) {
    span_.rows.first += Copy::row(lane_index() % Copy::kPasses);
    look_up();
  }

  RINGBENCH_DEVICE void fetch_next(Tile tile) {
    visit_next<uint16_t>([&](int pass, uint64_t row, int dim) {
      Copy::copy(tile, pass, reinterpret_cast<const uint16_t*>(row + 2 * Copy::column()), dim,
                 row != 0);
    });
  }

  // Calls visit(pass, address, dim) for this thread's rows of the next tile. A row that is not real
  // has the address 0.
  template <class Element, class Visit>
  RINGBENCH_DEVICE void visit_next(Visit visit) {
    const Element* found = Row{page_, row_, span_.head}.in<Element>(tensor_);
    const uint64_t address = page_ < 0 ? 0 : reinterpret_cast<uint64_t>(found);
#pragma unroll
    for (int pass = 0; pass < Copy::kPasses; ++pass) {
      visit(pass, __shfl_sync(kAllLanes, address, pass, 8), tensor_.shape.dim);
    }
    span_.rows.first += Tile::kRows;
    look_up();
  }

 private:
  using Copy = Copier<Tile, kThreads>;
  static_assert(8 % Copy::kPasses == 0);

  RINGBENCH_DEVICE void look_up() {
    page_ = is_empty(span_.rows) ? -1 : span_.batch;
    row_ = span_.rows.first;
    if (pages_.table == nullptr) return;
    const auto page_size = static_cast<uint32_t>(tensor_.shape.rows);
    const uint32_t entry = row_ / page_size;
    row_ -= entry * page_size;
    if (page_ >= 0) page_ = pages_.table[span_.batch * pages_.per_sequence + entry];
  }

  const Tensor& tensor_;
  const Pages& pages_;
  Span span_;     // from the row that this lane finds
  int page_ = 0;  // without a table a batch row is one page; -1 is none
  int row_ = 0;   // within the page
};

// Returns when all threads' fetches have landed, but for the newest kPending groups. As a barrier
// it also tells that every warp has finished with the tiles that it read before.
template <int kPending = 0>
RINGBENCH_DEVICE void await_fetches() {
  ptx::wait_copies<kPending>();
  __syncthreads();
}

}  // namespace ringbench::cuda
