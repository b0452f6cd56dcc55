#include "tool/verify/sample.hpp"

#include <set>

#include "kernels/random.hpp"

namespace ringbench {
namespace {

constexpr int64_t kFewestRows = 24;
constexpr int64_t kSampledKeys = 512;       // cheap: a key meets only the sampled queries
constexpr int64_t kMostElements = 4 << 20;  // bounds the reference's memory

int64_t heads_checked(const Case& c, bool keys) {
  return c.layer ? 1 : keys ? c.kv_heads : c.heads;
}

std::vector<RowId> all_rows(int64_t batch, int64_t tokens, int64_t heads) {
  std::vector<RowId> rows;
  for (int64_t b = 0; b < batch; ++b) {
    for (int64_t token = 0; token < tokens; ++token) {
      for (int64_t head = 0; head < heads; ++head) rows.push_back({b, token, head});
    }
  }
  return rows;
}

// Collects distinct rows. Tokens are given; heads are dealt in turn, so that all get their share.
class Picker {
 public:
  Picker(const Case& c, int64_t tokens, int64_t heads)
      : batch_(c.batch), tokens_(tokens), heads_(heads), key_(derive(c.seed, tokens)) {}

  void pick(int64_t b, int64_t token) {
    if (token < 0 || token >= tokens_) return;
    if (rows_.insert({b, token, (heads_ - 1 + turn_) % heads_}).second) ++turn_;
  }
  void pick(int64_t token) { pick(turn_ % batch_, token); }
  void pick_around(int64_t b, int64_t edge) {
    pick(b, edge - 1);
    pick(b, edge);
  }
  void insert(const RowId& row) { rows_.insert(row); }

  void fill_randomly(int64_t count) {
    count = std::min(count, batch_ * tokens_ * heads_);
    while (size() < count) {
      const RowId row{draw(batch_), draw(tokens_), turn_++ % heads_};
      rows_.insert(row);
    }
  }

  int64_t draw(int64_t below) { return static_cast<int64_t>(derive(key_, draws_++) % below); }
  int64_t size() const { return std::ssize(rows_); }
  std::vector<RowId> rows() const { return {rows_.begin(), rows_.end()}; }

 private:
  int64_t batch_, tokens_, heads_;
  uint64_t key_;
  int64_t turn_ = 0;
  int64_t draws_ = 0;
  std::set<RowId> rows_;
};

void pick_shard_edges(Picker& picker, const Plan& plan, const std::function<Shard(int)>& shard_of) {
  for (int rank = 0; rank < plan.ranks; ++rank) {
    const Shard shard = shard_of(rank);
    if (shard.size() == 0) continue;
    picker.pick(shard.token(0));
    picker.pick(shard.token(shard.size() - 1));
  }
}

void pick_landmarks(Picker& picker, const Case& c, const Plan& plan) {
  constexpr int64_t kEdgesOfAKind = 4;
  for (int64_t i = 0; i < std::min(c.batch, kEdgesOfAKind); ++i) {
    const int64_t b = c.batch <= kEdgesOfAKind ? i : picker.draw(c.batch);
    picker.pick_around(b, c.real_queries(b));
    const auto bands = plan.visibility.bands(b);
    const int64_t count = std::ssize(bands);
    for (int64_t n = 0; n < std::min(count, kEdgesOfAKind); ++n) {
      const Band& band = bands[count <= kEdgesOfAKind ? n : picker.draw(count)];
      picker.pick_around(b, band.query_begin);
      picker.pick(b, band.query_begin + 1);
      if (c.window > 0) picker.pick_around(b, band.key_begin - band.back + 1);
    }
  }
  pick_shard_edges(picker, plan, plan.queries);
}

// dout is zero outside the sampled queries, so the keys worth checking are those that they see.
std::vector<RowId> sample_keys(const Case& c, const Plan& plan, const std::vector<RowId>& queries) {
  Picker picker(c, c.seq_len, heads_checked(c, true));
  pick_shard_edges(picker, plan, plan.keys);
  const int64_t stride = ceil_div(std::ssize(queries), kSampledKeys / 4);
  for (int64_t i = 0; i < std::ssize(queries); i += stride) {
    const RowId& query = queries[i];
    const auto [first, last] = visible_keys(plan.visibility, query.batch, query.token);
    if (first == last) continue;
    for (const int64_t token :
         {int64_t{first}, int64_t{last} - 1, first + picker.draw(last - first)}) {
      picker.insert({query.batch, token, query.head / c.group()});
    }
  }
  picker.fill_randomly(c.layer ? 0 : kSampledKeys);
  return picker.rows();
}

}  // namespace

double full_reference_seconds(const Case& c) {
  const auto pairs = static_cast<double>(
      count_pairs(visibility_of(c), Shard::whole(c.query_len), Shard::whole(c.seq_len)));
  const auto dims = static_cast<double>(c.head_dim + c.value_dim);
  const auto rows = static_cast<double>(c.batch * c.query_len);
  const double projections = 0.25 * dims * c.layer.dim * c.batch * c.seq_len;
  const double nanoseconds =
      c.heads * (pairs * (30 + 0.45 * dims) + 20 * dims * rows + projections);
  return nanoseconds * (c.backward ? 3e-9 : 1e-9);
}

Sample sample_of(const Job& job, const Plan& plan) {
  const Case& c = job.c;
  const int64_t heads = heads_checked(c, false);
  const int64_t rows = c.batch * c.query_len * heads;
  const int64_t width = std::max({c.head_dim, c.value_dim, c.layer.dim}) * (c.heads / heads);
  const int64_t key_rows = c.backward ? c.batch * c.seq_len * heads_checked(c, true) : 0;
  const double share =
      std::min(job.checking.reference_seconds / full_reference_seconds(c),
               static_cast<double>(kMostElements) / width / std::max(rows, key_rows));

  Sample sample{share >= 1};
  Picker picker(c, c.query_len, heads);
  pick_landmarks(picker, c, plan);
  sample.landmarks = picker.rows();
  if (sample.complete) {
    sample.queries = all_rows(c.batch, c.query_len, heads);
    if (c.backward) sample.keys = all_rows(c.batch, c.seq_len, heads_checked(c, true));
    return sample;
  }
  const auto affordable = static_cast<int64_t>(share * static_cast<double>(rows));
  picker.fill_randomly(std::max({affordable, kFewestRows, heads, picker.size() + 4}));
  sample.queries = picker.rows();
  if (c.backward) sample.keys = sample_keys(c, plan, sample.queries);
  return sample;
}

}  // namespace ringbench
