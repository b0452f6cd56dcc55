#include "tool/verify/input_file.hpp"

#include <algorithm>
#include <cmath>
#include <numeric>

#include "kernels/attention.hpp"
#include "tool/base/lists.hpp"
#include "tool/problem/fail.hpp"
#include "tool/problem/names.hpp"
#include "tool/verify/layouts.hpp"

namespace ringbench {
namespace {

// The orders of axes that a result or `dout` may have, with the likeliest first. One without an `h`
// has its heads merged into the last axis.
std::vector<std::string> possible_axes(TensorId tensor, Layout layout) {
  if (tensor == TensorId::lse)
    return {"bhs", "bsh", "sbh", "hs", "sh", "bhsd", "bshd", "sbhd", "shd", "hsd"};
  std::vector<std::string> orders;
  for (const Layout each : {layout, Layout::bshd, Layout::bhsd, Layout::sbhd}) {
    std::string axes(name_of(each));
    orders.push_back(axes);
    std::erase(axes, 'b');
    orders.push_back(axes);
  }
  if (layout == Layout::sbhd) orders.emplace_back("sbd");
  orders.insert(orders.end(), {"bsd", "sbd", "sd"});
  return orders;
}

// The view is unset unless these axes give the part the wanted shape, whatever its tokens.
std::optional<StoredView> view_with_shape(const TensorPart& part, std::string_view axes,
                                          const Shape& wanted) {
  if (part.stored->shape.size() != axes.size()) return {};
  StoredView view(part.stored, axes);
  const bool heads_are_merged = axes.find('h') == std::string_view::npos;
  if (heads_are_merged && view.shape().dim % wanted.heads == 0)
    view = view.split_into(wanted.heads);
  const Shape& own = view.shape();
  if (own.batch != wanted.batch || own.heads != wanted.heads || own.dim != wanted.dim) return {};
  return view;
}

int64_t page_of(const StoredTensor& tables, int64_t sequence, int64_t index) {
  const double page = tables.at(sequence * tables.stride(0) + index * tables.stride(1));
  return static_cast<int64_t>(std::clamp(page, -0x1p62, 0x1p62));
}

// fp8 has no infinity, so its largest value must be compared.
bool is_held_by(DType dtype, float value) {
  if (dtype == DType::fp8) return std::abs(value) <= kLargestE4m3;
  return std::isfinite(round_to(dtype, value));
}

// Describes a value that is not finite in `dtype`.
std::string bad_value_text(float value, DType dtype) {
  if (std::isnan(value)) return "NaN";
  if (std::isinf(value)) return text("{}", value);
  return text("{}, too large for {},", value, name_of(dtype));
}

}  // namespace

bool is_finite_in(DType dtype, std::span<const float> values) {
  // Every dtype holds this number, and the compiler can vectorise the comparison with it.
  constexpr float kSmallEnough = kLargestE4m3;
  int small = 0;
  for (const float value : values) small += static_cast<int>(std::abs(value) <= kSmallEnough);
  if (small == std::ssize(values)) return true;
  return std::ranges::all_of(values, [&](float value) { return is_held_by(dtype, value); });
}

InputFile::InputFile(const std::string& path, const std::vector<std::string>& ignore,
                     std::optional<Layout> layout)
    : InputFile(TensorSet({path}, {.ignore = ignore}), layout) {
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

std::vector<TensorId> InputFile::stored_ids(const std::vector<TensorId>& tensors) const {
  std::vector<TensorId> stored;
  for (const TensorId tensor : tensors) add_once(stored, stored_id(tensor));
  return stored;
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
  } else {
    axes = name_of(layout_);
    needed = text("four dimensions ({}), or three without the batch", axes);
    if (extents.size() == 3) std::erase(axes, 'b');
  }
  if (axes.size() != extents.size()) {
    refuse("{} in {} has shape {}, but needs {}", name_of(tensor), quote(part.path),
           quote(join(extents)), needed);
  }
  return axes;
}

std::vector<StoredView> InputFile::views(TensorId tensor) const {
  if (is_per_head(tensor)) {
    if (const auto joined = joined_per_head_view(tensor)) return {*joined};
    std::vector<StoredView> copies;
    for (const TensorPart& part : tensors_.parts(tensor))
      copies.push_back(per_head_view(tensor, part));
    return copies;
  }
  if (is_gradient(tensor) || traits_of(tensor).role == TensorRole::output)
    return result_views(tensor);
  return input_views(tensor);
}

// The heads may lie along any axis, as in the [1, heads, 1, 1] that broadcasts over scores.
StoredView InputFile::per_head_view(TensorId tensor, const TensorPart& part) const {
  const bool is_scale = traits_of(tensor).role == TensorRole::scale;
  const Shape q = shape(TensorId::q);
  const std::vector<int64_t>& found = part.stored->shape;
  const int64_t heads = is_scale ? shape(TensorId::k).heads : q.heads;
  // FlashAttention's scales have a row for each sequence, also where those are packed into one
  // batch row. scale_reader makes sure that the rows are alike.
  if (is_scale && found.size() == 2 && found[0] > 0 && found[1] == heads)
    return {part.stored, "bh"};
  const bool may_have_batch = traits_of(tensor).extents.batch == Extent::batch;
  if (may_have_batch && found == std::vector{q.batch, heads}) return {part.stored, "bh"};
  std::string axes;
  for (const int64_t extent : found) axes += extent == 1 ? '1' : 'h';
  StoredView view(part.stored, axes);
  if (std::ranges::count(axes, 'h') <= 1 && view.shape().heads == heads) return view;
  if (is_scale && std::ranges::count(axes, 'h') == 0) return view;
  if (is_scale) {
    refuse(
        "{} has shape {}, but a scale is one number, or one for each of the {} KV heads; scales "
        "for each token or block cannot be read, so multiply them in before saving",
        part.label(), part.shape_text(), heads);
  }
  refuse("{} in {} has shape {}, but there are {} heads", name_of(tensor), quote(part.path),
         quote(join(found)), heads);
}

// The shape that q, k and v give a result or `dout`.
Shape InputFile::implied_shape(TensorId tensor) const {
  const TensorId like = traits_of(tensor).gradient_of.value_or(tensor);
  if (like != TensorId::out && like != TensorId::lse) return shape(like);
  Shape implied = shape(TensorId::q);
  implied.dim = like == TensorId::lse ? 1 : shape(TensorId::v).dim;
  return implied;
}

std::vector<StoredView> InputFile::result_views(TensorId tensor) const {
  Shape wanted = implied_shape(tensor);
  const std::vector<TensorPart>& parts = tensors_.parts(tensor);
  std::vector<int64_t> own_heads;
  if (is_per_query(tensor)) own_heads = heads_in_parts(tensor);
  size_t most_that_fit = 0;
  for (const std::string& axes : possible_axes(tensor, layout_)) {
    std::vector<StoredView> fitting;
    for (const TensorPart& part : parts) {
      if (!own_heads.empty()) wanted.heads = own_heads[fitting.size()];
      const std::optional<StoredView> view = view_with_shape(part, axes, wanted);
      if (!view || (!own_heads.empty() && view->shape().rows != wanted.rows)) break;
      fitting.push_back(*view);
    }
    if (fitting.size() == parts.size()) {
      if (own_heads.empty()) return fitting;
      return {StoredView::joined_by_head(std::move(fitting))};
    }
    most_that_fit = std::max(most_that_fit, fitting.size());
  }
  refuse_shape(tensor, parts[most_that_fit]);
}

void InputFile::refuse_shape(TensorId tensor, const TensorPart& part) const {
  const Shape implied = implied_shape(tensor);
  std::vector<int64_t> wanted = stored_shape(implied, layout_);
  if (tensor == TensorId::lse) wanted = {implied.batch, implied.heads, implied.rows};
  refuse("{} in {} has shape {}, but q, k and v (read as {}) call for {}{}", name_of(tensor),
         quote(part.path), quote(join(part.stored->shape)), name_of(layout_), quote(join(wanted)),
         tensors_.ranks() > 1 ? " over all ranks" : "");
}

std::vector<StoredView> InputFile::input_views(TensorId tensor) const {
  if (tensor == TensorId::q && tensors_.splits_heads())
    return {StoredView::joined_by_head(queries_by_rank())};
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

std::optional<int64_t> InputFile::value_dim() const {
  if (provides(TensorId::v)) return shape(TensorId::v).dim;
  if (!has(TensorId::out) || first_part(TensorId::out).shape.empty()) return {};
  // The heads are merged into the last axis if `out` has one row for each token of q.
  const std::vector<int64_t>& out = first_part(TensorId::out).shape;
  const TensorPart& queries = tensors_.parts(TensorId::q).front();
  const Shape q = StoredView(queries.stored, axes_of(TensorId::q, queries)).shape();
  const double rows = std::accumulate(out.begin(), out.end() - 1, 1.0, std::multiplies<>());
  const bool has_merged_heads = out.size() < 4 && out.back() % q.heads == 0 &&
                                rows == static_cast<double>(q.batch) * static_cast<double>(q.rows);
  return has_merged_heads ? out.back() / q.heads : out.back();
}

Shape InputFile::shape(TensorId tensor) const {
  if (tensor == TensorId::v && !provides(tensor)) {
    Shape latent = shape(TensorId::k);
    latent.dim = value_dim().value_or(std::min(latent.dim, kMaxValueDim));
    return latent;
  }
  const std::vector<StoredView> views = input_views(tensor);
  Shape total = views.front().shape();
  // A tensor without elements can claim any number of rows, so their sum could overflow.
  const bool empty = total.batch == 0 || total.heads == 0 || total.dim == 0;
  for (size_t rank = 1; rank < views.size() && !empty; ++rank)
    total.rows += views[rank].shape().rows;
  if (empty || total.rows == 0) {
    refuse("{} in {} has shape {}, which is empty", name_of(tensor), tensors_.source(tensor),
           quote(join(stored_shape(total, layout_))));
  }
  if (!is_cache(stored_id(tensor))) {
    if (lengths_) total.rows = is_per_key(tensor) ? lengths_->keys : lengths_->queries;
    return total;
  }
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
  for (const TensorId tensor : keys_and_values()) {
    if (!has_fp8_kv() && first_part(stored_id(tensor)).type != type) {
      refuse("q and {} in {} differ in dtype; choose one with --dtype", name_of(tensor),
             tensors_.source(tensor));
    }
  }
  if (type == Stored::fp64) return DType::fp32;
  return dtype_of(type).value();  // TensorSet has refused a q that is not floating-point.
}

RowReader InputFile::reader(TensorId tensor) const {
  if (is_cache(stored_id(tensor))) return paged_reader(tensor);
  return views(tensor).front();
}

// A row that is in no page is zero.
RowReader InputFile::paged_reader(TensorId tensor) const {
  const StoredView cache = input_views(tensor).front();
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
  std::vector<TensorId> tensors = keys_and_values();
  tensors.insert(tensors.begin(), TensorId::q);
  if (paged()) {
    for (const TensorId tensor : keys_and_values()) tensors.push_back(stored_id(tensor));
    tensors.push_back(TensorId::block_tables);
  }
  for (const TensorId scale : {TensorId::k_scale, TensorId::v_scale}) {
    if (has(scale)) tensors.push_back(scale);
  }
  if (c.backward && has(TensorId::dout)) tensors.push_back(TensorId::dout);
  if (c.sinks && has(TensorId::sinks)) tensors.push_back(TensorId::sinks);
  if (c.alibi && has(TensorId::alibi_slopes)) tensors.push_back(TensorId::alibi_slopes);
  return tensors;
}

void InputFile::require_pages(const Case& c) const {
  int64_t pages = INT64_MAX;
  for (const TensorId tensor : keys_and_values())
    pages = std::min(pages, first_part(stored_id(tensor)).shape[0]);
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

void InputFile::require_finite(TensorId tensor, DType dtype, const RowId& row,
                               std::span<const float> values) const {
  if (dtype == DType::fp8) require_fp8_values(tensor, row, values);
  if (is_finite_in(dtype, values)) return;
  const float value =
      *std::ranges::find_if_not(values, [&](float each) { return is_held_by(dtype, each); });
  refuse("{} in {} holds {} at batch row {}, token {}, head {}", name_of(tensor),
         tensors_.source(tensor), bad_value_text(value, dtype), row.batch, row.token, row.head);
}

void InputFile::require_finite_rows(const Case& c, TensorId tensor) const {
  const RowReader read = reader(tensor);
  std::vector<float> values(shape_of(c, tensor).dim);
  for_each_real_row(c, tensor, [&](const RowId& row) {
    reading_hooks.poll();
    read(row, values);
    require_finite(tensor, dtype_of(c, tensor), row, values);
  });
}

void InputFile::require_usable(const Case& c) const {
  const std::vector<TensorId> tensors = used(c);
  // The case took its shape from q, k and v, so those fit it.
  for (const TensorId tensor : tensors) {
    if (is_gradient(tensor) && views(tensor).front().shape().rows != c.query_len)
      refuse_shape(tensor, tensors_.parts(tensor).front());
  }
  tensors_.read_unchanged([&] {
    tensors_.load(stored_ids(tensors), reading_hooks.poll);
    if (paged()) require_pages(c);
    for (const TensorId tensor : tensors) {
      // Caches are read as k and v.
      if (traits_of(tensor).role == TensorRole::input) require_finite_rows(c, tensor);
      if (traits_of(tensor).role == TensorRole::scale) scale_reader(tensor, c.latent);
    }
    if (c.latent && provides(TensorId::v)) {
      require_values_in_keys(c, reader(TensorId::k), reader(TensorId::v),
                             [](const RowId&) { return true; });
    }
  });
}

}  // namespace ringbench
