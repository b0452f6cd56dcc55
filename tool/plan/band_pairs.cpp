// The shards here have no borders, but for those of pairs_in. "Queries" are the tokens whose edge
// it is, and "keys" those of the other side.
#include "tool/plan/band_pairs.hpp"

namespace ringbench {
namespace {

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

int64_t pairs_below(const Shard& queries, const Shard& keys, const Edge& edge);
int64_t edge_sum(const Shard& queries, const Shard& keys, const Edge& edge);

// These three give edge_sum in parts, in each of which one thing no longer repeats.

int64_t edge_sum_by_run(const Shard& queries, const Shard& keys, const Edge& edge) {
  const int64_t step = edge.steps[0];
  Edge inner = edge;
  inner.steps = {edge.steps[1], 0};
  int64_t sum = 0;
  for (int64_t begin = edge.own_origin + Edge::round_down(queries.begin - edge.own_origin, step);
       begin < queries.end; begin += step) {
    const int64_t run_end = begin + step - edge.own_origin + edge.other_origin;
    // The queries from this one on see to the end of the run.
    const int64_t turning = std::clamp(inner.first_with(run_end - 1), begin, begin + step);
    sum += edge_sum(within(queries, begin, turning), keys, inner) +
           within(queries, turning, begin + step).size() * keys.pattern_before(run_end);
  }
  return sum;
}

int64_t edge_sum_by_query_chunk(const Shard& queries, const Shard& keys, const Edge& edge) {
  const Shard extent{queries.begin, queries.end};
  int64_t sum = 0;
  for (int64_t begin = queries.begin / queries.period * queries.period + queries.phase;
       begin < queries.end; begin += queries.period) {
    sum += edge_sum(within(extent, begin, begin + queries.chunk), keys, edge);
  }
  return sum;
}

int64_t edge_sum_by_key_chunk(const Shard& queries, const Shard& keys, const Edge& edge) {
  const int64_t periods_before = edge.end_of(queries.begin) / keys.period;
  const int64_t end = edge.end_of(queries.end - 1);
  int64_t sum = queries.size() * periods_before * keys.chunk;
  for (int64_t begin = periods_before * keys.period + keys.phase; begin < end; begin += keys.period)
    sum += pairs_below(queries, Shard{begin, begin + keys.chunk}, edge);
  return sum;
}

// The thing with the longest period makes the fewest parts.
int64_t edge_sum_in_parts(const Shard& queries, const Shard& keys, const Edge& edge) {
  if (queries.begin >= queries.end) return 0;
  if (edge.steps[0] >= std::max(queries.period, keys.period))
    return edge_sum_by_run(queries, keys, edge);
  if (queries.period >= keys.period) return edge_sum_by_query_chunk(queries, keys, edge);
  return edge_sum_by_key_chunk(queries, keys, edge);
}

// The sum of keys.pattern_before(edge.end_of(q)) over the tokens q of `queries`. No end is
// negative.
int64_t edge_sum(const Shard& queries, const Shard& keys, const Edge& edge) {
  if (queries.begin >= queries.end) return 0;
  if (edge.steps[0] == 0) return shifted_sum(queries, keys, edge.shift);
  if (const int64_t end = edge.end_of(queries.begin); end == edge.end_of(queries.end - 1))
    return queries.size() * keys.pattern_before(end);

  // After this many tokens both shards and the edge repeat, so the sums are an arithmetic series.
  const int64_t period = edge.repeat(Edge::common_period(queries.period, keys.period));
  const int64_t periods = (queries.end - queries.begin) / period;
  if (periods < 2) return edge_sum_in_parts(queries, keys, edge);
  const Shard first = within(queries, queries.begin, queries.begin + period);
  const Shard rest = within(queries, queries.begin + periods * period, queries.end);
  const int64_t rise = first.size() * (period / keys.period * keys.chunk);
  return periods * edge_sum_in_parts(first, keys, edge) + periods * (periods - 1) / 2 * rise +
         edge_sum_in_parts(rest, keys, edge);
}

// The pairs whose key is before the query's end.
int64_t pairs_below(const Shard& queries, const Shard& keys, const Edge& edge) {
  const int64_t first_to_see_all = edge.first_with(keys.end - 1);
  const Shard seeing_some = within(queries, edge.first_with(keys.begin), first_to_see_all);
  const Shard seeing_all = within(queries, first_to_see_all, queries.end);
  return edge_sum(seeing_some, keys, edge) - seeing_some.size() * keys.pattern_before(keys.begin) +
         seeing_all.size() * keys.size();
}

}  // namespace

int64_t pairs_in(const Band& band, const Shard& queries, const Shard& keys) {
  const Shard q = within(queries, band.query_begin, band.query_end);
  if (q.begin == q.end) return 0;
  const Shard k = within(keys, band.first(q.begin), band.last(q.end - 1));
  if (k.begin == k.end) return 0;
  if (!q.borders && !k.borders) {
    const int64_t not_too_late = pairs_below(q, k, band.edge_of_queries());
    if (band.first(q.end - 1) <= k.begin) return not_too_late;
    // No key is both too late and too early for a query.
    const int64_t too_early = q.size() * k.size() - pairs_below(k, q, band.edge_of_keys());
    return not_too_late - too_early;
  }
  int64_t pairs = 0;
  const std::vector<Shard> key_runs = k.unfolded();
  for (const Shard& query_run : q.unfolded()) {
    for (const Shard& key_run : key_runs) pairs += pairs_in(band, query_run, key_run);
  }
  return pairs;
}

}  // namespace ringbench
