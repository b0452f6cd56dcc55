// How a zigzag cuts one document into chunks, in closed form.
//
// Chunk c is as long as the number of the document's tokens t with t % period == c. So the tokens
// that do not divide go to the chunks in turn, and each document carries on where the last stopped.
#pragma once

#include <array>

#include "tool/plan/shard.hpp"

namespace ringbench {

// The tokens, or the chunks, [begin, end).
struct Stretch {
  int64_t begin = 0;
  int64_t end = 0;

  bool empty() const { return begin >= end; }
  int64_t size() const { return end - begin; }
  Stretch within(const Stretch& other) const {
    return {std::max(begin, other.begin), std::min(end, other.end)};
  }
};

class ZigzagDocument {
 public:
  // Positions fit in 32 bits, in which a division is quicker.
  ZigzagDocument(const Stretch& tokens, int64_t period)
      : begin_(tokens.begin),
        period_(period),
        shortest_(static_cast<uint32_t>(tokens.size()) / static_cast<uint32_t>(period)) {
    const int64_t first = static_cast<uint32_t>(tokens.begin) % static_cast<uint32_t>(period);
    const int64_t stop = first + tokens.size() - shortest_ * period;
    longer_ = {{{0, std::max<int64_t>(stop - period, 0)}, {first, std::min(stop, period)}}};
  }

  Stretch tokens_of(int64_t chunk) const { return {start(chunk), start(chunk + 1)}; }

  // The tokens of the shard that is `phase` from the front and from the back.
  std::array<Stretch, 2> runs_of(int64_t phase) const {
    return {tokens_of(phase), tokens_of(period_ - 1 - phase)};
  }

  // The chunks that hold any token, in order.
  std::array<Stretch, 2> chunks_in_use() const {
    if (shortest_ == 0) return longer_;
    return {{{0, period_}, {}}};
  }

  // `token` is one of the document's.
  int64_t chunk_at(int64_t token) const {
    int64_t shorter_from = 0;
    for (const Stretch& longer : longer_) {
      const int64_t first = start(longer.begin);
      if (token < first) break;
      if (token < start(longer.end)) return longer.begin + (token - first) / (shortest_ + 1);
      shorter_from = longer.end;
    }
    return shorter_from + (token - start(shorter_from)) / shortest_;
  }

 private:
  int64_t start(int64_t chunk) const {
    int64_t token = begin_ + shortest_ * chunk;
    for (const Stretch& longer : longer_)
      token += std::clamp(chunk, longer.begin, longer.end) - longer.begin;
    return token;
  }

  int64_t begin_;
  int64_t period_;
  int64_t shortest_;               // Every chunk has this many tokens.
  std::array<Stretch, 2> longer_;  // These chunks have one more.
};

// Finds the document that a token lies in, and is quickest when the tokens come in order.
class DocumentFinder {
 public:
  explicit DocumentFinder(const Borders& borders) : borders_(*borders.tokens) {}

  // A token past the end is in the last document.
  Stretch at(int64_t token) {
    if (token >= borders_[index_ + 1] && index_ + 2 < borders_.size()) ++index_;
    if (token < borders_[index_] || token >= borders_[index_ + 1]) {
      const auto end = std::upper_bound(borders_.begin() + 1, borders_.end() - 1, token);
      index_ = end - borders_.begin() - 1;
    }
    return {borders_[index_], borders_[index_ + 1]};
  }

 private:
  const std::vector<int64_t>& borders_;
  size_t index_ = 0;
};

}  // namespace ringbench
