// A check of each kernel in kernels/launch.hpp against plain fp64 loops, for any device:
//
//   EXPECT_EQ(check_attend(draw_case(seed, {DType::bf16}, 100, 300), runner), "");
//
// Each makes its inputs from a seed, runs one launch, and returns what was wrong, or nothing.
#pragma once

#include "tests/support/attention_case.hpp"

namespace ringbench::test {

// Bounds allow for fp32 scores and sums, and for P and dS rounded to the block's dtype.
std::string check_attend(const AttentionCase& c, const Runner& run);
std::string check_attend_naively(const AttentionCase& c, const Runner& run);
// This one leaves out `fp8` and `latent`, which are for inference.
std::string check_attend_backward(const AttentionCase& drawn, const Runner& run);

// These draw their own shapes, dtypes and layouts.
std::string check_generate(uint64_t seed, const Runner& run);
std::string check_copy(uint64_t seed, const Runner& run);
std::string check_move_tokens(uint64_t seed, const Runner& run);
std::string check_max_lse(uint64_t seed, const Runner& run);
std::string check_weigh(uint64_t seed, const Runner& run);
std::string check_normalize(uint64_t seed, const Runner& run);
std::string check_row_dots(uint64_t seed, const Runner& run);
std::string check_rms_norm(uint64_t seed, const Runner& run);
std::string check_rms_norm_backward(uint64_t seed, const Runner& run);
std::string check_project(uint64_t seed, const Runner& run);
std::string check_rotate(uint64_t seed, const Runner& run);

// The same for the launches that take fp8. A copy goes to it, from it, or both.
std::string check_generate_fp8(uint64_t seed, const Runner& run);
std::string check_copy_fp8(uint64_t seed, const Runner& run);
std::string check_move_tokens_fp8(uint64_t seed, const Runner& run);

// Attends with that many queries of `dtype` to single fp8 keys and values that hold each of the 256
// codes. `dim` is both dims.
std::string check_every_fp8_code(DType dtype, int64_t queries, int64_t dim, const Runner& run);

// The error of an fp32 sum of products, relative to the sum of their magnitudes. Roundings add up
// like a random walk; the unit is a whole last place, as tensor cores truncate.
inline double sum_error(int64_t terms) { return 0x1p-23 * (4 + std::sqrt(terms)); }

// left . right
Bounded dot(const std::vector<double>& left, const std::vector<double>& right);

}  // namespace ringbench::test
