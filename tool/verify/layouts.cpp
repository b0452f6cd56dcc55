#include "tool/verify/layouts.hpp"

#include "tool/problem/fail.hpp"

namespace ringbench {
namespace {

// The result is unset if the shapes make no sense in this layout.
std::optional<InputFile> read_as(const TensorSet& tensors, Layout layout) {
  if (layout == Layout::bhsd && tensors.is_packed_by_token(TensorId::k)) return {};
  try {
    InputFile file(tensors, layout);
    if (file.shape(TensorId::q).heads > kMaxHeads) return {};
    return file;
  } catch (const Error&) {
    return {};
  }
}

bool has_more_tokens_than_heads(const InputFile& file) {
  const Shape k = file.shape(TensorId::k);
  return k.rows > std::max(k.heads, file.shape(TensorId::q).heads);
}

// Whether q or k has this many tokens, in the first rank's file or over all ranks.
bool is_a_length(const InputFile& file, int64_t extent) {
  return std::ranges::any_of(std::array{TensorId::q, TensorId::k}, [&](TensorId tensor) {
    return extent == file.shape(tensor).rows || extent == file.views(tensor).front().shape().rows;
  });
}

// Whether the LSE is [batch, heads, queries] or [heads, queries] in this layout.
bool lse_confirms(const InputFile& file, const std::vector<int64_t>& lse) {
  const Shape q = file.shape(TensorId::q);
  if (lse.size() == 2) return lse[0] == q.heads;
  return lse.size() > 2 && lse[0] == q.batch && lse[1] == q.heads;
}

// Whether `out` has its heads merged, or is bshd after a q in bhsd, as it is in transformers.
bool out_confirms(const InputFile& file, const std::vector<int64_t>& out) {
  const Shape q = file.shape(TensorId::q);
  const int64_t dim = file.shape(TensorId::v).dim;
  if (out.back() != dim) return out.back() == q.heads * dim;
  return file.layout() == Layout::bhsd && out.size() == 4 && out[2] == q.heads && out[1] != q.heads;
}

bool offsets_confirm(const InputFile& file, const StoredTensor& offsets) {
  if (offsets.shape.size() != 1) return false;
  const double end = offsets.at(offsets.shape[0] - 1);
  return end == file.shape(TensorId::q).rows || end == file.shape(TensorId::k).rows;
}

// Whether a tensor other than q, k and v has the shape that this layout gives it.
bool confirms(const InputFile& file, TensorId tensor) {
  const StoredTensor& stored = *file.tensors().parts(tensor).front().stored;
  const std::vector<int64_t>& shape = stored.shape;
  if (shape.empty() || stored.bytes.empty()) return false;
  // A result has several possible orders of its own, so it cannot vouch for an unlikely reading.
  const bool is_likely = file.layout() == Layout::bshd || has_more_tokens_than_heads(file);
  if (tensor == TensorId::lse) return is_likely && lse_confirms(file, shape);
  if (tensor == TensorId::out) return is_likely && out_confirms(file, shape);
  if (traits_of(tensor).role == TensorRole::scale)
    return shape.back() > 1 && shape.back() == file.shape(TensorId::k).heads;
  if (is_per_head(tensor)) return shape.back() == file.shape(TensorId::q).heads;
  if (traits_of(tensor).role == TensorRole::offsets) return offsets_confirm(file, stored);
  if (tensor == TensorId::topk_indices)
    return shape.size() > 1 && is_a_length(file, shape.end()[-2]);
  const bool ends_in_tokens = is_mask(tensor) || tensor == TensorId::token_index;
  return ends_in_tokens && shape.back() > 1 && is_a_length(file, shape.back());
}

int64_t confirmations(const InputFile& file) {
  return std::ranges::count_if(file.tensors().known(),
                               [&](TensorId tensor) { return confirms(file, tensor); });
}

// Decode is not meant, because its one query has many keys.
bool has_sequences_of_one_token(const InputFile& file) {
  const Shape q = file.shape(TensorId::q);
  if (file.paged() || q.batch * q.heads == 1) return false;  // Then no layout gives more tokens.
  const auto has_one = [&](TensorId tensor) {
    if (q.batch == 1) return file.shape(tensor).rows == 1;
    return file.views(tensor).front().shape().rows == 1;
  };
  return has_one(TensorId::q) && has_one(TensorId::k);
}

[[noreturn]] void refuse_layout(const InputFile& as_bshd) {
  const Shape q = as_bshd.shape(TensorId::q);
  refuse(
      "the layout is ambiguous: q has {}, {} and {} as bshd, but PyTorch's bhsd exchanges tokens "
      "and heads, and Megatron's sbhd tokens and batch; give --layout bshd, --layout bhsd or "
      "--layout sbhd",
      counted(q.batch, "batch row"), counted(q.rows, "token"), counted(q.heads, "head"));
}

}  // namespace

std::vector<int64_t> stored_shape(const Shape& shape, Layout layout) {
  switch (layout) {
    case Layout::bhsd:
      return {shape.batch, shape.heads, shape.rows, shape.dim};
    case Layout::sbhd:
      return {shape.rows, shape.batch, shape.heads, shape.dim};
    case Layout::bshd:
      break;
  }
  return {shape.batch, shape.rows, shape.heads, shape.dim};
}

Layout likely_layout(const TensorSet& tensors) {
  if (const auto recorded = tensors.recorded_layout()) return *recorded;
  const auto as_bshd = read_as(tensors, Layout::bshd);
  Layout best = Layout::bshd;
  int64_t most_confirmations = as_bshd ? confirmations(*as_bshd) : -1;
  for (const Layout layout : {Layout::bhsd, Layout::sbhd}) {
    const auto file = read_as(tensors, layout);
    if (!file) continue;
    const int64_t count = confirmations(*file);
    if (count <= most_confirmations || (count == 0 && !has_more_tokens_than_heads(*file))) continue;
    best = layout;
    most_confirmations = count;
  }
  if (best != Layout::bshd || !as_bshd || !has_sequences_of_one_token(*as_bshd)) return best;
  const auto as_sbhd = read_as(tensors, Layout::sbhd);
  if (!as_sbhd || !has_more_tokens_than_heads(*as_sbhd)) refuse_layout(*as_bshd);
  return Layout::sbhd;
}

bool is_ambiguous(const InputFile& file) {
  const Shape q = file.shape(TensorId::q);
  if (file.layout() != Layout::bshd || has_more_tokens_than_heads(file)) return false;
  const auto is_rival = [&](Layout layout) {
    const auto other = read_as(file.tensors(), layout);
    return other && confirmations(*other) >= confirmations(file);
  };
  const bool bhsd_differs = q.rows * q.heads > 1;
  const bool sbhd_has_more_tokens = q.batch > std::max(q.rows, q.heads);
  return (bhsd_differs && is_rival(Layout::bhsd)) ||
         (sbhd_has_more_tokens && is_rival(Layout::sbhd));
}

void refuse_if_ambiguous(const InputFile& file) {
  if (is_ambiguous(file)) refuse_layout(file);
}

}  // namespace ringbench
