// --lengths and --documents, which may be listed or drawn from the seed.
#pragma once

#include "tool/cli/options.hpp"

namespace ringbench {

// The list, or nothing if the flag is absent or asks for lengths that depend on the case.
std::vector<int64_t> fixed_lengths(const Options& options, std::string_view flag, uint64_t seed);

// `random`: one length from 1 to `longest` for each of `batch` rows. Else fixed_lengths.
std::vector<int64_t> row_lengths(const Options& options, std::string_view flag, uint64_t seed,
                                 int64_t batch, int64_t longest);

// `random:N`: `length` tokens cut into N documents. Else fixed_lengths.
std::vector<int64_t> document_lengths(const Options& options, uint64_t seed, int64_t length);

}  // namespace ringbench
