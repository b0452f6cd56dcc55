#include "tool/plan/visibility.hpp"

#include "tool/plan/band_pairs.hpp"
#include "tool/plan/run_pairs.hpp"
#include "tool/problem/document_spans.hpp"

namespace ringbench {
namespace {

std::vector<Band> bands_of(const Case& c, int64_t b) {
  const MaskEdges& edges = c.edges;
  const auto side = [](int64_t keys) { return keys == WindowSize::kNoBound ? kUnbounded : keys; };
  const int64_t left = side(edges.left());
  const int64_t right = c.has_causal_edge() ? 0 : side(edges.right());
  const auto [shorter, longer] = std::minmax(edges.chunk, edges.block_causal);

  const std::vector<DocumentSpan> documents = document_spans(c, b);
  std::vector<Band> bands;
  bands.reserve(documents.size());
  for (const DocumentSpan& document : documents) {
    bands.push_back({.query_begin = document.query_begin,
                     .query_end = document.query_end,
                     .key_begin = document.key_begin,
                     .key_end = document.key_end,
                     .back = document.offset - left,
                     .ahead = document.offset + right + 1,
                     .query_origin = document.key_begin - document.offset,
                     .key_origin = document.key_begin,
                     .back_steps = {edges.chunk, 0},
                     .ahead_steps = {longer, shorter}});
  }
  return bands;
}

struct DealtTokens {
  int64_t count = 0;
  int64_t sum = 0;  // This is the sum of their positions.
};

// The tokens of a pattern without borders that lie before `end`.
DealtTokens dealt_before(const Shard& pattern, int64_t end) {
  const int64_t chunks = end / pattern.period;
  const int64_t rest = std::clamp<int64_t>(end % pattern.period - pattern.phase, 0, pattern.chunk);
  const auto sum_from = [](int64_t first, int64_t count) {
    return first * count + count * (count - 1) / 2;
  };
  return {.count = chunks * pattern.chunk + rest,
          .sum = chunks * sum_from(pattern.phase, chunks > 0 ? pattern.chunk : 0) +
                 sum_from(0, chunks) * pattern.period * pattern.chunk +
                 sum_from(chunks * pattern.period + pattern.phase, rest)};
}

// As run_pairs_below, for those of `queries` that a pattern deals to one rank.
int64_t dealt_pairs_below(const Shard& pattern, const Stretch& queries, const Stretch& keys,
                          int64_t shift) {
  const int64_t first = std::clamp(keys.begin - shift, queries.begin, queries.end);
  const int64_t last = std::clamp(keys.end - shift, queries.begin, queries.end);
  // A query q of [first, last) sees q + shift - keys.begin keys, and the later ones see all.
  const DealtTokens to_first = dealt_before(pattern, first);
  const DealtTokens to_last = dealt_before(pattern, last);
  const int64_t seeing_all =
      last == queries.end ? 0 : pattern.pattern_before(queries.end) - to_last.count;
  return to_last.sum - to_first.sum + (to_last.count - to_first.count) * (shift - keys.begin) +
         seeing_all * keys.size();
}

// Goes through the runs of consecutive tokens of a shard that is contiguous or a zigzag.
class ShardRuns {
 public:
  explicit ShardRuns(const Shard& shard) : shard_(shard) {
    if (shard.borders) documents_.emplace(shard.borders);
  }

  bool is_contiguous() const { return shard_.period == 1; }
  bool is_dealt() const { return !documents_ && shard_.period > 1; }
  Stretch extent() const { return {shard_.begin, shard_.end}; }

  // `tokens` lie within the extent, and are not empty. A run may be, since to test for that costs
  // more than to count its pairs.
  template <class Visit>
  void for_each(const Stretch& tokens, Visit visit) {
    if (!documents_) return visit(tokens);
    for (int64_t token = tokens.begin; token < tokens.end; token = document_.end) {
      if (token < document_.begin || token >= document_.end) {
        document_ = documents_->at(token);
        runs_ = ZigzagDocument(document_, shard_.period).runs_of(shard_.phase);
      }
      if (runs_[0].size() + runs_[1].size() == 0) continue;
      for (const Stretch& run : runs_) {
        visit(Stretch{std::clamp(run.begin, tokens.begin, tokens.end),
                      std::clamp(run.end, tokens.begin, tokens.end)});
      }
    }
  }

 private:
  const Shard& shard_;
  std::optional<DocumentFinder> documents_;
  Stretch document_;             // This is the one that was last asked about.
  std::array<Stretch, 2> runs_;  // These are the shard's tokens in it.
};

// Counts what pairs_in does. It is for many bands in order, so it has quicker forms for keys that
// lie in runs.
class PairCounter {
 public:
  PairCounter(const Shard& queries, const Shard& keys)
      : queries_(queries), keys_(keys), query_runs_(queries), key_runs_(keys) {}

  int64_t operator()(const Band& band) {
    if (key_runs_.is_dealt()) return pairs_in(band, queries_, keys_);
    const Stretch queries = query_runs_.extent().within(band.queries());
    const Stretch keys = key_runs_.extent().within(band.keys());
    if (queries.empty() || keys.empty()) return 0;
    if (band.has_runs()) return count_with_steps(band, queries, keys);
    const bool has_window = queries.end - 1 + band.back > keys.begin;
    if (!has_window && query_runs_.is_contiguous() && key_runs_.is_contiguous())
      return run_pairs_below(queries, keys, band.ahead);
    int64_t pairs = 0;
    const auto add = [&](auto below) {
      key_runs_.for_each(keys, [&](const Stretch& key_run) {
        pairs += below(key_run, band.ahead);
        if (has_window) pairs -= below(key_run, band.back);
      });
    };
    if (query_runs_.is_dealt()) {
      add([&](const Stretch& key_run, int64_t shift) {
        return dealt_pairs_below(queries_, queries, key_run, shift);
      });
      return pairs;
    }
    query_runs_.for_each(queries, [&](const Stretch& query_run) {
      add([&](const Stretch& key_run, int64_t shift) {
        return run_pairs_below(query_run, key_run, shift);
      });
    });
    return pairs;
  }

 private:
  // Most runs of queries see all of a run of keys or none of it, which is quick to find.
  int64_t count_with_steps(const Band& band, const Stretch& queries, const Stretch& keys) {
    if (query_runs_.is_dealt()) return pairs_in(band, queries_, keys_);
    int64_t pairs = 0;
    query_runs_.for_each(queries, [&](const Stretch& query_run) {
      const Stretch seen_by_any = band.seen_by(query_run).within(keys);
      if (seen_by_any.empty()) return;
      const Stretch seen_by_all{band.first(query_run.end - 1), band.last(query_run.begin)};
      key_runs_.for_each(seen_by_any, [&](const Stretch& key_run) {
        if (key_run.empty()) return;
        if (key_run.begin >= seen_by_all.begin && key_run.end <= seen_by_all.end) {
          pairs += query_run.size() * key_run.size();
        } else {
          pairs += pairs_in(band, {query_run.begin, query_run.end}, {key_run.begin, key_run.end});
        }
      });
    });
    return pairs;
  }

  const Shard& queries_;
  const Shard& keys_;
  ShardRuns query_runs_;
  ShardRuns key_runs_;
};

// The bands that lie within the extents of both shards.
std::span<const Band> bands_between(std::span<const Band> bands, const Shard& queries,
                                    const Shard& keys) {
  const auto first = std::ranges::partition_point(bands, [&](const Band& band) {
    return band.query_end <= queries.begin || band.key_end <= keys.begin;
  });
  return {first, std::partition_point(first, bands.end(), [&](const Band& band) {
            return band.query_begin < queries.end && band.key_begin < keys.end;
          })};
}

// `count` takes the bands of one batch row.
template <class Count>
int64_t sum_over_batch(const Visibility& visibility, Count count) {
  int64_t sum = 0;
  for (const auto& bands : visibility.rows) sum += count(bands);
  return visibility.rows.size() == 1 ? sum * visibility.batch : sum;
}

Interval make_interval(int64_t first, int64_t last) {
  return {static_cast<int32_t>(first), static_cast<int32_t>(last)};
}

}  // namespace

Visibility visibility_of(const Case& c) {
  Visibility visibility{c.batch};
  const bool alike = c.lengths.empty() && c.query_lengths.empty();
  for (int64_t b = 0; b < (alike ? 1 : c.batch); ++b) visibility.rows.push_back(bands_of(c, b));
  return visibility;
}

int64_t count_pairs(const Visibility& visibility, const Shard& queries, const Shard& keys) {
  PairCounter pairs_of_band(queries, keys);
  return sum_over_batch(visibility, [&](std::span<const Band> bands) {
    int64_t pairs = 0;
    for (const Band& band : bands_between(bands, queries, keys)) pairs += pairs_of_band(band);
    return pairs;
  });
}

bool any_pairs(const Visibility& visibility, const Shard& queries, const Shard& keys) {
  PairCounter pairs_of_band(queries, keys);
  return std::ranges::any_of(visibility.rows, [&](std::span<const Band> bands) {
    return std::ranges::any_of(bands_between(bands, queries, keys),
                               [&](const Band& band) { return pairs_of_band(band) > 0; });
  });
}

int64_t count_visible_keys(const Visibility& visibility) {
  return sum_over_batch(visibility, [](std::span<const Band> bands) {
    int64_t keys = 0;
    for (const Band& band : bands) keys += band.seen_by(band.queries()).size();
    return keys;
  });
}

Interval visible_keys(const Visibility& visibility, int64_t b, int64_t query) {
  const auto bands = visibility.bands(b);
  const auto band = std::ranges::upper_bound(bands, query, {}, &Band::query_end);
  if (band == bands.end() || query < band->query_begin) return {};
  return make_interval(band->first(query), band->last(query));
}

std::vector<Interval> intervals_of(const Visibility& visibility, const Shard& queries,
                                   const Shard& keys) {
  const int64_t rows = queries.size();
  std::vector<Interval> intervals;
  intervals.reserve(visibility.batch * rows);
  for (int64_t b = 0; b < visibility.batch; ++b) {
    int64_t reached = 0;  // a row that sees nothing stays here, so that neither end decreases
    for (int64_t row = 0; row < rows; ++row) {
      const Interval global = visible_keys(visibility, b, queries.token(row));
      int64_t first = reached;
      if (global.first < global.last) {
        first = keys.rows_before(global.first);
        reached = keys.rows_before(global.last);
      }
      intervals.push_back(make_interval(first, reached));
    }
  }
  return intervals;
}

std::vector<Interval> transpose(std::span<const Interval> intervals, int64_t batch, int64_t keys) {
  const int64_t queries = std::ssize(intervals) / batch;
  std::vector<Interval> transposed;
  transposed.reserve(batch * keys);
  for (int64_t b = 0; b < batch; ++b) {
    const auto rows = intervals.subspan(b * queries, queries);
    int64_t real = queries;  // no end may reach the padding after the last query that sees a key
    while (real > 0 && rows[real - 1].first == rows[real - 1].last) --real;
    int64_t first = 0;
    int64_t last = 0;
    for (int64_t key = 0; key < keys; ++key) {
      while (first < real && rows[first].last <= key) ++first;
      while (last < real && rows[last].first <= key) ++last;
      transposed.push_back(make_interval(first, last));
    }
  }
  return transposed;
}

}  // namespace ringbench
