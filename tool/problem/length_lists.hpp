// Makes a case's lists of lengths, from a short description or from the seed. A run may make
// thousands of lists with tens of thousands of lengths each.
#pragma once

#include <cstdint>
#include <vector>

namespace ringbench {

struct RepeatedLength {
  int64_t copies = 1;
  int64_t length = 0;
};

std::vector<int64_t> each_length(const std::vector<RepeatedLength>& repeated);

// Draws `count` lengths from 1 to `most`. `key` chooses the stream of random numbers.
std::vector<int64_t> draw_lengths(uint64_t key, int64_t count, int64_t most);

// Cuts `total` tokens at random into `count` lengths, which must be no more than the tokens.
std::vector<int64_t> draw_cuts(uint64_t key, int64_t count, int64_t total);

}  // namespace ringbench
