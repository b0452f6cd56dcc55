#include "tests/support/attention_case.hpp"

#include <algorithm>
#include <numeric>
#include <sstream>

namespace ringbench::test {
namespace {

std::vector<int32_t> rising(Random& random, int64_t count, int64_t most) {
  std::vector<int32_t> values(count);
  for (int32_t& value : values) value = random.between(0, most);
  std::ranges::sort(values);
  return values;
}

std::vector<Interval> draw_intervals(Random& random, Intervals kind, int32_t queries,
                                     int32_t keys) {
  constexpr int32_t kDocuments = 5;
  const std::vector<int32_t> firsts = rising(random, queries, keys / 2);
  const std::vector<int32_t> lasts = rising(random, queries, keys);
  const std::vector<int32_t> edges = rising(random, kDocuments + 1, keys);
  std::vector<Interval> intervals(queries, {0, keys});
  for (int32_t r = 0; r < queries; ++r) {
    const int32_t diagonal = std::max(keys - queries + r + 1, 0);
    const int32_t document = r * kDocuments / queries;
    const int32_t end = edges[document + 1];
    if (kind == Intervals::causal) intervals[r] = {0, diagonal};
    if (kind == Intervals::window) intervals[r] = {std::max(diagonal - 1 - keys / 4, 0), diagonal};
    if (kind == Intervals::ragged) intervals[r] = {firsts[r], std::max(firsts[r], lasts[r])};
    if (kind == Intervals::documents) intervals[r] = {document == 2 ? end : edges[document], end};
  }
  return intervals;
}

// The queries that see a key have started, and have not ended.
Interval transpose(const std::vector<Interval>& intervals, int64_t key) {
  Interval seeing;
  for (const Interval& interval : intervals) {
    seeing.first += interval.last <= key ? 1 : 0;
    seeing.last += interval.first <= key ? 1 : 0;
  }
  return seeing;
}

void pad(const Tensor& tensor, int64_t b, int64_t real_rows) {
  for (int64_t r = real_rows; r < tensor.shape.rows; ++r) {
    for (int64_t h = 0; h < tensor.shape.heads; ++h) fill_row(tensor, b, r, h, NAN);
  }
}

Modifiers make_modifiers(Trial& trial, const AttentionCase& c) {
  Modifiers modifiers{.softcap = c.softcap};
  if (c.alibi) {
    std::vector<float> slopes(c.batch * c.heads);
    for (float& slope : slopes) slope = std::exp2(-trial.random.between(2, 16) / 2.0F);
    modifiers.slopes = trial.array(slopes);
  }
  if (c.dropout > 0) {
    modifiers.dropout = {c.seed + 1, static_cast<uint32_t>(c.dropout * 0x1p32),
                         1 / (1 - c.dropout)};
  }
  if (!modifiers.any()) return modifiers;
  std::vector<int32_t> query_positions;
  for (int64_t b = 0; b < c.batch; ++b) {
    for (const int32_t position : rising(trial.random, c.queries, 2 * c.keys)) {
      query_positions.push_back(position - 9);
    }
  }
  modifiers.query_positions = trial.array(query_positions);
  modifiers.key_positions = trial.array(rising(trial.random, c.keys, 2 * c.keys));
  return modifiers;
}

struct Cache {
  Tensor rows;
  const float* scales = nullptr;
};

// Scaled, its values have a deviation near 1. As stored, fp8 ones may be mostly subnormal, or reach
// the largest exponent.
Cache make_cache(Trial& trial, const AttentionCase& c, const Shape& shape) {
  if (!c.fp8) return {trial.normal(c.dtype, shape, c.layout)};
  const auto deviation = trial.random.pick<float>({0x1p-6F, 1, 128});
  std::vector<float> scales(shape.heads);
  for (float& scale : scales) {
    scale = trial.random.between(50, 150) / (100 * deviation);
    if (trial.random.one_in(4)) scale = -scale;
  }
  return {trial.normal(DType::fp8, shape, c.layout, deviation), trial.array(scales)};
}

Tensor first_columns(Tensor tensor, int64_t count) {
  tensor.shape.dim = count;
  return tensor;
}

// V's scales are its own even so, because a file may give them.
Cache make_latent_values(Trial& trial, const AttentionCase& c, const Cache& keys) {
  Cache values{first_columns(keys.rows, c.value_dim)};
  if (!c.fp8) return values;
  std::vector<float> scales(keys.scales, keys.scales + keys.rows.shape.heads);
  for (float& scale : scales) scale *= trial.random.between(50, 150) / 100.0F;
  values.scales = trial.array(scales);
  return values;
}

}  // namespace

AttentionCase draw_case(uint64_t seed, const std::vector<DType>& dtypes, int64_t most_queries,
                        int64_t most_keys, const Variety& variety) {
  Random random(~seed);
  const auto draw_dim = [&](int64_t most) {
    if (random.one_in(3)) return random.between(1, most);
    // Large dims that are whole vectors take other paths than most of those above.
    if (most > 256 && random.one_in(4))
      return std::min(random.pick<int64_t>({288, 512, 576}), most);
    return std::min(random.pick<int64_t>({3, 16, 32, 64, 128}), most);
  };
  AttentionCase c{.seed = seed, .dtype = random.pick(dtypes)};
  c.batch = random.between(1, 2);
  c.queries = random.one_in(25) ? 0 : random.between(1, most_queries);
  c.keys = random.one_in(25) ? 0 : random.between(1, most_keys);
  c.heads = random.between(1, 6);
  c.group = random.between(1, 4);
  c.first_head = random.between(0, 5);
  c.dim = draw_dim(variety.most_dim);
  c.value_dim =
      random.one_in(3) ? draw_dim(variety.most_value_dim) : std::min(c.dim, variety.most_value_dim);
  c.intervals = static_cast<Intervals>(random.between(0, 4));
  c.padded = random.one_in(2);
  c.layout = static_cast<Layout>(random.between(0, 3));
  c.sharpness = random.pick<float>({1, 1, 1, 1, 4, 30, -1, 0});
  c.softcap = random.pick<float>({0, 0, 0, 0, 2, 50});
  c.alibi = random.one_in(4);
  c.dropout = random.pick<float>({0, 0, 0, 0, 0.1F, 0.7F});
  c.page_size = random.pick<int64_t>({0, 0, 0, 0, 1, 7, 16, 64});
  c.prior = static_cast<Prior>(random.between(0, 2));
  c.sinks = random.one_in(4);
  c.fp32_result = random.one_in(2);
  c.fp8 = variety.fp8 && random.one_in(2);
  c.latent = variety.latent && random.one_in(3);
  if (c.latent) c.value_dim = std::min(c.value_dim, c.dim);
  return c;
}

std::string describe(const AttentionCase& c) {
  std::ostringstream text;
  text << "seed " << c.seed << ", dtype " << static_cast<int>(c.dtype) << ", batch " << c.batch
       << ", " << c.queries << " queries, " << c.keys << " keys, " << c.heads << " heads from "
       << c.first_head << " in groups of " << c.group << ", dims " << c.dim << " and "
       << c.value_dim << ", intervals " << static_cast<int>(c.intervals) << ", padded " << c.padded
       << ", layout " << static_cast<int>(c.layout) << ", sharpness " << c.sharpness << ", softcap "
       << c.softcap << ", alibi " << c.alibi << ", dropout " << c.dropout << ", page size "
       << c.page_size << ", prior " << static_cast<int>(c.prior) << ", sinks " << c.sinks
       << ", fp32 result " << c.fp32_result << ", fp8 " << c.fp8 << ", latent " << c.latent;
  return text.str();
}

MadeBlock make_block(Trial& trial, const AttentionCase& c) {
  Block block;
  block.heads = {c.first_head, c.first_head / c.group, c.group};
  const int64_t kv_heads = block.heads.kv_head(c.heads - 1) + 1;
  block.q = trial.normal(c.dtype, {c.batch, c.queries, c.heads, c.dim}, c.layout);
  const Cache k = make_cache(trial, c, {c.batch, c.keys, kv_heads, c.dim});
  const Cache v = c.latent ? make_latent_values(trial, c, k)
                           : make_cache(trial, c, {c.batch, c.keys, kv_heads, c.value_dim});
  block.k = k.rows;
  block.v = v.rows;
  block.k_scales = k.scales;
  block.v_scales = v.scales;
  block.scale = c.sharpness / std::sqrt(static_cast<float>(c.dim));
  block.modifiers = make_modifiers(trial, c);

  std::vector<Interval> intervals;
  std::vector<Interval> transposed;
  for (int64_t b = 0; b < c.batch; ++b) {
    const int64_t queries = c.padded ? trial.random.between(c.queries / 2, c.queries) : c.queries;
    const int64_t keys = c.padded ? trial.random.between(c.keys / 4, c.keys) : c.keys;
    pad(block.q, b, queries);
    pad(block.k, b, keys);
    pad(block.v, b, keys);
    const std::vector<Interval> real = draw_intervals(trial.random, c.intervals, queries, keys);
    const int32_t end = real.empty() ? 0 : real.back().last;
    intervals.insert(intervals.end(), real.begin(), real.end());
    intervals.resize((b + 1) * c.queries, {end, end});
    for (int64_t key = 0; key < c.keys; ++key) transposed.push_back(transpose(real, key));
  }
  block.intervals = trial.array(intervals);
  return {block, trial.array(transposed)};
}

Block with_pages(Trial& trial, const Block& block, int64_t page_size, Layout layout) {
  const auto [batch, keys, kv_heads, dim] = block.k.shape;
  const int64_t per_sequence = ceil_div(keys, page_size) + 1;
  std::vector<int32_t> shuffled(batch * per_sequence);
  std::iota(shuffled.begin(), shuffled.end(), 0);
  for (int64_t i = 1; i < std::ssize(shuffled); ++i) {
    std::swap(shuffled[i], shuffled[trial.random.between(0, i)]);
  }

  std::vector<int32_t> table(shuffled.size(), -1);
  for (int64_t i = 0; i < batch * block.q.shape.rows; ++i) {
    for (int64_t key = block.intervals[i].first; key < block.intervals[i].last; ++key) {
      const int64_t entry = i / block.q.shape.rows * per_sequence + key / page_size;
      table[entry] = shuffled[entry];
    }
  }

  const auto paged = [&](const Tensor& rows) {
    Shape shape = rows.shape;
    shape.batch = std::ssize(table);
    shape.rows = page_size;
    const Tensor pages = trial.blank(rows.dtype, shape, layout);
    for_each_row(rows.shape, [&](int64_t b, int64_t r, int64_t h) {
      const int32_t page = table[b * per_sequence + r / page_size];
      if (page < 0) return;
      memcpy(pages.row(page, r % page_size, h), rows.row(b, r, h), shape.dim * size_of(rows.dtype));
    });
    return pages;
  };
  Block result = block;
  result.k = paged(block.k);
  result.v = block.is_latent() ? first_columns(result.k, block.v.shape.dim) : paged(block.v);
  result.pages = {trial.array(table), per_sequence};
  return result;
}

}  // namespace ringbench::test
