#include "tool/check/reading/placed_tensor.hpp"

#include <cmath>

#include "tool/problem/fail.hpp"
#include "tool/problem/names.hpp"

namespace ringbench {
namespace {

bool are_same_numbers(const std::vector<double>& a, const std::vector<double>& b) {
  return std::ranges::equal(
      a, b, [](double x, double y) { return x == y || (std::isnan(x) && std::isnan(y)); });
}

// The first rank whose view does not have the rows that the map gives it.
std::optional<int> first_misfit(const std::vector<StoredView>& views, const TokenOwners& owners) {
  for (int rank = 0; rank < owners.ranks(); ++rank) {
    if (views[rank].shape().rows != std::ssize(owners.tokens_of(rank))) return rank;
  }
  return {};
}

bool has_a_view_for_each_rank(const std::vector<StoredView>& views, const TokenMap& map) {
  return map && std::ssize(views) == map->front().ranks();
}

}  // namespace

int64_t PlacedTensor::distinct_batch_rows() const {
  int64_t rows = map_ ? std::ssize(*map_) : 1;
  for (const StoredView& view : views_) rows = std::max(rows, view.shape().batch);
  return rows;
}

std::optional<PlacedTensor::Disagreement> PlacedTensor::find_disagreement(
    const RowFilter& matters) const {
  for (int file = 0; file < std::ssize(views_); ++file) {
    if (!map_ && (file == 0 || views_[file].stored() == views_.front().stored())) continue;
    if (const auto found = find_disagreement_in(file, matters)) return found;
  }
  return {};
}

// Compares each row of one file with its token's first copy.
std::optional<PlacedTensor::Disagreement> PlacedTensor::find_disagreement_in(
    int file, const RowFilter& matters) const {
  const StoredView& view = views_[file];
  std::vector<double> first(view.shape().dim), copy(view.shape().dim);
  const int64_t batch_rows = distinct_batch_rows();
  for (int64_t batch = 0; batch < batch_rows; ++batch) {
    const TokenOwners* owners = map_ ? &for_batch_row(*map_, batch) : nullptr;
    for (int64_t row = 0; row < view.shape().rows; ++row) {
      const int64_t token = owners ? owners->tokens_of(file)[row] : row;
      if (token < 0) continue;
      const int first_file = owners ? owners->owner(token) : 0;
      if (owners && first_file == file && owners->row(token) == row) continue;
      if (matters && !matters(batch, token)) continue;
      for (int64_t head = 0; head < view.shape().heads; ++head) {
        read({batch, token, head}, 0, std::span(first));
        view.read({batch, row, head}, 0, std::span(copy));
        if (are_same_numbers(first, copy)) continue;
        return Disagreement{
            .row = {batch, token, head}, .first_file = first_file, .other_file = file};
      }
    }
  }
  return {};
}

bool is_beside_token_index(const TensorSet& tensors, TensorId tensor) {
  if (!tensors.has(TensorId::token_index)) return false;
  const std::vector<TensorPart>& index = tensors.parts(TensorId::token_index);
  const std::vector<TensorPart>& parts = tensors.parts(tensor);
  if (parts.size() != index.size()) return false;
  // A .npy file holds one tensor, so all such files count as one.
  const auto is_npy = [](const TensorPart& part) { return canonical(part.path).ends_with(".npy"); };
  return index.size() > 1 || parts.front().path == index.front().path ||
         (is_npy(parts.front()) && is_npy(index.front()));
}

std::optional<PlacedTensor> PlacedFiles::try_to_place(TensorId tensor,
                                                      const std::vector<StoredView>& views,
                                                      Side side) const {
  const TokenMap& map = shards.of(side);
  const bool may_be_shards = views.size() > 1 || is_beside_token_index(tensors(), tensor);
  if (may_be_shards && has_a_view_for_each_rank(views, map) && !first_misfit(views, map->front()))
    return PlacedTensor(views, map);
  const auto is_whole = [&](const StoredView& view) {
    return view.shape().rows == tokens_on(side, c);
  };
  if (std::ranges::all_of(views, is_whole)) return PlacedTensor(views, nullptr);
  return {};
}

PlacedTensor PlacedFiles::place(TensorId tensor, const std::vector<StoredView>& views,
                                Side side) const {
  if (auto placed = try_to_place(tensor, views, side)) return *std::move(placed);
  const std::vector<TensorPart>& parts = tensors().parts(tensor);
  const TokenMap& map = shards.of(side);
  const int64_t tokens = tokens_on(side, c);
  if (has_a_view_for_each_rank(views, map)) {
    if (const std::optional<int> rank = first_misfit(views, map->front())) {
      const bool indexed = file.has(TensorId::token_index);
      refuse("{} has {} (read as {}), but {} gives rank {} {} of the {}{}", parts[*rank].label(),
             counted(views[*rank].shape().rows, "token"), name_of(file.layout()),
             indexed ? "token_index" : "--shards", *rank, map->front().tokens_of(*rank).size(),
             tokens, indexed ? "" : "; see --ring-seq-size, or save a token_index in each file");
    }
  }
  const auto misfit = std::ranges::find_if(
      views, [&](const StoredView& view) { return view.shape().rows != tokens; });
  const TensorPart& part = parts[misfit - views.begin()];
  const std::string advice =
      tensors().ranks() > 1 ? "give it whole, or a shard from every rank" : "see --layout";
  refuse("{} has shape {}, but there are {} {} (read as {}); {}", part.label(), part.shape_text(),
         tokens, side == Side::keys ? "keys" : "queries", name_of(file.layout()), advice);
}

void PlacedFiles::require_equal_copies(TensorId tensor, const PlacedTensor& placed,
                                       const RowFilter& matters) const {
  const auto found = placed.find_disagreement(matters);
  if (!found) return;
  const std::vector<TensorPart>& parts = tensors().parts(tensor);
  std::string place = text("batch row {}", found->row.batch);
  if (!is_per_head(tensor)) place += text(", token {}", found->row.token);
  if (placed.views().front().shape().heads > 1) place += text(", head {}", found->row.head);
  refuse(
      "{} differs from its copy in {} at {}; the copies of an input must agree, so check that "
      "the files are of one run",
      parts[found->other_file].label(), quote(parts[found->first_file].path), place);
}

}  // namespace ringbench
