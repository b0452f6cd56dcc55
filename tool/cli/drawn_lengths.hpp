// Reads --lengths, --query-lengths and --documents, which are either listed or drawn from the seed.
#pragma once

#include "tool/cli/options.hpp"

namespace ringbench {

// The lengths that are known before the rest of the case is: those that are listed, or drawn by
// `random:N:MAX`. There are none if the flag is absent or asks for another kind of draw.
std::vector<int64_t> fixed_lengths(const Options& options, std::string_view flag, uint64_t seed);

// As fixed_lengths, but `random` draws a length from 1 to `longest` for each of `batch` rows.
std::vector<int64_t> row_lengths(const Options& options, std::string_view flag, uint64_t seed,
                                 int64_t batch, int64_t longest);

// Refuses a `random:N` that asks for more documents than there are tokens.
void require_room_for_documents(const Options& options, int64_t length);

// As fixed_lengths, but `random:N` cuts `length` tokens into N documents.
std::vector<int64_t> document_lengths(const Options& options, uint64_t seed, int64_t length);

}  // namespace ringbench
