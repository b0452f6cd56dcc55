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
// Its loops take one column or this many, and this many elements of a row, at a time.
constexpr int64_t kColumnsAtOnce = 4;
constexpr int64_t kDimStep = 32;
// A task has at most this many columns.
constexpr int64_t kMostDecodeColumns = 128;

// Decode's queries or outputs, as [columns, dim]. The columns that its loops take at once take
// turns every kDimStep elements. They are then a constant distance apart at any dim, which costs
// no register.
struct Interleaved {
  float* data = nullptr;
  int64_t at_once = 1;
  int64_t dim = 0;  // a multiple of kDimStep

  float* at(int64_t column, int64_t d) const {
    const int64_t turn = column & (at_once - 1);
    return data + (column - turn) * dim + (d / kDimStep * at_once + turn) * kDimStep + d % kDimStep;
  }
};

// A tile's keys or values, where they lie, for some neighbouring KV heads. Rows are read
// two vectors at a time, and bf16 is cheapest to widen as a vector of the even elements and a
// vector of the odd: queries and outputs are kept in that order. Staged fp8 is split likewise.
struct Rows {
  const char* const* starts = nullptr;  // strand after strand
  int64_t length = 0;                   // of a strand
  Range steps;                          // the rows of each strand that are to be read
  bool is_paged = false;
  int64_t row_bytes = 0;  // from one row of a page to the next
  int64_t heads = 0;
  int64_t head_bytes = 0;  // from one head to the next
  int64_t columns = 0;     // for each head: 1, or a multiple of kColumnsAtOnce
  int64_t dim = 0;         // a multiple of kDimStep
  DType dtype = DType::fp32;
};

// Where element `d` goes if each `run` elements, a power of two, have their even ones first.
constexpr int64_t evens_first(int64_t d, int64_t run) {
  const int64_t within = d & (run - 1);
  return d - within + within % 2 * (run / 2) + within / 2;
}

// Rows of a tensor that are to be gathered. A null row stands for zeros.
struct RowList {
  const char* const* starts = nullptr;
  int64_t count = 0;
  DType dtype = DType::fp32;
  int64_t dim = 0;
};

// What is built on one multiply-add instruction.
struct Arithmetic {
  void (*multiply)(const Product& product, Prefetcher& ahead) = nullptr;
  // Runs the instruction alone, from registers, and returns the FLOPs done.
  int64_t (*spin)(int64_t rounds) = nullptr;
};

// A panel of the backward pass, on its way from two products to the other three.
struct BackwardTile {
  Matrix scores;           // S: [keys, columns]
  Matrix gradients;        // dP, which is replaced by dS in pairs down the columns
  const float* lse;        // for each column
  const float* delta;      // for each column
  Matrix weights_along;    // gets P in pairs along the rows
  Matrix gradients_along;  // gets dS in pairs along the rows
};

// What a set with a bf16 dot instruction adds (simd/pairs.hpp). A word of its factors holds two
// bf16 that are neighbours in depth, and an odd last one is paired with zero. Sources are a whole
// number of vectors wide, whole vectors are written, and a target may be its source.
struct Pairs {
  Arithmetic arithmetic;
  // Word c of a row gets its elements 2c and 2c + 1.
  void (*along)(const Matrix& source, const Matrix& target) = nullptr;
  // Row r gets rows 2r and 2r + 1.
  void (*down)(const Matrix& source, const Matrix& target) = nullptr;
  // The next two do the work of `gather` or `exponentiate`, and then `down`, in one pass.
  void (*gather_down)(const RowList& bf16_rows, const Matrix& target) = nullptr;
  void (*exponentiate_down)(const Matrix& scores, const float* shift, float* sums) = nullptr;
  // Does the work of `exponentiate` and `differentiate`, and pairs their results, in one pass.
  void (*differentiate)(const BackwardTile& tile) = nullptr;
  // Decode's `dot_rows` for bf16 keys (simd/decode.hpp). Each kDimStep elements of a query are
  // paired in place.
  void (*dot_rows)(const Rows& keys, const Interleaved& queries, const float* scales,
                   const Matrix& scores) = nullptr;
};

struct InstructionSet {
  std::string_view name;
  int64_t lanes = 0;        // floats in a vector
  int64_t panel_width = 0;  // columns in a product's register tile
  bool stages_fp8 = false;  // see simd/fp8_heads.hpp

  // simd/product.hpp
  Arithmetic floats;
  Pairs pairs;  // all null without such an instruction

  // simd/convert.hpp
  void (*widen)(const void* source, DType dtype, int64_t count, float* target);
  void (*narrow)(const float* source, int64_t count, DType dtype, void* target);
  void (*gather)(const RowList& rows, const Matrix& target);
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
  void (*dot_rows)(const Rows& keys, const Interleaved& queries, const float* scales,
                   const Matrix& scores);
  void (*weigh_rows)(const Rows& values, const Matrix& weights, const Interleaved& outputs);
  uint32_t (*read)(const uint32_t* words, int64_t count, int streams);
};

// By code, for a set that has no faster way to widen fp8.
extern const std::array<float, 256> kFp8Values;

extern const InstructionSet kAvx512Bf16;
extern const InstructionSet kAvx512;
extern const InstructionSet kAvx2;
extern const InstructionSet kNeon;
extern const InstructionSet kPortable;

}  // namespace ringbench::cpu
