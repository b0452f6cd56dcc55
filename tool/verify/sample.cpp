#include "tool/verify/sample.hpp"

#include <bit>
#include <set>

#include "kernels/random.hpp"
#include "tool/plan/cost.hpp"
#include "tool/verify/rows.hpp"

namespace ringbench {
namespace {

constexpr int64_t kFewestRows = 64;         // They show a small error in one shard of eight.
constexpr int64_t kSampledKeys = 512;       // Keys are cheap: each meets only the sampled queries.
constexpr int64_t kMostElements = 4 << 20;  // This bounds the reference's memory.

// These are the shapes whose rows are sampled. The layer's have one head.
Shape query_shape(const Case& c) { return shape_of(c, TensorId::out); }
Shape key_shape(const Case& c) { return shape_of(c, c.layer ? TensorId::dx : TensorId::dk); }

int64_t count_rows(const Shape& shape) { return shape.batch * shape.rows * shape.heads; }

std::vector<RowId> all_rows(const Shape& shape) {
  std::vector<RowId> rows;
  for_each_row(shape, [&](const RowId& row) { rows.push_back(row); });
  return rows;
}

// Collects distinct rows. The caller names tokens, and their heads are taken in turn, so that every
// head gets its share.
class RowPicker {
 public:
  RowPicker(const Case& c, const Shape& shape) : shape_(shape), key_(derive(c.seed, shape.rows)) {}

  // A token outside the sequence is ignored.
  void pick(int64_t b, int64_t token) {
    if (token < 0 || token >= shape_.rows) return;
    const int64_t head = (shape_.heads - 1 + turn_) % shape_.heads;
    if (rows_.insert({b, token, head}).second) ++turn_;
  }
  void pick_in_any_batch_row(int64_t token) { pick(turn_ % shape_.batch, token); }
  void pick_around(int64_t b, int64_t edge) {
    pick(b, edge - 1);
    pick(b, edge);
  }
  void insert(const RowId& row) { rows_.insert(row); }

  void spread(int64_t count) {
    for (const int64_t token : spread_tokens(shape_.rows, count, key_))
      pick_in_any_batch_row(token);
  }

  // Adds random rows until there are `count`, or all.
  void fill_randomly(int64_t count) {
    count = std::min(count, count_rows(shape_));
    while (size() < count) {
      const int64_t b = draw(shape_.batch);
      const int64_t token = draw(shape_.rows);
      rows_.insert({b, token, turn_++ % shape_.heads});
    }
  }

  int64_t draw(int64_t below) { return static_cast<int64_t>(derive(key_, draws_++) % below); }

  // Gives the i-th of at most `most` choices among `count` things. If all fit, each is chosen once.
  int64_t choose(int64_t i, int64_t most, int64_t count) { return count <= most ? i : draw(count); }

  int64_t size() const { return std::ssize(rows_); }
  std::vector<RowId> rows() const { return {rows_.begin(), rows_.end()}; }

 private:
  Shape shape_;
  uint64_t key_;
  int64_t turn_ = 0;
  int64_t draws_ = 0;
  std::set<RowId> rows_;
};

void pick_shard_edges(RowPicker& picker, int ranks, const std::function<Shard(int)>& shard_of) {
  for (int rank = 0; rank < ranks; ++rank) {
    const Shard shard = shard_of(rank);
    if (shard.size() == 0) continue;
    picker.pick_in_any_batch_row(shard.token(0));
    picker.pick_in_any_batch_row(shard.token(shard.size() - 1));
  }
}

void pick_band_edges(RowPicker& picker, int64_t b, const Band& band) {
  picker.pick_around(b, band.query_begin);
  picker.pick(b, band.query_begin + 1);
  const auto pick_if_inside = [&](int64_t query) {
    if (query > band.query_begin && query < band.query_end) picker.pick_around(b, query);
  };
  // From this query on, a window hides the band's first key, and from that one it shows the last.
  pick_if_inside(band.key_begin - band.back + 1);
  if (band.ahead > band.offset() + 1) pick_if_inside(band.key_end - band.ahead);
  // Only the queries between these two are at the position of a key.
  pick_if_inside(band.key_begin - band.offset());
  pick_if_inside(band.key_end - band.offset());

  // These are where the last run begins, which may be short, and where some other does.
  const int64_t end = std::min(band.query_end, band.key_end - band.offset());
  const int64_t begin = std::max(band.query_begin, band.query_origin);
  for (const int64_t step : band.ahead_steps) {
    if (step == 0) continue;
    const int64_t first_run = (begin - band.query_origin) / step + 1;
    const int64_t last_run = (end - 1 - band.query_origin) / step;
    if (first_run > last_run) continue;
    const int64_t any_run = first_run + picker.draw(std::max<int64_t>(last_run - first_run, 1));
    for (const int64_t run : {any_run, last_run}) pick_if_inside(band.query_origin + run * step);
  }
}

void pick_edge_queries(RowPicker& picker, const Case& c, const Plan& plan) {
  constexpr int64_t kEdgesOfAKind = 4;
  for (int64_t i = 0; i < std::min(c.batch, kEdgesOfAKind); ++i) {
    const int64_t b = picker.choose(i, kEdgesOfAKind, c.batch);
    picker.pick_around(b, c.real_queries(b));
    const auto bands = plan.visibility.bands(b);
    const int64_t count = std::ssize(bands);
    for (int64_t n = 0; n < std::min(count, kEdgesOfAKind); ++n)
      pick_band_edges(picker, b, bands[picker.choose(n, kEdgesOfAKind, count)]);
  }
  pick_shard_edges(picker, plan.ranks, plan.queries);
}

// A batch row's last query, which sees the most keys under a causal mask.
RowId last_query(const Case& c, int64_t b, int64_t head) {
  return {.batch = b, .token = std::max<int64_t>(c.real_queries(b) - 1, 0), .head = head};
}

// Where the ranks end with different heads, their shards have edges there too.
void pick_head_edges(RowPicker& picker, const Case& c, const Plan& plan) {
  if (!plan.splits_heads()) return;
  for (int rank = 0; rank < plan.ranks; ++rank) {
    const Heads own = plan.own_heads(rank);
    if (own.size() == 0) continue;
    for (const int64_t head : {own.first, own.last - 1})
      picker.insert(last_query(c, rank % c.batch, head));
  }
}

// A head's rows so far may be none, or only padding.
void pick_missing_heads(RowPicker& picker, const Case& c) {
  std::vector<bool> has_real_row(query_shape(c).heads);
  for (const RowId& row : picker.rows()) {
    if (!has_real_row[row.head]) has_real_row[row.head] = row.token < c.real_queries(row.batch);
  }
  for (int64_t head = 0; head < std::ssize(has_real_row); ++head) {
    if (!has_real_row[head]) picker.insert(last_query(c, head % c.batch, head));
  }
}

// dout is zero outside the sampled queries, so the keys worth checking are those that they see.
std::vector<RowId> sample_keys(const Case& c, const Plan& plan, const std::vector<RowId>& queries) {
  RowPicker picker(c, key_shape(c));
  pick_shard_edges(picker, plan.ranks, plan.keys);
  const int64_t stride = ceil_div(std::ssize(queries), kSampledKeys / 4);
  for (int64_t i = 0; i < std::ssize(queries); i += stride) {
    const RowId& query = queries[i];
    const auto [first, last] = visible_keys(plan.visibility, query.batch, query.token);
    if (first == last) continue;
    const int64_t between = first + picker.draw(last - first);
    for (const int64_t token : {int64_t{first}, int64_t{last} - 1, between})
      picker.insert({query.batch, token, query.head / c.group()});
  }
  if (c.layer) return picker.rows();
  picker.spread(kSampledKeys / 2);
  picker.fill_randomly(kSampledKeys);
  return picker.rows();
}

// The share of the rows that the reference has both the time and the memory for. It may exceed 1.
double affordable_share(const Job& job) {
  const Case& c = job.c;
  int64_t row_width = std::max({c.head_dim, c.value_dim, c.layer.dim});
  if (c.layer) row_width *= c.heads;  // A token's row needs all of its heads.
  int64_t rows = count_rows(query_shape(c));
  if (c.backward) rows = std::max(rows, count_rows(key_shape(c)));
  return std::min(job.checking.reference_seconds / full_reference_seconds(c),
                  static_cast<double>(kMostElements) / row_width / rows);
}

}  // namespace

double full_reference_seconds(const Case& c) {
  return full_reference_seconds(c, all_pairs(visibility_of(c)));
}

double full_reference_seconds(const Case& c, int64_t visible_pairs) {
  const auto pairs = static_cast<double>(visible_pairs);
  const auto dims = static_cast<double>(c.head_dim + c.value_dim);
  const auto rows = static_cast<double>(c.batch * c.query_len);
  const double projections = 0.25 * dims * c.layer.dim * c.batch * c.seq_len;
  const double nanoseconds =
      c.heads * (pairs * (30 + 0.45 * dims) + 20 * dims * rows + projections);
  if (c.backward) return nanoseconds * 3e-9;  // The gradients take twice as long again.
  return nanoseconds * 1e-9;
}

Sample sample_of(const Job& job, const Plan& plan) {
  const Case& c = job.c;
  const Shape shape = query_shape(c);
  const double share = affordable_share(job);
  RowPicker picker(c, shape);
  pick_edge_queries(picker, c, plan);
  pick_head_edges(picker, c, plan);
  Sample sample{.complete = share >= 1 || job.checking.all_rows, .edge_queries = picker.rows()};
  if (sample.complete) {
    sample.queries = all_rows(shape);
    if (c.backward) sample.keys = all_rows(key_shape(c));
    return sample;
  }
  const auto affordable = static_cast<int64_t>(share * static_cast<double>(count_rows(shape)));
  picker.spread(kFewestRows);
  picker.fill_randomly(std::max({affordable, kFewestRows, shape.heads}));
  pick_missing_heads(picker, c);
  sample.queries = picker.rows();
  if (c.backward) sample.keys = sample_keys(c, plan, sample.queries);
  return sample;
}

Sample sample_for_saving(const Job& job, const Plan& plan) {
  const Case& c = job.c;
  Sample sample = sample_of(job, plan);
  if (sample.complete) return sample;
  const Shape shape = query_shape(c);
  std::set<RowId> rows(sample.queries.begin(), sample.queries.end());
  const int64_t rows_a_head = shape.heads == 1 ? 2 * kFewestRows : kFewestRows;
  for (int64_t head = 0; head < shape.heads; ++head) {
    const uint64_t key = derive(c.seed, head);
    std::vector<int64_t> tokens = spread_tokens(shape.rows, rows_a_head, key);
    for (int rank = 0; rank < plan.ranks; ++rank) {
      const Shard shard = plan.queries(rank);
      const auto is_held = [&](int64_t token) { return shard.contains(token); };
      if (shard.size() > 0 && std::ranges::none_of(tokens, is_held))
        tokens.push_back(shard.token(static_cast<int64_t>(derive(key, rank) % shard.size())));
    }
    // The batch rows take turns, but for those in which the token is padding.
    int64_t turn = head;
    for (const int64_t token : tokens) {
      const int64_t last_turn = ++turn + c.batch;
      while (turn < last_turn && token >= c.real_queries(turn % c.batch)) ++turn;
      rows.insert({turn % c.batch, token, head});
    }
  }
  sample.queries.assign(rows.begin(), rows.end());
  return sample;
}

// Each of `count` equal runs gives a token from its first half. Those halves fall on all the ranks
// of a zigzag, and the tokens' remainders take turns for the ranks of stripes.
std::vector<int64_t> spread_tokens(int64_t length, int64_t count, uint64_t key) {
  constexpr int64_t kMostStripes = 64;
  constexpr int64_t kStride = 37;  // Any odd number goes through every remainder.
  count = std::min(count, length);
  std::vector<int64_t> tokens(count);
  for (int64_t run = 0; run < count; ++run) {
    const int64_t begin = run * length / count;
    const int64_t half = std::max<int64_t>(((run + 1) * length / count - begin) / 2, 1);
    const auto stripes = std::min<int64_t>(std::bit_floor<uint64_t>(half), kMostStripes);
    const int64_t from = begin + static_cast<int64_t>(derive(key, run) % (half - stripes + 1));
    const int64_t remainder = (run * kStride + static_cast<int64_t>(key % stripes)) % stripes;
    tokens[run] = from + (remainder - from % stripes + stripes) % stripes;
  }
  return tokens;
}

}  // namespace ringbench
