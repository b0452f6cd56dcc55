#include "tool/check/reading/whole_numbers.hpp"

#include <cmath>

#include "tool/problem/fail.hpp"
#include "tool/problem/names.hpp"

namespace ringbench {
namespace {

StoredView view_of_tokens(const TensorPart& part) {
  return {part.stored, part.stored->shape.size() == 1 ? "s" : "bs"};
}

}  // namespace

bool is_whole_number(double value) {
  return std::abs(value) <= 0x1p53 && value == std::trunc(value);
}

TokenValues whole_numbers_of(const TensorPart& part) {
  const StoredView view(part.stored, part.stored->shape.size() == 1 ? "d" : "bd");
  TokenValues rows(view.shape().batch, std::vector<int64_t>(view.shape().dim));
  std::vector<double> floats(part.stored->is_float() ? view.shape().dim : 0);
  for (int64_t batch = 0; batch < std::ssize(rows); ++batch) {
    if (!part.stored->is_float()) {
      view.read({.batch = batch}, 0, std::span(rows[batch]));
      continue;
    }
    view.read({.batch = batch}, 0, std::span(floats));
    for (size_t i = 0; i < floats.size(); ++i) {
      if (!is_whole_number(floats[i]))
        refuse("{} holds {}, but must hold whole numbers", part.label(), floats[i]);
      rows[batch][i] = static_cast<int64_t>(floats[i]);
    }
  }
  return rows;
}

void require_few_entries(const TensorPart& part, int64_t tokens) {
  constexpr int64_t kMostPadding = 1 << 20;
  if (part.stored->shape.back() <= tokens + kMostPadding) return;
  refuse("{} has shape {}, which is far too long for {}; leave it out with {}", part.label(),
         part.shape_text(), counted(tokens, "token"), part.ignore_flag());
}

std::vector<StoredView> token_views(const InputFile& file, TensorId tensor) {
  const int64_t batch = file.shape(TensorId::q).batch;
  const int64_t tokens = std::max(file.shape(TensorId::q).rows, file.shape(TensorId::k).rows);
  std::vector<StoredView> views;
  for (const TensorPart& part : file.tensors().parts(tensor)) {
    const std::vector<int64_t>& shape = part.stored->shape;
    if (shape.size() == 1 || (shape.size() == 2 && (shape[0] == 1 || shape[0] == batch))) {
      require_few_entries(part, tokens);
      views.push_back(view_of_tokens(part));
      continue;
    }
    const bool is_multimodal = tensor == TensorId::position_ids && shape.size() == 3;
    refuse(
        "{} has shape {}, but needs [tokens] or [batch, tokens], with a batch of {} (read as {}){}",
        part.label(), part.shape_text(), batch, name_of(file.layout()),
        is_multimodal ? "; the positions of images do not mark documents, so save those of the "
                        "text alone, or leave it out with --ignore position_ids"
                      : "");
  }
  return views;
}

Side side_that_fits(const PlacedFiles& files, TensorId tensor) {
  const std::vector<StoredView> views = token_views(files.file, tensor);
  if (files.try_to_place(tensor, views, Side::keys)) return Side::keys;
  return files.try_to_place(tensor, views, Side::queries) ? Side::queries : Side::keys;
}

TokenValues token_values(const PlacedFiles& files, TensorId tensor, Side side) {
  const PlacedTensor placed = files.place(tensor, token_views(files.file, tensor), side);
  files.require_equal_copies(tensor, placed);
  const std::vector<TensorPart>& parts = files.tensors().parts(tensor);
  if (!placed.map()) return whole_numbers_of(parts.front());

  std::vector<TokenValues> by_rank(parts.size());
  std::ranges::transform(parts, by_rank.begin(), whole_numbers_of);
  TokenValues values(placed.distinct_batch_rows());
  for (int64_t batch = 0; batch < std::ssize(values); ++batch) {
    const TokenOwners& owners = for_batch_row(*placed.map(), batch);
    for (int64_t token = 0; token < owners.length(); ++token)
      values[batch].push_back(
          for_batch_row(by_rank[owners.owner(token)], batch)[owners.row(token)]);
  }
  return values;
}

}  // namespace ringbench
