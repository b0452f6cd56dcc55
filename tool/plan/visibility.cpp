#include "tool/plan/visibility.hpp"

namespace ringbench {
namespace {

constexpr int64_t kUnbounded = 4 * kMaxLength;

std::vector<Band> bands_of(const Case& c, int64_t b) {
  const int64_t offset = c.query_position(b, 0);
  const int64_t reach = c.window > 0 ? c.window : kUnbounded;
  const int64_t back = offset + 1 - reach;
  const int64_t ahead = offset + (is_causal(c.mask) ? 1 : reach);
  if (c.documents.empty()) return {{0, c.real_queries(b), 0, c.real_keys(b), back, ahead}};

  std::vector<Band> bands;
  int64_t begin = 0;
  for (const int64_t length : c.documents) {
    const int64_t end = std::min(begin + length, c.real_keys(b));
    const int64_t query_begin = std::max<int64_t>(begin - offset, 0);
    if (end - offset > query_begin) {
      bands.push_back({query_begin, end - offset, begin, end, back, ahead});
    }
    begin = end;
  }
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
  return sum_over_batch(visibility, [&](std::span<const Band> bands) {
    int64_t pairs = 0;
    for (const Band& band : bands_between(bands, queries, keys))
      pairs += pairs_in(band, queries, keys);
    return pairs;
  });
}

bool any_pairs(const Visibility& visibility, const Shard& queries, const Shard& keys) {
  return std::ranges::any_of(visibility.rows, [&](std::span<const Band> bands) {
    return std::ranges::any_of(bands_between(bands, queries, keys),
                               [&](const Band& band) { return pairs_in(band, queries, keys) > 0; });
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
