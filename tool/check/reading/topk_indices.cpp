#include "tool/check/reading/topk_indices.hpp"

#include "tool/check/reading/whole_numbers.hpp"
#include "tool/problem/fail.hpp"

namespace ringbench {
namespace {

// Each query's list is sorted, so that the part of it within a tile of keys is found by bisection.
struct ChosenKeys {
  int64_t batch_rows = 1;  // It is 1 if the first batch row stands for all.
  int64_t queries = 0;
  int64_t width = 0;
  std::vector<int32_t> keys;  // [batch rows, queries, width]

  void hide_others(const reference::Row& query, int64_t first_key, std::span<double> bias) const {
    const int64_t batch = batch_rows == 1 ? 0 : query.batch;
    const std::span list = std::span(keys).subspan((batch * queries + query.token) * width, width);
    const int64_t last_key = first_key + std::ssize(bias);
    int64_t next = first_key;  // The keys before this one have been dealt with.
    for (auto key = std::ranges::lower_bound(list, first_key); key != list.end() && *key < last_key;
         ++key) {
      for (; next < *key; ++next) bias[next - first_key] = reference::kHidden;
      next = *key + 1;
    }
    for (; next < last_key; ++next) bias[next - first_key] = reference::kHidden;
  }
};

PlacedTensor placed_indices(const PlacedFiles& files) {
  std::vector<StoredView> views;
  for (const TensorPart& part : files.tensors().parts(TensorId::topk_indices)) {
    const size_t axes = part.stored->shape.size();
    if (axes == 2 || axes == 3) {
      const Shape own = views.emplace_back(part.stored, axes == 2 ? "sd" : "bsd").shape();
      const bool batch_fits = own.batch == 1 || own.batch == files.c.batch;
      if (batch_fits && own.dim > 0 && own.dim == views.front().shape().dim) continue;
    }
    refuse(
        "{} has shape {}, but needs [batch, queries, n], with a batch of {} and the same n in "
        "every file",
        part.label(), part.shape_text(), files.c.batch);
  }
  return files.place(TensorId::topk_indices, views, Side::queries);
}

// Fills the sorted list of one query. It returns a value that names no key, if there is one.
std::optional<double> read_key_list(const PlacedTensor& indices, const RowId& query, int64_t keys,
                                    std::span<int32_t> list) {
  std::vector<double> values(list.size());
  indices.read(query, 0, std::span(values));
  std::optional<double> invalid;
  std::ranges::transform(values, list.begin(), [&](double value) {
    if (value >= -1 && value < keys && is_whole_number(value)) return static_cast<int32_t>(value);
    invalid = value;
    return -1;
  });
  std::ranges::sort(list);
  return invalid;
}

}  // namespace

MaskPattern read_topk_indices(const PlacedFiles& files, const reference::MaskRules& rules,
                              ParallelFor& parallel) {
  const Case& c = files.c;
  const PlacedTensor indices = placed_indices(files);
  files.require_equal_copies(TensorId::topk_indices, indices, [&](int64_t batch, int64_t query) {
    return rules.is_real_query(batch, query);
  });
  const auto chosen =
      std::make_shared<ChosenKeys>(ChosenKeys{.batch_rows = indices.distinct_batch_rows(),
                                              .queries = c.query_len,
                                              .width = indices.views().front().shape().dim});
  std::vector<std::optional<double>> invalid(chosen->batch_rows * c.query_len);
  chosen->keys.resize(invalid.size() * chosen->width);
  parallel.run(std::ssize(invalid), [&](int64_t i) {
    const std::span list = std::span(chosen->keys).subspan(i * chosen->width, chosen->width);
    invalid[i] = read_key_list(indices, {.batch = i / c.query_len, .token = i % c.query_len},
                               c.seq_len, list);
  });
  for (int64_t i = 0; i < std::ssize(invalid); ++i) {
    if (!invalid[i] || !rules.is_real_query(i / c.query_len, i % c.query_len)) continue;
    refuse(
        "topk_indices in {} holds {} for query {} of batch row {}, but needs keys from 0 to {}, or "
        "-1 for none",
        files.tensors().source(TensorId::topk_indices), *invalid[i], i % c.query_len,
        i / c.query_len, c.seq_len - 1);
  }
  return {.add_bias = std::bind_front(&ChosenKeys::hide_others, chosen),
          .words = text("a query sees only its keys in {}, at most {}",
                        files.tensors().spelling(TensorId::topk_indices), grouped(chosen->width))};
}

}  // namespace ringbench
