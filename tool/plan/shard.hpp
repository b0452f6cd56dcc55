// A shard is the tokens that one rank holds, in increasing global order. A few numbers describe it.
#pragma once

#include <algorithm>
#include <memory>
#include <vector>

#include "../../kernels/portable.hpp"

namespace ringbench {

// Where a zigzag starts afresh: 0, each border between documents, and the length. All the shards of
// a sequence share one list.
struct Borders {
  std::shared_ptr<const std::vector<int64_t>> tokens;

  explicit operator bool() const { return tokens != nullptr; }
  std::strong_ordering operator<=>(const Borders& other) const;
  bool operator==(const Borders& other) const { return std::is_eq(*this <=> other); }
};

// The tokens of [begin, end) that belong to a pattern, which is one of two:
// - without borders, the tokens t with phase <= t % period < phase + chunk;
// - with them, a zigzag: each document is cut into `period` chunks, and the pattern has the one
//   that is `phase` from the front and the one that is `phase` from the back.
struct Shard {
  int64_t begin = 0;
  int64_t end = 0;
  int64_t period = 1;
  int64_t phase = 0;
  int64_t chunk = 1;
  Borders borders = {};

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

  // A chunk from each end of each document. Sizes differ by at most one, whatever the documents.
  static Shard zigzag(const Borders& borders, int ranks, int rank);

  // Tokens of the pattern in [0, token), whatever `begin` and `end` are.
  int64_t pattern_before(int64_t token) const {
    if (borders) return zigzag_before(token);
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
    if (borders) return zigzag_token(n);
    return n / chunk * period + phase + n % chunk;
  }

  // Local rows [first, last).
  Shard rows(int64_t first, int64_t last) const {
    return {std::min(token(first), end), std::min(token(last), end), period, phase, chunk, borders};
  }

  // The same tokens as shards without borders, in order.
  std::vector<Shard> unfolded() const;

  auto operator<=>(const Shard&) const = default;

 private:
  int64_t zigzag_before(int64_t token) const;
  int64_t zigzag_token(int64_t n) const;
};

}  // namespace ringbench
