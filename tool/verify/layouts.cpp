#include "tool/verify/layouts.hpp"

#include "tool/problem/fail.hpp"

namespace ringbench {
namespace {

// The result is unset if the shapes make no sense in this layout.
std::optional<InputFile> read_as(const TensorSet& tensors, Layout layout) {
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

// Whether the LSE is [batch, heads, queries] in this layout, and would not be in the other.
bool lse_confirms(const InputFile& file) {
  if (!file.has(TensorId::lse)) return false;
  const Shape q = file.shape(TensorId::q);
  const std::vector<int64_t>& lse = file.tensors().parts(TensorId::lse).front().stored->shape;
  if (q.heads == q.rows || lse.size() < 2) return false;
  const size_t head_axis = lse.size() == 2 ? 0 : 1;
  return lse[head_axis] == q.heads;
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
  const auto as_bhsd = read_as(tensors, Layout::bhsd);
  if (!as_bhsd || !has_more_tokens_than_heads(*as_bhsd)) return Layout::bshd;
  if (lse_confirms(*as_bhsd) || !read_as(tensors, Layout::bshd)) return Layout::bhsd;
  return Layout::bshd;
}

void refuse_if_ambiguous(const InputFile& file) {
  const Shape q = file.shape(TensorId::q);
  if (file.layout() != Layout::bshd || has_more_tokens_than_heads(file) || lse_confirms(file))
    return;
  const bool layouts_are_alike = q.rows * q.heads == 1;
  if (layouts_are_alike || !read_as(file.tensors(), Layout::bhsd)) return;
  refuse(
      "the layout is ambiguous: q has {} and {} as bshd, and the reverse as bhsd, which is "
      "PyTorch's; give --layout bshd or --layout bhsd",
      counted(q.rows, "token"), counted(q.heads, "head"));
}

}  // namespace ringbench
