// The tokens that one rank holds, described by five numbers and kept in increasing global order.
#pragma once

#include <algorithm>

#include "kernels/portable.hpp"

namespace ringbench {

// The tokens t of [begin, end) with phase <= t % period < phase + chunk.
struct Shard {
  int64_t begin = 0;
  int64_t end = 0;
  int64_t period = 1;
  int64_t phase = 0;
  int64_t chunk = 1;

  static Shard whole(int64_t length) { return {0, length}; }

  // One run a rank. Sizes differ by at most one, and the last ranks may hold nothing.
  static Shard contiguous(int64_t length, int ranks, int rank) {
    const auto start = [&](int64_t r) {
      return r * (length / ranks) + std::min(r, length % ranks);
    };
    return {start(rank), start(rank + 1)};
  }

  // Chunks dealt to the ranks in turn, like cards.
  static Shard dealt(int64_t length, int64_t chunk, int ranks, int rank) {
    return ranks == 1 ? whole(length) : Shard{0, length, chunk * ranks, chunk * rank, chunk};
  }

  // Tokens of the repeating pattern in [0, token), whatever `begin` and `end` are.
  int64_t pattern_before(int64_t token) const {
    return token / period * chunk + std::clamp<int64_t>(token % period - phase, 0, chunk);
  }

  // The local row of `token`, or of the next token that the shard holds.
  int64_t rows_before(int64_t token) const {
    return pattern_before(std::clamp(token, begin, end)) - pattern_before(begin);
  }

  int64_t size() const { return rows_before(end); }
  bool contains(int64_t token) const { return rows_before(token + 1) > rows_before(token); }

  int64_t token(int64_t row) const {
    const int64_t n = pattern_before(begin) + row;
    return n / chunk * period + phase + n % chunk;
  }

  // Local rows [first, last).
  Shard rows(int64_t first, int64_t last) const {
    return {std::min(token(first), end), std::min(token(last), end), period, phase, chunk};
  }

  auto operator<=>(const Shard&) const = default;
};

}  // namespace ringbench
