#include "tool/run/tree_attn_decode.hpp"

#include <cmath>

#include "tool/plan/algorithms/tree.hpp"
#include "tool/problem/fail.hpp"
#include "tool/run/executor.hpp"

namespace ringbench {
namespace {

void require_equal(const char* what, const char* names, int64_t first, int64_t second) {
  if (first != second)
    refuse("tree_attn_decode: {} disagree in {}: {} against {}", names, what, first, second);
}

void require_agreement(const Shape& q, const Shape& k, const Shape& v, const Shape& out) {
  require_equal("batch", "q and k", q.batch, k.batch);
  require_equal("head dim", "q and k", q.dim, k.dim);
  require_equal("batch", "k and v", k.batch, v.batch);
  require_equal("length", "k and v", k.rows, v.rows);
  require_equal("heads", "k and v", k.heads, v.heads);
  require_equal("batch", "q and out", q.batch, out.batch);
  require_equal("length", "q and out", q.rows, out.rows);
  require_equal("heads", "q and out", q.heads, out.heads);
  require_equal("value dim", "v and out", v.dim, out.dim);
}

// The stride of a dimension of one element means nothing.
bool is_dense(const Tensor& tensor, Layout layout) {
  const Shape& shape = tensor.shape;
  const Strides dense = dense_view({}, tensor.dtype, shape, layout).strides;
  return shape.elements() == 0 || ((shape.batch == 1 || tensor.strides.batch == dense.batch) &&
                                   (shape.rows == 1 || tensor.strides.row == dense.row) &&
                                   (shape.heads == 1 || tensor.strides.head == dense.head));
}

Layout shared_layout(std::initializer_list<Tensor> tensors) {
  for (const Layout layout : {Layout::bshd, Layout::bhsd}) {
    const auto fits = [&](const Tensor& t) {
      return is_dense(t, layout) && t.dtype == tensors.begin()->dtype;
    };
    if (std::ranges::all_of(tensors, fits)) return layout;
  }
  refuse(
      "tree_attn_decode: q, k, v and out must share a dtype and be all dense bshd or all dense "
      "bhsd");
}

}  // namespace

// Without a mask no key needs its global position, so each rank's keys are a sequence of their own.
void tree_attn_decode(const Rank& rank, const Tensor& q, const Tensor& k, const Tensor& v,
                      const Tensor& out, const DecodeOptions& options) {
  require_agreement(q.shape, k.shape, v.shape, out.shape);
  Case c{.algorithm = "tree",
         .ranks = rank.count,
         .seq_len = std::max<int64_t>(k.shape.rows, 1),
         .query_len = q.shape.rows,
         .batch = q.shape.batch,
         .heads = q.shape.heads,
         .kv_heads = k.shape.heads,
         .head_dim = q.shape.dim,
         .value_dim = v.shape.dim,
         .dtype = q.dtype,
         .mask = Mask::none,
         .scale = options.scale.value_or(1 / std::sqrt(q.shape.dim)),
         .layout = shared_layout({q, k, v, out})};
  if (const auto reason = why_invalid(c)) refuse("tree_attn_decode: {}", *reason);

  c.lengths = options.lengths.empty() ? std::vector(c.batch, k.shape.rows) : options.lengths;
  c.query_lengths.assign(c.batch, c.query_len);
  require_equal("batch", "q and lengths", c.batch, std::ssize(c.lengths));
  if (const auto [least, most] = std::ranges::minmax(c.lengths); least < 0 || most > k.shape.rows) {
    refuse("tree_attn_decode: lengths must be from 0 to the {} rows of k", k.shape.rows);
  }

  Arena::Borrowed borrowed = {{{name_of(TensorId::q)}, q.data},
                              {{name_of(TensorId::out)}, out.data}};
  if (k.shape.rows > 0)
    borrowed.insert({{{name_of(TensorId::k)}, k.data}, {{name_of(TensorId::v)}, v.data}});
  Shard keys = Shard::whole(k.shape.rows);
  Executor executor(c, tree_plan_over(c, [keys](int) { return keys; }), rank, borrowed);
  executor.run();
  rank.device.finish();
}

}  // namespace ringbench
