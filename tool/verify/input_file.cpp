#include "tool/verify/input_file.hpp"

#include <algorithm>
#include <cmath>

#include "tool/problem/fail.hpp"
#include "tool/problem/names.hpp"
#include "tool/verify/layouts.hpp"

namespace ringbench {
namespace {

TensorId cache_name(TensorId name) { return cache_for(name).value_or(name); }

// An LSE is [batch, heads, queries], or else [batch, queries, heads]. It may lack the batch, or end
// in an axis of 1. Empty if the shape is none of these.
std::string lse_axes(const std::vector<int64_t>& shape, int64_t heads) {
  if (shape.size() == 2) return shape[0] == heads ? "hs" : "sh";
  if (shape.size() == 3) return shape[1] == heads ? "bhs" : "bsh";
  if (shape.size() == 4) return shape[1] == heads ? "bhsd" : "bshd";
  return "";
}

int64_t page_of(const StoredTensor& tables, int64_t sequence, int64_t index) {
  const double page = tables.at(sequence * tables.stride(0) + index * tables.stride(1));
  return static_cast<int64_t>(std::clamp(page, -0x1p62, 0x1p62));
}

}  // namespace

std::vector<int64_t> stored_shape(const Shape& s, Layout layout) {
  if (layout == Layout::bhsd) return {s.batch, s.heads, s.rows, s.dim};
  if (layout == Layout::sbhd) return {s.rows, s.batch, s.heads, s.dim};
  return {s.batch, s.rows, s.heads, s.dim};
}

InputFile::InputFile(const std::string& path, std::optional<Layout> layout)
    : InputFile(TensorSet({path}), layout) {
  // A file of a few tokens and a few heads is a worked example, not a sequence in disguise.
  constexpr int64_t kFewHeads = 8;
  if (!layout && !tensors_.recorded_layout() && shape(TensorId::k).heads > kFewHeads)
    refuse_if_ambiguous(*this);
}

InputFile::InputFile(TensorSet tensors, std::optional<Layout> layout)
    : tensors_(std::move(tensors)), layout_(layout ? *layout : likely_layout(tensors_)) {
  if (paged() && tensors_.ranks() > 1) refuse("--shards needs k and v, not their paged caches");
  require_agreement();
}

const StoredTensor& InputFile::whole(TensorId name) const {
  return *tensors_.pieces(name).front().stored;
}

int64_t InputFile::page_size() const { return whole(TensorId::k_cache).shape[1]; }

std::vector<Grid> InputFile::grids(TensorId name) const {
  const bool cache = from_pages(name);
  const TensorId stored_name = cache ? cache_name(name) : name;
  const std::vector<Piece>& pieces = tensors_.pieces(stored_name);
  std::vector<Grid> grids;
  for (const Piece& piece : pieces) {
    const std::vector<int64_t>& extents = piece.stored->shape;
    std::string axes(cache ? "bshd" : name_of(layout_));
    if (extents.size() == 3 && !cache) std::erase(axes, 'b');
    if (name == TensorId::lse) axes = lse_axes(extents, shape(TensorId::q).heads);
    if (axes.empty() || axes.size() != extents.size()) {
      refuse("{} in {} has shape {}, but needs {}", name_of(stored_name), quote(piece.path),
             quote(join(extents)),
             cache ? "four dimensions: pages, page size, kv heads, dim"
             : name == TensorId::lse
                 ? "batch, heads and queries"
                 : text("four dimensions ({}), or three without the batch", name_of(layout_)));
    }
    const Shape s = grids.emplace_back(piece.stored, axes).shape();
    const Shape first = grids.front().shape();
    if (s.batch != first.batch || s.heads != first.heads || s.dim != first.dim) {
      refuse(
          "{} has shape {} in {} and {} in {}, but shards differ only in their tokens (read as {})",
          name_of(name), quote(join(pieces.front().stored->shape)), quote(pieces.front().path),
          quote(join(extents)), quote(piece.path), name_of(layout_));
    }
  }
  return grids;
}

Shape InputFile::shape(TensorId name) const {
  const std::vector<Grid> pieces = grids(name);
  Shape s = pieces.front().shape();
  const bool hollow = s.batch == 0 || s.heads == 0 || s.dim == 0;  // its rows are a mere claim
  for (size_t rank = 1; rank < pieces.size() && !hollow; ++rank)
    s.rows += pieces[rank].shape().rows;
  if (hollow || s.rows == 0) {
    refuse("{} in {} has shape {}, which is empty", name_of(name), tensors_.source(name),
           quote(join(stored_shape(s, layout_))));
  }
  if (!from_pages(name)) return s;
  const std::vector<int64_t>& tables = whole(TensorId::block_tables).shape;
  return {tables[0], std::min(tables[1], kMaxLength) * std::min(s.rows, kMaxLength), s.heads,
          s.dim};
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
  if (shape(TensorId::q).heads % shape(TensorId::k).heads != 0) {
    refuse("the {} heads of k in {} do not divide the {} heads of q (read as {}; see --layout)",
           shape(TensorId::k).heads, tensors_.source(TensorId::k), shape(TensorId::q).heads,
           name_of(layout_));
  }
}

DType InputFile::dtype() const {
  const Stored type = whole(TensorId::q).type;
  for (const TensorId name : {TensorId::k, TensorId::v}) {
    if (whole(paged() ? cache_name(name) : name).type != type) {
      refuse("q and {} in {} differ in dtype; choose one with --dtype", name_of(name),
             tensors_.source(name));
    }
  }
  return type == Stored::bf16 ? DType::bf16 : type == Stored::fp16 ? DType::fp16 : DType::fp32;
}

void InputFile::shard_as(const Plan& plan) {
  queries_ = plan.queries;
  keys_ = plan.keys;
}

RowReader InputFile::reader(TensorId name) const {
  if (is_per_head(name)) {
    return Grid(tensors_.pieces(name).front().stored, whole(name).shape.size() == 2 ? "bh" : "h");
  }
  if (from_pages(name)) return paged_reader(name);
  if (tensors_.pieces(name).size() > 1) return sharded_reader(name);
  return grids(name).front();
}

RowReader InputFile::sharded_reader(TensorId name) const {
  const std::vector<Grid> pieces = grids(name);
  const int64_t tokens = shape(name).rows;
  // The rank and the local row of each token.
  const auto places = std::make_shared<std::vector<std::pair<int32_t, int32_t>>>(tokens);
  for (int rank = 0; rank < std::ssize(pieces); ++rank) {
    const Shard shard = is_per_key(name) ? keys_(rank) : queries_(rank);
    const int64_t rows = pieces[rank].shape().rows;
    if (rows != shard.size()) {
      refuse("{} in {} has {}, but --shards gives rank {} {} of the {}; see --ring-seq-size",
             name_of(name), quote(tensors_.pieces(name)[rank].path), counted(rows, "token"), rank,
             shard.size(), tokens);
    }
    for (int32_t row = 0; row < rows; ++row) places->at(shard.token(row)) = {rank, row};
  }
  return [pieces, places](const RowId& row, std::span<float> values) {
    const auto [rank, local] = (*places)[row.token];
    pieces[rank]({row.batch, local, row.head}, values);
  };
}

// A row that is in no page is zero.
RowReader InputFile::paged_reader(TensorId name) const {
  return [cache = grids(name).front(),
          tables = tensors_.pieces(TensorId::block_tables).front().stored](
             const RowId& row, std::span<float> values) {
    const Shape& pool = cache.shape();
    const int64_t page = page_of(*tables, row.batch, row.token / pool.rows);
    if (page < 0 || page >= pool.batch) return void(std::ranges::fill(values, 0));
    cache({page, row.token % pool.rows, row.head}, values);
  };
}

std::vector<TensorId> InputFile::used(const Case& c) const {
  std::vector<TensorId> names = {TensorId::q, TensorId::k, TensorId::v};
  if (paged())
    names.insert(names.end(), {TensorId::k_cache, TensorId::v_cache, TensorId::block_tables});
  if (c.backward && has(TensorId::dout)) names.emplace_back(TensorId::dout);
  if (c.sinks && has(TensorId::sinks)) names.emplace_back(TensorId::sinks);
  if (c.alibi && has(TensorId::alibi_slopes)) names.emplace_back(TensorId::alibi_slopes);
  return names;
}

void InputFile::require_pages(const Case& c) const {
  const int64_t pool =
      std::min(whole(TensorId::k_cache).shape[0], whole(TensorId::v_cache).shape[0]);
  for (int64_t b = 0; b < c.batch; ++b) {
    for (int64_t i = 0; i < ceil_div(c.real_keys(b), page_size()); ++i) {
      const int64_t page = page_of(whole(TensorId::block_tables), b, i);
      if (page >= 0 && page < pool) continue;
      refuse(
          "block_tables[{}][{}] in {} is {}, but the cache has {}; give each sequence's length "
          "with --lengths",
          b, i, tensors_.source(TensorId::block_tables), page, counted(pool, "page"));
    }
  }
}

void InputFile::require_finite(TensorId name, const Case& c) const {
  const bool per_head = is_per_head(name);
  const Shape extent = per_head ? Shape{c.batch, 1, c.heads, 1} : shape(name);
  const RowReader read = reader(name);
  std::vector<float> values(extent.dim);
  for (RowId row; row.batch < extent.batch; ++row.batch) {
    const bool keys = is_per_key(name);
    const int64_t real = per_head ? 1 : keys ? c.real_keys(row.batch) : c.real_queries(row.batch);
    for (row.token = 0; row.token < real; ++row.token) {
      for (row.head = 0; row.head < extent.heads; ++row.head) {
        read(row, values);
        const auto bad = std::ranges::find_if(values, [&](float value) {
          return !std::isfinite(per_head ? value : round_to(c.dtype, value));
        });
        if (bad == values.end()) continue;
        refuse("{} in {} holds {}{} at batch row {}, token {}, head {}", name_of(name),
               tensors_.source(name), std::isnan(*bad) ? "NaN" : text("{}", *bad),
               std::isfinite(*bad) ? text(", too large for {},", name_of(c.dtype)) : "", row.batch,
               row.token, row.head);
      }
    }
  }
}

void InputFile::require_shape(TensorId name, const Shape& wanted) const {
  const auto extents = [&](const Shape& s) {
    if (name == TensorId::lse && s.dim == 1) return std::vector{s.batch, s.heads, s.rows};
    return stored_shape(s, layout_);
  };
  if (extents(shape(name)) == extents(wanted)) return;
  const bool sharded = tensors_.pieces(name).size() > 1;
  refuse("{} in {} has shape {}, but q, k and v (read as {}) call for {}", name_of(name),
         tensors_.source(name), quote(join(sharded ? extents(shape(name)) : whole(name).shape)),
         name_of(layout_), quote(join(extents(wanted))));
}

bool InputFile::fits_heads(TensorId name, const Case& c) const {
  const std::vector<int64_t>& found = whole(name).shape;
  return found == std::vector{c.heads} ||
         (name != TensorId::sinks && found == std::vector{c.batch, c.heads});
}

void InputFile::require_usable(const Case& c) const {
  if (paged()) require_pages(c);
  for (const TensorId name : used(c)) {
    if (is_cache(name) || name == TensorId::block_tables) continue;  // read as k and v
    if (is_per_head(name) && !fits_heads(name, c)) {
      refuse("{} in {} has shape {}, but there are {} heads", name_of(name), tensors_.source(name),
             quote(join(whole(name).shape)), c.heads);
    }
    if (name == TensorId::dout) require_shape(name, {c.batch, c.query_len, c.heads, c.value_dim});
    require_finite(name, c);
  }
}

}  // namespace ringbench
