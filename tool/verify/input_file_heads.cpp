// These are the parts of InputFile for files that each hold their own rank's query heads.
#include "tool/problem/fail.hpp"
#include "tool/problem/names.hpp"
#include "tool/verify/input_file.hpp"

namespace ringbench {

std::vector<StoredView> InputFile::queries_by_rank() const {
  const std::vector<TensorPart>& parts = tensors_.parts(TensorId::q);
  if (std::ssize(parts) != tensors_.ranks()) {
    refuse(
        "--shards dcp needs each rank's own heads of q, but q is only in {}; for all the heads "
        "beside dealt keys, use --shards striped",
        tensors_.source(TensorId::q));
  }
  std::vector<StoredView> views;
  for (const TensorPart& part : parts) {
    const Shape own = views.emplace_back(part.stored, axes_of(TensorId::q, part)).shape();
    const Shape first = views.front().shape();
    if (part.stored->bytes.empty()) {
      refuse("{} has shape {}, which is empty; under --shards dcp every rank needs a head",
             part.label(), part.shape_text());
    }
    if (own.batch == first.batch && own.rows == first.rows && own.dim == first.dim) continue;
    refuse(
        "{} has shape {} and {} has {}, but under --shards dcp they differ only in their heads "
        "(read as {})",
        parts.front().label(), parts.front().shape_text(), part.label(), part.shape_text(),
        name_of(layout_));
  }
  return views;
}

std::vector<int64_t> InputFile::heads_in_parts(TensorId tensor) const {
  if (!tensors_.splits_heads() || std::ssize(tensors_.parts(tensor)) != tensors_.ranks()) return {};
  std::vector<int64_t> heads;
  for (const StoredView& view : queries_by_rank()) heads.push_back(view.shape().heads);
  return heads;
}

// A rank needs every head's value, but under tensor parallelism it is given only its own.
std::optional<StoredView> InputFile::joined_per_head_view(TensorId tensor) const {
  const std::vector<int64_t> heads = heads_in_parts(tensor);
  if (heads.empty() || traits_of(tensor).role == TensorRole::scale) return {};
  std::vector<StoredView> views;
  for (const TensorPart& part : tensors_.parts(tensor)) {
    if (part.stored->shape != std::vector{heads[views.size()]}) return {};
    views.emplace_back(part.stored, "h");
  }
  return StoredView::joined_by_head(std::move(views));
}

}  // namespace ringbench
