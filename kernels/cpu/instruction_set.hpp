// The line between the kernels, which are plain C++ compiled once, and their inner loops, which
// simd/ writes once and sets/ compiles for each instruction set. A call does a tile's worth of
// work, so going through a pointer costs nothing.
#pragma once

#include <string_view>

#include "kernels/cpu/columns.hpp"
#include "kernels/cpu/matrix.hpp"
#include "kernels/cpu/prefetcher.hpp"

namespace ringbench::cpu {

// Scores or probabilities, held transposed: [keys, columns], a whole number of vectors wide. With
// queries across the lanes, maxima and sums over keys need no horizontal step.
struct ScoreTile {
  Matrix values;
  const Columns* columns = nullptr;
  int64_t first_column = 0;
  int64_t first_key = 0;
};

// Decode reads this many strands of keys side by side: one stream cannot keep memory busy.
constexpr int64_t kStrands = 8;
// It prefetches this many bytes further along each.
constexpr int64_t kLookBeyond = 8 * kCacheLine;
// Its loops take one column or this many, and this many elements of a row, at a time.
constexpr int64_t kColumnsAtOnce = 4;
constexpr int64_t kDimStep = 32;
// The stride of its queries and outputs, which being constant costs no register.
constexpr int64_t kQueryStride = kMaxHeadDim + kLineWords;

// A key or a value from each strand, where it lies, for some neighbouring KV heads. Rows are read
// two vectors at a time, and bf16 is cheapest to widen as a vector of the even elements and a
// vector of the odd: queries and outputs are kept in that order.
struct Rows {
  std::array<const char*, kStrands> starts{};
  int64_t heads = 0;
  int64_t head_bytes = 0;  // from one head to the next
  int64_t columns = 0;     // for each head: 1, or a multiple of kColumnsAtOnce
  int64_t dim = 0;         // a multiple of kDimStep
  DType dtype = DType::fp32;
};

// What is built on one multiply-add instruction.
struct Arithmetic {
  void (*multiply)(const Product& product, Prefetcher& ahead) = nullptr;
  // Runs the instruction alone, from registers, and returns the FLOPs done.
  int64_t (*spin)(int64_t rounds) = nullptr;
};

struct InstructionSet {
  std::string_view name;
  int64_t lanes = 0;        // floats in a vector
  int64_t panel_width = 0;  // columns in a product's register tile

  // simd/product.hpp
  Arithmetic floats;
  Arithmetic pairs;  // on words of two bf16, neighbours in depth; null without such an instruction

  // simd/convert.hpp
  void (*widen)(const void* source, DType dtype, int64_t count, float* target);
  void (*narrow)(const float* source, int64_t count, DType dtype, void* target);
  void (*pair_rows)(const Matrix& source, const Matrix& target);
  void (*transpose)(const Matrix& source, const Matrix& target);

  // simd/generate.hpp
  void (*generate)(uint64_t row, Range elements, float deviation, float* target);

  // simd/scores.hpp
  void (*mask)(const ScoreTile& scores);
  void (*raise_max)(const Matrix& scores, float* max, float* rescale);
  void (*exponentiate)(const Matrix& scores, const float* shift, float* sums);
  void (*differentiate)(const Matrix& gradients, const Matrix& weights, const float* delta);

  // simd/modifiers.hpp
  void (*cap)(const Matrix& scores, float softcap, const Matrix& derivatives);
  void (*chain)(const Matrix& gradients, const Matrix& derivatives);
  void (*add_alibi)(const ScoreTile& scores, const Modifiers& modifiers);
  void (*drop)(const ScoreTile& tile, const Modifiers& modifiers);

  // simd/decode.hpp
  void (*dot_rows)(const Rows& keys, const Matrix& queries, float scale, const Matrix& scores);
  void (*weigh_rows)(const Rows& values, const Matrix& weights, const Matrix& outputs);
  uint32_t (*read)(const uint32_t* words, int64_t count, int streams);
};

extern const InstructionSet kAvx512Bf16;
extern const InstructionSet kAvx512;
extern const InstructionSet kAvx2;
extern const InstructionSet kNeon;
extern const InstructionSet kPortable;

}  // namespace ringbench::cpu
