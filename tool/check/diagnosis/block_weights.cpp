#include "tool/check/diagnosis/block_weights.hpp"

#include <cmath>

#include "tool/base/text.hpp"

namespace ringbench {

ShardRows::ShardRows(const FailedTensor& failed, const std::vector<size_t>& indices,
                     const Expected& exact, size_t split)
    : tensor_(failed.tensor) {
  // An LSE has no parts of its own, and needs only the weights of the output's.
  const TensorId with_parts = tensor_ == TensorId::lse ? TensorId::out : tensor_;
  for (size_t n = 0; n < indices.size(); ++n) {
    const auto& parts = exact.at(with_parts)[n].parts;
    if (parts.empty()) continue;
    rows_.push_back({.id = failed.sampled_rows()[indices[n]],
                     .actual = failed.actual(indices[n]),
                     .exact = &exact.at(tensor_)[n],
                     .parts = &parts[split]});
  }
}

void ShardRows::keep_only(const std::function<bool(const RowId&)>& wanted) {
  std::erase_if(rows_, [&](const Row& row) { return !wanted(row.id); });
}

double ShardRows::misfit(const std::vector<double>& weights) const {
  double total = 0;
  ExpectedRow predicted;
  for (const Row& row : rows_) {
    // The forward pass divides by the sum of the weights, and the backward pass does not.
    double sum = 1;
    for (size_t shard = 0; shard < weights.size() && !is_gradient(tensor_); ++shard)
      sum += (weights[shard] - 1) * (*row.parts)[shard].weight;
    constexpr double kNoKeyLeft = 1e-9;
    if (sum < kNoKeyLeft && norm_of(row.actual) == 0) continue;
    predicted.value = row.exact->value;
    predicted.deviation = row.exact->deviation;
    predicted.drift = row.exact->drift;
    if (tensor_ == TensorId::lse) predicted.value[0] += std::log(sum);
    for (size_t shard = 0; shard < weights.size() && tensor_ != TensorId::lse; ++shard) {
      if (weights[shard] == 1) continue;
      const std::vector<float>& part = (*row.parts)[shard].value;
      for (size_t d = 0; d < part.size(); ++d)
        predicted.value[d] += (weights[shard] - 1) / sum * part[d];
    }
    total += misfit_of(row.actual, predicted);
  }
  return total;
}

std::optional<int> ShardRows::improve(std::vector<double>& weights,
                                      std::span<const double> choices) const {
  double least = 0.9 * misfit(weights);
  std::optional<int> best;
  double best_weight = 1;
  for (int shard = 0; shard < std::ssize(weights); ++shard) {
    const double old = weights[shard];
    for (const double choice : choices) {
      weights[shard] = choice;
      if (const double own = misfit(weights); own < least) {
        least = own;
        best = shard;
        best_weight = choice;
      }
    }
    weights[shard] = old;
  }
  if (best) weights[*best] = best_weight;
  return best;
}

Expected rows_with_their_parts(const FailedTensor& failed, const std::vector<size_t>& indices,
                               const Splits& splits) {
  std::vector<RowId> ids(indices.size());
  std::ranges::transform(indices, ids.begin(), [&](size_t i) { return failed.sampled_rows()[i]; });
  if (is_per_key(failed.tensor)) return failed.result.oracle.of_keys(ids, splits);
  return failed.result.oracle.of_queries(ids, splits);
}

BlockWeights fit_block_weights(const FailedTensor& failed, const Split& split,
                               std::span<const double> choices) {
  constexpr size_t kRowsOfAShard = 8;
  constexpr int kMostChanges = 8;
  const std::vector<uint8_t>& shard_of = split.of(side_of(failed.tensor));
  std::map<int, std::vector<size_t>> wrong_by_shard;
  for (const size_t i : failed.wrong_rows)
    wrong_by_shard[shard_of[failed.sampled_rows()[i].token]].push_back(i);
  std::vector<size_t> indices;
  for (const auto& entry : wrong_by_shard)
    std::ranges::copy(evenly_from(entry.second, kRowsOfAShard), std::back_inserter(indices));
  std::ranges::sort(indices);
  const Expected exact = rows_with_their_parts(failed, indices, {split});

  BlockWeights fitted;
  double before = 0;
  double after = 0;
  for (const auto& entry : wrong_by_shard) {
    ShardRows rows(failed, indices, exact, 0);
    rows.keep_only([&](const RowId& row) { return shard_of[row.token] == entry.first; });
    std::vector<double> weights(split.shards, 1);
    before += rows.misfit(weights);
    int changes = 0;
    while (changes < kMostChanges && rows.improve(weights, choices)) ++changes;
    after += rows.misfit(weights);
    if (changes > 0) fitted.by_shard[entry.first] = std::move(weights);
  }
  if (before > 0) fitted.explained = 1 - after / before;
  return fitted;
}

std::optional<std::string> block_weights_text(const FailedTensor& failed) {
  constexpr size_t kMostBlocks = 6;
  constexpr int kRunsWithoutRanks = 8;
  if (is_per_head(failed.tensor) || failed.tensor == TensorId::lse) return {};
  const CheckResult& result = failed.result;
  Split split = result.survey.splits.front();
  if (!result.input.sharding) split = split_into_runs(failed.c(), kRunsWithoutRanks);
  std::vector<double> choices = {-1, 3, 4};
  for (int twentieths = 0; twentieths <= 40; ++twentieths) choices.push_back(twentieths / 20.0);
  for (int step = -18; step <= 18; ++step) choices.push_back((200 + step) / 200.0);
  const BlockWeights fitted = fit_block_weights(failed, split, choices);
  if (fitted.explained < 0.6) return {};  // Less can be had by chance.

  const Side side = side_of(failed.tensor);
  std::vector<std::string> blocks;
  for (const auto& [shard, weights] : fitted.by_shard) {
    for (int other = 0; other < split.shards; ++other) {
      if (weights[other] == 1) continue;
      const bool own_is_query = side == Side::queries;
      blocks.push_back(text("{:g} for {} on {}", weights[other],
                            split.describe(Side::queries, own_is_query ? shard : other),
                            split.describe(Side::keys, own_is_query ? other : shard)));
    }
  }
  std::string rest;
  if (blocks.size() > kMostBlocks) rest = text(", and {} more", blocks.size() - kMostBlocks);
  blocks.resize(std::min(blocks.size(), kMostBlocks));
  return text(
      "an error that lies in these blocks, whose weights should be 1: {}{}. Those weights "
      "account for {:.0f}% of it",
      join(blocks, "; "), rest, std::floor(100 * fitted.explained));
}

}  // namespace ringbench
