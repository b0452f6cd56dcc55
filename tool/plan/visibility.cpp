#include "tool/plan/visibility.hpp"

#include "tool/plan/run_pairs.hpp"
#include "tool/problem/document_spans.hpp"

namespace ringbench {
namespace {

constexpr int64_t kUnbounded = 4 * kMaxLength;

// The position after the run that holds `position`, where one run begins at `origin`.
int64_t end_of_run(int64_t position, int64_t origin, int64_t length) {
  return position - (((position - origin) % length) + length) % length + length;
}

// The queries of a band lie in one run of each kind.
void add_bands(const Case& c, const DocumentSpan& document, std::vector<Band>& bands) {
  const MaskEdges& edges = c.edges;
  const auto side = [](int64_t keys) { return keys == WindowSize::kNoBound ? kUnbounded : keys; };
  const int64_t back = document.offset - side(edges.left());
  const int64_t ahead = document.offset + 1 + (c.has_causal_edge() ? 0 : side(edges.right()));
  for (int64_t query = document.query_begin; query < document.query_end;) {
    Band band{query, document.query_end, document.key_begin, document.key_end, back, ahead};
    for (const int64_t length : {edges.chunk, edges.block_causal}) {
      if (length == 0) continue;
      const int64_t end = end_of_run(query + document.offset, document.key_begin, length);
      band.query_end = std::min(band.query_end, end - document.offset);
      band.key_end = std::min(band.key_end, end);
      if (length == edges.chunk) band.key_begin = std::max(band.key_begin, end - length);
    }
    if (band.key_begin < band.key_end) bands.push_back(band);
    query = band.query_end;
  }
}

std::vector<Band> bands_of(const Case& c, int64_t b) {
  const std::vector<DocumentSpan> documents = document_spans(c, b);
  std::vector<Band> bands;
  bands.reserve(documents.size());
  for (const DocumentSpan& document : documents) add_bands(c, document, bands);
  return bands;
}

// The sum of keys.pattern_before(t) over t in [0, end).
int64_t running_sum(const Shard& keys, int64_t end) {
  const auto within_period = [&](int64_t length) {
    const int64_t rising = std::clamp<int64_t>(length - keys.phase, 0, keys.chunk);
    return rising * (rising - 1) / 2 +
           keys.chunk * std::max<int64_t>(length - keys.phase - keys.chunk, 0);
  };
  const int64_t periods = end / keys.period;
  const int64_t rest = end % keys.period;
  int64_t sum = periods * keys.chunk * rest + within_period(rest);
  if (periods > 0) {
    sum += periods * (periods - 1) / 2 * keys.chunk * keys.period +
           periods * within_period(keys.period);
  }
  return sum;
}

// The sum of keys.pattern_before(q + shift) over the tokens q of `queries`.
int64_t shifted_sum(const Shard& queries, const Shard& keys, int64_t shift) {
  if (queries.begin >= queries.end) return 0;
  const auto run = [&](int64_t begin, int64_t end) {
    return running_sum(keys, std::clamp(end, queries.begin, queries.end) + shift) -
           running_sum(keys, std::clamp(begin, queries.begin, queries.end) + shift);
  };
  if (queries.period == 1) return run(queries.begin, queries.end);

  const auto chunk = [&](int64_t index) {
    const int64_t begin = index * queries.period + queries.phase;
    return run(begin, begin + queries.chunk);
  };
  const int64_t first = queries.begin / queries.period;
  const int64_t last = (queries.end - 1) / queries.period;
  const int64_t inner = last - first - 1;
  if (inner > 0 && queries.period % keys.period == 0) {
    // Each whole chunk meets the keys' pattern in the same phase: an arithmetic series.
    return chunk(first) + (chunk(first + 1) + chunk(last - 1)) * inner / 2 + chunk(last);
  }
  int64_t sum = 0;
  for (int64_t index = first; index <= last; ++index) sum += chunk(index);
  return sum;
}

Shard within(Shard shard, int64_t begin, int64_t end) {
  begin = std::clamp(begin, shard.begin, shard.end);
  shard.end = std::clamp(end, begin, shard.end);
  shard.begin = begin;
  return shard;
}

// Pairs with key < query + shift.
int64_t pairs_below(const Shard& queries, const Shard& keys, int64_t shift) {
  const Shard seeing_some = within(queries, keys.begin - shift, keys.end - shift);
  const Shard seeing_all = within(queries, keys.end - shift, queries.end);
  return shifted_sum(seeing_some, keys, shift) -
         seeing_some.size() * keys.pattern_before(keys.begin) + seeing_all.size() * keys.size();
}

int64_t pairs_in(const Band& band, const Shard& queries, const Shard& keys) {
  const Shard q = within(queries, band.query_begin, band.query_end);
  if (q.begin == q.end) return 0;
  const Shard k = within(keys, band.first(q.begin), band.last(q.end - 1));
  if (k.begin == k.end) return 0;
  if (!q.borders && !k.borders) return pairs_below(q, k, band.ahead) - pairs_below(q, k, band.back);
  int64_t pairs = 0;
  const std::vector<Shard> key_runs = k.unfolded();
  for (const Shard& query_run : q.unfolded()) {
    for (const Shard& key_run : key_runs) pairs += pairs_in(band, query_run, key_run);
  }
  return pairs;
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
    const Stretch queries = query_runs_.extent().within({band.query_begin, band.query_end});
    const Stretch keys = key_runs_.extent().within({band.key_begin, band.key_end});
    if (queries.empty() || keys.empty()) return 0;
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
    for (const Band& band : bands)
      keys += band.last(band.query_end - 1) - band.first(band.query_begin);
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
      const int64_t first = global.first < global.last ? keys.rows_before(global.first) : reached;
      reached = std::max(reached, keys.rows_before(global.last));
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
