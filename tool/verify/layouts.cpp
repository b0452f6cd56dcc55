#include "tool/verify/layouts.hpp"

#include "tool/problem/fail.hpp"

namespace ringbench {
namespace {

std::optional<InputFile> read_as(const TensorSet& tensors, Layout layout) {
  try {
    InputFile file(tensors, layout);
    if (file.shape(TensorId::q).heads <= kMaxHeads) return file;
  } catch (const Error&) {  // NOLINT(bugprone-empty-catch): the shapes disagree in this layout
  }
  return {};
}

bool has_more_tokens_than_heads(const InputFile& file) {
  return file.shape(TensorId::k).rows >
         std::max(file.shape(TensorId::k).heads, file.shape(TensorId::q).heads);
}

// Whether the LSE is [batch, heads, queries] in this layout, and would not be in the other.
bool lse_confirms(const InputFile& file) {
  if (!file.has(TensorId::lse)) return false;
  const Shape q = file.shape(TensorId::q);
  const std::vector<int64_t>& lse = file.tensors().pieces(TensorId::lse).front().stored->shape;
  return q.heads != q.rows && lse.size() >= 2 && lse[lse.size() == 2 ? 0 : 1] == q.heads;
}

}  // namespace

Layout likely_layout(const TensorSet& tensors) {
  if (const auto recorded = tensors.recorded_layout()) return *recorded;
  const auto by_head = read_as(tensors, Layout::bhsd);
  const bool speak = by_head && has_more_tokens_than_heads(*by_head) &&
                     (lse_confirms(*by_head) || !read_as(tensors, Layout::bshd));
  return speak ? Layout::bhsd : Layout::bshd;
}

void refuse_if_ambiguous(const InputFile& file) {
  const Shape q = file.shape(TensorId::q);
  if (file.layout() != Layout::bshd || has_more_tokens_than_heads(file) || lse_confirms(file) ||
      q.rows * q.heads == 1 || !read_as(file.tensors(), Layout::bhsd)) {
    return;
  }
  refuse(
      "the layout is ambiguous: q has {} and {} as bshd, and the reverse as bhsd, which is "
      "PyTorch's; "
      "give --layout bshd or --layout bhsd",
      counted(q.rows, "token"), counted(q.heads, "head"));
}

}  // namespace ringbench
