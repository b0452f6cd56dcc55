// From rows of tensors, in any dtype and with any strides, to the factors of a product.
#pragma once

#include <utility>

#include "kernels/cpu/instruction_set.hpp"
#include "kernels/cpu/work.hpp"

namespace ringbench::cpu {

// Keys are taken this many at a time, and the cuts fall on its multiples: a row's result does not
// depend on which other rows share its task.
constexpr int64_t kKeyTile = 128;

// A matrix for gathered rows is as wide as this, with zeros after the row. That suits whole
// vectors, pairs of them and pairs of bf16, in every instruction set.
constexpr int64_t padded(int64_t dim) { return round_up(dim, kDimStep); }

// As a Product's `keep`, this makes it add to its target.
inline constexpr PerColumn<float> kKeepAll = [] {
  PerColumn<float> ones{};
  ones.fill(1.0F);
  return ones;
}();

// Where each key's row of K or V starts: null if the row has no page.
void locate_keys(const Block& block, const Tensor& tensor, int64_t batch, int64_t kv_head,
                 Range keys, const char** starts);

// Lists the rows that a worker will need next, for its products to prefetch.
class Lookahead {
 public:
  Lookahead(Arena& arena, int64_t tiles) : runs_(arena.take<Prefetcher::Run>(tiles * kKeyTile)) {}

  // A tile of a tensor that is shaped like K or V.
  void add(const Block& block, const Tensor& tensor, const Group& group, Range keys);
  // Ends the list. The prefetcher is good until the next list is begun.
  Prefetcher take() { return {runs_, runs_ + std::exchange(count_, 0)}; }

 private:
  Prefetcher::Run* runs_;
  int64_t count_ = 0;
};

// These widen rows into `storage`, which is padded(dim) wide. A null row gives zeros, and so does
// an idle column. The result is a whole number of vectors wide.
Matrix gather(const InstructionSet& set, const char* const* starts, int64_t count, DType dtype,
              int64_t dim, const Matrix& storage);
Matrix gather(const InstructionSet& set, const Block& block, const Tensor& keys, const Group& group,
              Range rows, const Matrix& storage);
Matrix gather(const InstructionSet& set, const Tensor& queries, const Columns& columns, Range range,
              const Matrix& storage);

// A [rows, columns] matrix, stored one panel of columns after another.
class Panels {
 public:
  Panels(Arena& arena, int64_t rows, int64_t columns, int64_t width)
      : rows_(rows), width_(width), data_(arena.take<float>(rows * round_up(columns, width))) {}

  Matrix operator[](Range columns) const {
    return {data_ + columns.first * rows_, rows_, columns.size(), width_};
  }

 private:
  int64_t rows_;
  int64_t width_;
  float* data_;
};

// Multiplies in the fastest way that the set has for a dtype. With a bf16 dot instruction, a word
// of a factor is a pair of neighbours in depth. Otherwise it is a float, and packing does nothing.
class Multiplier {
 public:
  Multiplier(const InstructionSet& set, DType dtype)
      : set_(set), paired_(dtype == DType::bf16 && set.pairs.arithmetic.multiply != nullptr) {}

  bool paired() const { return paired_; }
  const Arithmetic& arithmetic() const { return paired_ ? set_.pairs.arithmetic : set_.floats; }
  void operator()(const Product& product) { arithmetic().multiply(product, ahead_); }
  // The products that follow fetch this as they go.
  void prefetch(const Prefetcher& ahead) { ahead_ = ahead; }

  int64_t words(int64_t depth) const { return paired_ ? ceil_div(depth, 2) : depth; }
  Range words(Range depth) const { return {words(depth.first), words(depth.last)}; }
  // A product can start only at the start of a word.
  int64_t word_start(int64_t depth) const { return paired_ ? depth / 2 * 2 : depth; }

  // For a factor whose depth runs along its rows, and for one whose depth runs down its columns.
  // `storage` may be `values`.
  Matrix pack_along(const Matrix& values, const Matrix& storage) const;
  Matrix pack_down(const Matrix& values, const Matrix& storage) const;
  // These gather a tile of K or V and pack it in those ways.
  Matrix gather_along(const Block& block, const Tensor& keys, const Group& group, Range rows,
                      const Matrix& storage) const;
  Matrix gather_down(const Block& block, const Tensor& keys, const Group& group, Range rows,
                     const Matrix& storage) const;

  // Makes a panel of columns into a right factor whose depth is the head dimension.
  void pack_panel(const Tensor& queries, const Columns& columns, Range panel, const Matrix& staging,
                  const Panels& target) const;

 private:
  // Other rows are widened and then packed, which loses nothing: bf16 holds every fp8 value.
  bool pairs_as_stored(const Tensor& keys) const {
    return paired_ && keys.dtype == DType::bf16 && keys.shape.dim % kDimStep == 0;
  }

  const InstructionSet& set_;
  bool paired_;
  Prefetcher ahead_;
};

// target = keep * target + factor * source
inline void blend(float* target, float keep, const float* source, float factor, int64_t count) {
#pragma omp simd
  for (int64_t i = 0; i < count; ++i) target[i] = keep * target[i] + factor * source[i];
}

inline void add_scaled(float* target, float factor, const float* source, int64_t count) {
  blend(target, 1.0F, source, factor, count);
}

inline void scale(float* values, float factor, int64_t count) {
#pragma omp simd
  for (int64_t i = 0; i < count; ++i) values[i] *= factor;
}

}  // namespace ringbench::cpu
