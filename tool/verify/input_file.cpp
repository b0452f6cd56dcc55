#include "tool/verify/input_file.hpp"

#include <algorithm>
#include <cmath>

#include "tool/problem/fail.hpp"
#include "tool/problem/names.hpp"
#include "tool/verify/layouts.hpp"

namespace ringbench {
namespace {

// An LSE is [batch, heads, queries], or else [batch, queries, heads]. It may lack the batch, or end
// in an axis of 1. The result is empty if the shape is none of these.
std::string lse_axes(const std::vector<int64_t>& shape, int64_t heads) {
  if (shape.size() < 2 || shape.size() > 4) return "";
  if (shape.size() == 2) return shape[0] == heads ? "hs" : "sh";
  const std::string axes = shape[1] == heads ? "bhsd" : "bshd";
  return axes.substr(0, shape.size());
}

int64_t page_of(const StoredTensor& tables, int64_t sequence, int64_t index) {
  const double page = tables.at(sequence * tables.stride(0) + index * tables.stride(1));
  return static_cast<int64_t>(std::clamp(page, -0x1p62, 0x1p62));
}

// Describes a value that is not finite in `dtype`.
std::string bad_value_text(float value, DType dtype) {
  if (std::isnan(value)) return "NaN";
  if (std::isinf(value)) return text("{}", value);
  return text("{}, too large for {},", value, name_of(dtype));
}

}  // namespace

InputFile::InputFile(const std::string& path, std::optional<Layout> layout)
    : InputFile(TensorSet({path}), layout) {
  // A file of a few tokens and a few heads is a worked example, not a sequence in another layout.
  constexpr int64_t kFewHeads = 8;
  if (!layout && !tensors_.recorded_layout() && shape(TensorId::k).heads > kFewHeads)
    refuse_if_ambiguous(*this);
}

InputFile::InputFile(TensorSet tensors, std::optional<Layout> layout)
    : tensors_(std::move(tensors)), layout_(layout ? *layout : likely_layout(tensors_)) {
  if (paged() && tensors_.ranks() > 1) refuse("--shards needs k and v, not their paged caches");
  require_agreement();
}

TensorId InputFile::stored_id(TensorId tensor) const {
  if (!paged()) return tensor;
  return cache_for(tensor).value_or(tensor);
}

const StoredTensor& InputFile::first_part(TensorId tensor) const {
  return *tensors_.parts(tensor).front().stored;
}

int64_t InputFile::page_size() const { return first_part(TensorId::k_cache).shape[1]; }

// Gives a letter of "bshd" for each axis of the part, and refuses the wrong number of axes.
std::string InputFile::axes_of(TensorId tensor, const TensorPart& part) const {
  const std::vector<int64_t>& extents = part.stored->shape;
  std::string axes;
  std::string needed;
  if (is_cache(tensor)) {
    axes = "bshd";
    needed = "four dimensions: pages, page size, kv heads, dim";
  } else if (tensor == TensorId::lse) {
    axes = lse_axes(extents, shape(TensorId::q).heads);
    needed = "batch, heads and queries";
  } else {
    axes = name_of(layout_);
    needed = text("four dimensions ({}), or three without the batch", axes);
    if (extents.size() == 3) std::erase(axes, 'b');
  }
  if (axes.empty() || axes.size() != extents.size()) {
    refuse("{} in {} has shape {}, but needs {}", name_of(tensor), quote(part.path),
           quote(join(extents)), needed);
  }
  return axes;
}

std::vector<StoredView> InputFile::views_by_rank(TensorId tensor) const {
  const TensorId stored = stored_id(tensor);
  const std::vector<TensorPart>& parts = tensors_.parts(stored);
  std::vector<StoredView> views;
  for (const TensorPart& part : parts) {
    const Shape own = views.emplace_back(part.stored, axes_of(stored, part)).shape();
    const Shape first = views.front().shape();
    if (own.batch != first.batch || own.heads != first.heads || own.dim != first.dim) {
      refuse(
          "{} has shape {} in {} and {} in {}, but shards differ only in their tokens (read as {})",
          name_of(tensor), quote(join(parts.front().stored->shape)), quote(parts.front().path),
          quote(join(part.stored->shape)), quote(part.path), name_of(layout_));
    }
  }
  return views;
}

Shape InputFile::shape(TensorId tensor) const {
  const std::vector<StoredView> views = views_by_rank(tensor);
  Shape total = views.front().shape();
  // A tensor without elements can claim any number of rows, so their sum could overflow.
  const bool empty = total.batch == 0 || total.heads == 0 || total.dim == 0;
  for (size_t rank = 1; rank < views.size() && !empty; ++rank)
    total.rows += views[rank].shape().rows;
  if (empty || total.rows == 0) {
    refuse("{} in {} has shape {}, which is empty", name_of(tensor), tensors_.source(tensor),
           quote(join(stored_shape(total, layout_))));
  }
  if (!is_cache(stored_id(tensor))) return total;
  const std::vector<int64_t>& tables = first_part(TensorId::block_tables).shape;
  return {.batch = tables[0],
          .rows = std::min(tables[1], kMaxLength) * std::min(total.rows, kMaxLength),
          .heads = total.heads,
          .dim = total.dim};
}

void InputFile::require_agreement() const {
  const auto agree = [&](const char* what, TensorId a, TensorId b, int64_t Shape::* extent) {
    const int64_t first = shape(a).*extent;
    const int64_t second = shape(b).*extent;
    if (first == second) return;
    refuse("{} and {} in {} disagree in {}: {} against {} (read as {})", name_of(a), name_of(b),
           tensors_.source(b), what, first, second, name_of(layout_));
  };
  agree("batch", TensorId::q, TensorId::k, &Shape::batch);
  agree("batch", TensorId::k, TensorId::v, &Shape::batch);
  agree("length", TensorId::k, TensorId::v, &Shape::rows);
  agree("heads", TensorId::k, TensorId::v, &Shape::heads);
  agree("head dim", TensorId::q, TensorId::k, &Shape::dim);
  const int64_t heads = shape(TensorId::q).heads;
  const int64_t kv_heads = shape(TensorId::k).heads;
  if (heads % kv_heads != 0) {
    refuse("the {} heads of k in {} do not divide the {} heads of q (read as {}; see --layout)",
           kv_heads, tensors_.source(TensorId::k), heads, name_of(layout_));
  }
}

DType InputFile::dtype() const {
  const Stored type = first_part(TensorId::q).type;
  for (const TensorId tensor : {TensorId::k, TensorId::v}) {
    if (first_part(stored_id(tensor)).type != type) {
      refuse("q and {} in {} differ in dtype; choose one with --dtype", name_of(tensor),
             tensors_.source(tensor));
    }
  }
  if (type == Stored::fp64) return DType::fp32;
  return dtype_of(type).value();  // TensorSet has refused a q that is not floating-point.
}

void InputFile::shard_as(const Plan& plan) {
  queries_ = plan.queries;
  keys_ = plan.keys;
}

RowReader InputFile::reader(TensorId tensor) const {
  if (is_per_head(tensor)) {
    const auto& stored = tensors_.parts(tensor).front().stored;
    const bool has_batch = stored->shape.size() == 2;
    return StoredView(stored, has_batch ? "bh" : "h");
  }
  if (is_cache(stored_id(tensor))) return paged_reader(tensor);
  if (tensors_.is_sharded(tensor)) return sharded_reader(tensor);
  return views_by_rank(tensor).front();
}

RowReader InputFile::sharded_reader(TensorId tensor) const {
  struct Place {
    int32_t rank = 0;
    int32_t row = 0;
  };
  const std::vector<StoredView> views = views_by_rank(tensor);
  const int64_t tokens = shape(tensor).rows;
  const auto& shard_of = is_per_key(tensor) ? keys_ : queries_;
  const auto places = std::make_shared<std::vector<Place>>(tokens);
  for (int rank = 0; rank < std::ssize(views); ++rank) {
    const Shard shard = shard_of(rank);
    const int64_t rows = views[rank].shape().rows;
    if (rows != shard.size()) {
      refuse("{} in {} has {}, but --shards gives rank {} {} of the {}; see --ring-seq-size",
             name_of(tensor), quote(tensors_.parts(tensor)[rank].path), counted(rows, "token"),
             rank, shard.size(), tokens);
    }
    for (int32_t row = 0; row < rows; ++row)
      places->at(shard.token(row)) = {.rank = rank, .row = row};
  }
  return [views, places](const RowId& row, std::span<float> values) {
    const Place place = (*places)[row.token];
    views[place.rank]({row.batch, place.row, row.head}, values);
  };
}

// A row that is in no page is zero.
RowReader InputFile::paged_reader(TensorId tensor) const {
  const StoredView cache = views_by_rank(tensor).front();
  const auto tables = tensors_.parts(TensorId::block_tables).front().stored;
  return [cache, tables](const RowId& row, std::span<float> values) {
    const int64_t pages = cache.shape().batch;
    const int64_t page_rows = cache.shape().rows;
    const int64_t page = page_of(*tables, row.batch, row.token / page_rows);
    if (page >= 0 && page < pages) {
      cache({page, row.token % page_rows, row.head}, values);
    } else {
      std::ranges::fill(values, 0);
    }
  };
}

std::vector<TensorId> InputFile::used(const Case& c) const {
  std::vector<TensorId> tensors = {TensorId::q, TensorId::k, TensorId::v};
  if (paged())
    tensors.insert(tensors.end(), {TensorId::k_cache, TensorId::v_cache, TensorId::block_tables});
  if (c.backward && has(TensorId::dout)) tensors.push_back(TensorId::dout);
  if (c.sinks && has(TensorId::sinks)) tensors.push_back(TensorId::sinks);
  if (c.alibi && has(TensorId::alibi_slopes)) tensors.push_back(TensorId::alibi_slopes);
  return tensors;
}

void InputFile::require_pages(const Case& c) const {
  const int64_t pages =
      std::min(first_part(TensorId::k_cache).shape[0], first_part(TensorId::v_cache).shape[0]);
  const StoredTensor& tables = first_part(TensorId::block_tables);
  const int64_t page_rows = page_size();
  for (int64_t b = 0; b < c.batch; ++b) {
    for (int64_t i = 0; i < ceil_div(c.real_keys(b), page_rows); ++i) {
      const int64_t page = page_of(tables, b, i);
      if (page >= 0 && page < pages) continue;
      refuse(
          "block_tables[{}][{}] in {} is {}, but the cache has {}; give each sequence's length "
          "with --lengths",
          b, i, tensors_.source(TensorId::block_tables), page, counted(pages, "page"));
    }
  }
}

void InputFile::require_finite(TensorId tensor, const Case& c) const {
  const DType dtype = dtype_of(c, tensor);
  const RowReader read = reader(tensor);
  std::vector<float> values(shape_of(c, tensor).dim);
  for_each_real_row(c, tensor, [&](const RowId& row) {
    read(row, values);
    for (const float value : values) {
      if (std::isfinite(round_to(dtype, value))) continue;
      refuse("{} in {} holds {} at batch row {}, token {}, head {}", name_of(tensor),
             tensors_.source(tensor), bad_value_text(value, dtype), row.batch, row.token, row.head);
    }
  });
}

void InputFile::require_shape(TensorId tensor, const Case& c) const {
  const auto extents = [&](const Shape& s) {
    if (tensor == TensorId::lse && s.dim == 1) return std::vector{s.batch, s.heads, s.rows};
    return stored_shape(s, layout_);
  };
  const std::vector<int64_t> wanted = extents(shape_of(c, tensor));
  std::vector<int64_t> found = extents(shape(tensor));
  if (found == wanted) return;
  if (!tensors_.is_sharded(tensor)) found = first_part(tensor).shape;  // The user knows this one.
  refuse("{} in {} has shape {}, but q, k and v (read as {}) call for {}", name_of(tensor),
         tensors_.source(tensor), quote(join(found)), name_of(layout_), quote(join(wanted)));
}

bool InputFile::fits_heads(TensorId tensor, const Case& c) const {
  const std::vector<int64_t>& found = first_part(tensor).shape;
  const bool may_have_batch = traits_of(tensor).extents.batch == Extent::batch;
  return found == std::vector{c.heads} ||
         (may_have_batch && found == std::vector{c.batch, c.heads});
}

void InputFile::require_usable(const Case& c) const {
  if (paged()) require_pages(c);
  for (const TensorId tensor : used(c)) {
    if (traits_of(tensor).role != TensorRole::input) continue;  // Caches are read as k and v.
    if (is_per_head(tensor) && !fits_heads(tensor, c)) {
      refuse("{} in {} has shape {}, but there are {} heads", name_of(tensor),
             tensors_.source(tensor), quote(join(first_part(tensor).shape)), c.heads);
    }
    // The case took its shape from q, k and v, so those fit it.
    if (is_gradient(tensor)) require_shape(tensor, c);
    require_finite(tensor, c);
  }
}

}  // namespace ringbench
