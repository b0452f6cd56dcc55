// Finds which ranks hold a stretch of tokens. They are always a few ranges of ranks.
#pragma once

#include "tool/plan/visibility.hpp"
#include "tool/plan/zigzag_document.hpp"

namespace ringbench {

// Returns the band's queries that stand for all, if they are dealt to the ranks with this period
// and only the keys before `key_end` count. The shards and the band's runs repeat together. Until a
// query's keys reach the last one, the query one repeat later sees the same shards or more. From
// then on the query one repeat earlier does.
inline Stretch telling_queries(const Band& band, int64_t key_end, int64_t period) {
  const Edge edge = band.edge_of_queries();
  const int64_t repeat = edge.repeat(band.edge_of_keys().repeat(period));
  const int64_t turning =
      std::clamp(edge.first_with(key_end - 1), band.query_begin, band.query_end - 1);
  return Stretch{turning - repeat, turning + repeat}.within(band.queries());
}

class Holders {
 public:
  // `last` is the shard of the last of the ranks, as `sharding` or `zigzag_sharding` gives it. Each
  // rank may instead have all the tokens.
  Holders(Shard last, int64_t ranks) : last_(std::move(last)), ranks_(ranks) {}

  // Visits ranges of ranks, none of them empty. In a zigzag, the tokens lie in one document.
  template <class Visit>
  void for_each_range(const Stretch& tokens, Visit visit) const {
    if (tokens.empty()) return;
    const auto visit_range = [&](Stretch ranks) {
      ranks = ranks.within({0, ranks_});
      if (!ranks.empty()) visit(ranks);
    };
    if (last_.borders) {
      const ZigzagDocument document(DocumentFinder(last_.borders).at(tokens.begin), last_.period);
      const Stretch between{document.chunk_at(tokens.begin), document.chunk_at(tokens.end - 1) + 1};
      for (const Stretch& in_use : document.chunks_in_use()) {
        const Stretch chunks = in_use.within(between);
        visit_range(chunks);
        visit_range({last_.period - chunks.end, last_.period - chunks.begin});
      }
    } else if (last_.period > 1) {
      const int64_t first_chunk = tokens.begin / last_.chunk;
      const int64_t first = first_chunk % ranks_;
      const int64_t count = (tokens.end - 1) / last_.chunk - first_chunk + 1;
      visit_range({first, first + count});
      visit_range({0, first + count - ranks_});
    } else if (last_.begin == 0) {
      visit_range({0, ranks_});
    } else {
      visit_range({contiguous_holder(tokens.begin), contiguous_holder(tokens.end - 1) + 1});
    }
  }

 private:
  // This is the inverse of Shard::contiguous, in which the first ranks have one token more.
  int64_t contiguous_holder(int64_t token) const {
    const int64_t shortest = last_.end - last_.begin;
    const int64_t longer_ranks = last_.end - shortest * ranks_;
    if (token < longer_ranks * (shortest + 1)) return token / (shortest + 1);
    return (token - longer_ranks) / shortest;
  }

  Shard last_;
  int64_t ranks_;
};

}  // namespace ringbench
