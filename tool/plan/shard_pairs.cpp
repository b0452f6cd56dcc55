// A run of queries sees one stretch of keys, and the owners of a stretch are a few ranges of ranks.
#include "tool/plan/shard_pairs.hpp"

#include <map>
#include <utility>

#include "tool/plan/holders.hpp"

namespace ringbench {
namespace {

// Returns lists of bands that have every pair of any batch row. Rows whose first queries are
// aligned alike have the same bands, but for the last of each, which padding may cut short or move.
std::vector<std::span<const Band>> telling_rows(const Visibility& visibility) {
  const auto length_of = [](std::span<const Band> bands) {
    return std::pair(bands.size(), bands.back().key_end);
  };
  std::map<int64_t, std::span<const Band>> by_alignment;
  for (const std::vector<Band>& bands : visibility.rows) {
    if (bands.empty()) continue;
    std::span<const Band>& longest = by_alignment[bands.front().offset()];
    if (longest.empty() || length_of(longest) < length_of(bands)) longest = bands;
  }
  std::vector<std::span<const Band>> rows;
  rows.reserve(by_alignment.size());
  for (const auto& [alignment, bands] : by_alignment) rows.push_back(bands);
  for (const std::vector<Band>& bands : visibility.rows) {
    if (bands.empty()) continue;
    const Band& last = bands.back();
    const Band& twin = by_alignment[bands.front().offset()][bands.size() - 1];
    if (twin.offset() != last.offset() || twin.query_end < last.query_end)
      rows.emplace_back(&last, 1);
  }
  return rows;
}

class PairMarker {
 public:
  PairMarker(std::span<const Shard> queries, std::span<const Shard> keys, const Stretch& counted)
      : queries_(queries),
        keys_(keys),
        key_holders_(keys.back(), std::ssize(keys)),
        counted_(counted),
        period_(queries.front().period),
        same_borders_(queries.front().borders == keys.front().borders),
        seen_(queries.size(), std::vector<bool>(keys.size())) {}

  std::vector<std::vector<bool>> take() { return std::move(seen_); }

  void add_row(std::span<const Band> bands) {
    if (period_ == 1) {
      for (size_t rank = 0; rank < queries_.size(); ++rank) {
        if (rank > 0 && queries_[rank] == queries_[rank - 1]) {
          seen_[rank] = seen_[rank - 1];
        } else {
          add_contiguous(rank, bands);
        }
      }
    } else if (std::ssize(bands) <= period_) {
      for (const Band& band : bands) add_band(band);
    } else {
      add_many_bands(bands);
    }
  }

 private:
  // Of the documents that begin at the same place in the shards' period, the longest has every pair
  // of shards that the others have. Without runs, one that spans two periods has those of any.
  void add_many_bands(std::span<const Band> bands) {
    std::vector<const Band*> longest(period_);
    const Band* spanning = nullptr;
    for (const Band& band : bands) {
      if (band.key_end <= counted_.begin || band.key_begin >= counted_.end) continue;
      if (&band == &bands.back() || band.offset() != bands.front().offset() ||
          !is_comparable(band)) {
        add_band(band);  // Padding may cut the last one short.
      } else if (!band.has_runs() && band.keys().size() >= 2 * period_) {
        spanning = &band;
      } else {
        const Band*& rival = longest[band.key_begin % period_];
        if (rival == nullptr || rival->keys().size() < band.keys().size()) rival = &band;
      }
    }
    if (spanning != nullptr) longest = {spanning};
    for (const Band* band : longest) {
      if (band != nullptr) add_band(*band);
    }
  }

  // Whether a longer document would see all that this one does. In a zigzag its chunks would be
  // longer too, which could put them outside a window or a run, or move the queries' against the
  // keys'. So there the document must be plainly causal, or have no mask.
  bool is_comparable(const Band& band) const {
    if (band.key_begin < counted_.begin || band.key_end > counted_.end) return false;
    if (band.queries().size() != band.keys().size()) return false;
    if (!queries_.front().borders) return keys_.front().period == period_;
    return same_borders_ && band.query_begin == band.key_begin &&
           band.first(band.query_end - 1) == band.key_begin &&
           (band.ahead == 1 || band.last(band.query_begin) == band.key_end);
  }

  // What the queries of neighbouring documents see is marked at once, if it has no gap.
  void add_contiguous(int64_t rank, std::span<const Band> bands) {
    const Stretch run{queries_[rank].begin, queries_[rank].end};
    Stretch keys;
    for (auto band = std::ranges::upper_bound(bands, run.begin, {}, &Band::query_end);
         band != bands.end() && band->query_begin < run.end; ++band) {
      const Stretch seen = band->seen_by(run);
      if (seen.begin == keys.end) {
        keys.end = seen.end;
      } else {
        mark(rank, std::exchange(keys, seen));
      }
    }
    mark(rank, keys);
  }

  void add_band(const Band& band) {
    if (can_stop(band)) return;
    if (queries_.front().borders) {
      add_zigzag(band);
    } else {
      add_dealt(band);
    }
  }

  // With runs, few queries stand for others. But the first often show that every shard sees every
  // other, and then no more are looked at.
  bool can_stop(const Band& band) {
    if (!band.has_runs()) return false;
    const size_t owners = keys_.size();
    const size_t all = queries_.size() * owners;
    while (first_unseen_ < all && seen_[first_unseen_ / owners][first_unseen_ % owners])
      ++first_unseen_;
    return first_unseen_ == all;
  }

  void add_dealt(const Band& band) {
    const int64_t chunk = queries_.front().chunk;
    const Stretch around = telling_queries(band, std::min(band.key_end, counted_.end), period_);
    for (int64_t index = around.begin / chunk; index * chunk < around.end; ++index) {
      const int64_t rank = index % std::ssize(queries_);
      if (rank == 0 && can_stop(band)) return;
      mark(rank, band.seen_by(Stretch{index * chunk, (index + 1) * chunk}.within(around)));
    }
  }

  void add_zigzag(const Band& band) {
    for (int64_t token = band.query_begin; token < band.query_end;) {
      const Stretch tokens = query_documents().at(token);
      const ZigzagDocument document(tokens, period_);
      for (const Stretch& chunks : document.chunks_in_use()) {
        for (int64_t chunk = chunks.begin; chunk < chunks.end; ++chunk) {
          mark(std::min(chunk, period_ - 1 - chunk), band.seen_by(document.tokens_of(chunk)));
        }
      }
      token = tokens.end;
    }
  }

  // Notes that the rank's queries see all of these keys.
  void mark(int64_t rank, const Stretch& keys) {
    key_holders_.for_each_range(keys.within(counted_), [&](const Stretch& owners) {
      std::fill(seen_[rank].begin() + owners.begin, seen_[rank].begin() + owners.end, true);
    });
  }

  DocumentFinder& query_documents() {
    if (!query_documents_) query_documents_.emplace(queries_.front().borders);
    return *query_documents_;
  }

  std::span<const Shard> queries_;
  std::span<const Shard> keys_;
  Holders key_holders_;
  Stretch counted_;
  int64_t period_;  // It is that of the queries' shards.
  bool same_borders_;
  std::optional<DocumentFinder> query_documents_;
  std::vector<std::vector<bool>> seen_;
  size_t first_unseen_ = 0;  // Row by row, `seen_` is true before this.
};

}  // namespace

ShardPairs::ShardPairs(const Visibility& visibility, std::span<const Shard> queries,
                       std::span<const Shard> keys, const Stretch& counted) {
  PairMarker marker(queries, keys, counted);
  if (!counted.empty()) {
    for (const std::span<const Band> bands : telling_rows(visibility)) marker.add_row(bands);
  }
  seen_ = marker.take();
}

}  // namespace ringbench
