#include "tool/verify/input_file.hpp"

#include <algorithm>
#include <cmath>

#include "tool/formats/safetensors.hpp"
#include "tool/plan/view.hpp"
#include "tool/problem/errors.hpp"
#include "tool/problem/names.hpp"

namespace ringbench {
namespace {

std::string our_name(const std::string& spelling) {
  static const std::map<std::string, std::string> kAliases = {
      {"query", "q"}, {"key", "k"}, {"value", "v"}, {"block_table", "block_tables"}};
  std::string name = canonical(spelling);
  std::ranges::replace(name, '-', '_');
  const auto alias = kAliases.find(name);
  return alias == kAliases.end() ? name : alias->second;
}

bool is_per_head(std::string_view name) { return name == "sinks" || name == "alibi_slopes"; }

std::string cache_name(std::string_view name) { return text("{}_cache", name); }

}  // namespace

std::vector<int64_t> stored_shape(const Shape& s, Layout layout) {
  if (layout == Layout::bhsd) return {s.batch, s.heads, s.rows, s.dim};
  if (layout == Layout::sbhd) return {s.rows, s.batch, s.heads, s.dim};
  return {s.batch, s.rows, s.heads, s.dim};
}

InputFile::InputFile(const std::string& path, std::optional<Layout> layout)
    : what_(quote(path)), file_(read_safetensors(path)) {
  for (const auto& [spelling, stored] : file_.tensors) {
    const auto [entry, added] = spelling_.emplace(our_name(spelling), spelling);
    if (!added) {
      refuse("{} holds both {} and {}; keep one", what_, quote(entry->second), quote(spelling));
    }
  }
  for (const auto& [value, name] : spellings<Layout>()) {
    if (file_.metadata["layout"] == name) layout_ = value;
  }
  layout_ = layout.value_or(layout_);
  require_agreement();
}

bool InputFile::has(std::string_view name) const { return spelling_.contains(name); }

const StoredTensor& InputFile::tensor(std::string_view name) const {
  const auto found = spelling_.find(name);
  if (found == spelling_.end()) {
    std::vector<std::string> names;
    for (const auto& [ours, theirs] : spelling_) names.push_back(theirs);
    refuse("{} has no tensor named {}; it holds {}", what_, name,
           names.empty() ? "nothing" : quote(join(names)));
  }
  const StoredTensor& stored = file_.tensors.at(found->second);
  if (name == "block_tables") {
    if (stored.shape.size() == 2 &&
        (stored.type == Stored::int32 || stored.type == Stored::int64)) {
      return stored;
    }
    refuse("block_tables in {} must be int32 or int64 [sequences, pages a sequence]", what_);
  }
  if (!stored.is_float()) refuse("{} in {} must be bf16, fp16, fp32 or fp64", name, what_);
  return stored;
}

int64_t InputFile::page_size() const { return tensor("k_cache").shape[1]; }

Shape InputFile::shape(std::string_view name) const {
  const bool from_pages = paged() && (name == "k" || name == "v");
  const std::string stored_name = from_pages ? cache_name(name) : std::string(name);
  std::vector<int64_t> s = tensor(stored_name).shape;
  const bool unbatched = s.size() == 3 && !from_pages;
  if ((s.size() != 4 && !unbatched) || std::ranges::min(s) == 0) {
    refuse("{} in {} has shape {}, but needs four dimensions, none empty: {}", stored_name, what_,
           quote(join(s)), from_pages ? "pages, page size, kv heads, dim" : name_of(layout_));
  }
  if (unbatched) s.insert(s.begin() + (layout_ == Layout::sbhd ? 1 : 0), 1);
  if (from_pages) {
    const std::vector<int64_t>& tables = tensor("block_tables").shape;
    return {tables[0], std::min(tables[1], kMaxLength) * std::min(s[1], kMaxLength), s[2], s[3]};
  }
  if (layout_ == Layout::bhsd) return {s[0], s[2], s[1], s[3]};
  if (layout_ == Layout::sbhd) return {s[1], s[0], s[2], s[3]};
  return {s[0], s[1], s[2], s[3]};
}

void InputFile::require_agreement() const {
  const auto agree = [&](const char* what, const char* a, const char* b, int64_t Shape::* extent) {
    const int64_t first = shape(a).*extent;
    const int64_t second = shape(b).*extent;
    if (first == second) return;
    refuse("{} and {} in {} disagree in {}: {} against {} (read as {})", a, b, what_, what, first,
           second, name_of(layout_));
  };
  agree("batch", "q", "k", &Shape::batch);
  agree("batch", "k", "v", &Shape::batch);
  agree("length", "k", "v", &Shape::rows);
  agree("heads", "k", "v", &Shape::heads);
  agree("head dim", "q", "k", &Shape::dim);
  if (shape("q").heads % shape("k").heads != 0) {
    refuse("the {} heads of k in {} do not divide the {} heads of q (read as {}; see --layout)",
           shape("k").heads, what_, shape("q").heads, name_of(layout_));
  }
}

DType InputFile::dtype() const {
  const Stored type = tensor("q").type;
  for (const std::string_view name : {"k", "v"}) {
    if (tensor(paged() ? cache_name(name) : name).type != type) {
      refuse("q and {} in {} differ in dtype; choose one with --dtype", name, what_);
    }
  }
  return type == Stored::bf16 ? DType::bf16 : type == Stored::fp16 ? DType::fp16 : DType::fp32;
}

RowReader InputFile::reader(std::string_view name) const {
  const bool from_pages = paged() && (name == "k" || name == "v");
  const StoredTensor stored = tensor(from_pages ? cache_name(name) : name);
  std::function<int64_t(const RowId&)> offset;  // negative for a row that is in no page
  if (is_per_head(name)) {
    const int64_t per_batch_row = stored.shape.size() == 2 ? stored.shape[1] : 0;
    offset = [=](const RowId& row) { return row.batch * per_batch_row + row.head; };
  } else if (from_pages) {
    const std::vector<int64_t>& s = stored.shape;
    offset = [s, tables = tensor("block_tables")](const RowId& row) -> int64_t {
      const double page = tables.at(row.batch * tables.shape[1] + row.token / s[1]);
      if (page < 0 || page >= static_cast<double>(s[0])) return -1;
      return dense_strides({s[0], s[1], s[2], s[3]})
          .offset(static_cast<int64_t>(page), row.token % s[1], row.head);
    };
  } else {
    offset = [strides = dense_view({}, {}, shape(name), layout_).strides](const RowId& row) {
      return strides.offset(row.batch, row.token, row.head);
    };
  }
  return [stored, offset, storage = file_.storage](const RowId& row, std::span<float> values) {
    const int64_t first = offset(row);
    for (size_t d = 0; d < values.size(); ++d) {
      values[d] = first < 0 ? 0 : static_cast<float>(stored.at(first + d));
    }
  };
}

std::vector<std::string> InputFile::used(const Case& c) const {
  std::vector<std::string> names = {"q", "k", "v"};
  if (c.backward && has("dout")) names.emplace_back("dout");
  if (c.sinks && has("sinks")) names.emplace_back("sinks");
  if (c.alibi && has("alibi_slopes")) names.emplace_back("alibi_slopes");
  return names;
}

std::vector<std::string> InputFile::unused(const Case& c) const {
  std::vector<std::string> taken = used(c);
  if (paged()) taken.insert(taken.end(), {"k_cache", "v_cache", "block_tables"});
  std::vector<std::string> names;
  for (const auto& [ours, theirs] : spelling_) {
    if (std::ranges::count(taken, ours) == 0) names.push_back(theirs);
  }
  return names;
}

void InputFile::require_pages(const Case& c) const {
  const StoredTensor& tables = tensor("block_tables");
  const int64_t pool = std::min(tensor("k_cache").shape[0], tensor("v_cache").shape[0]);
  for (int64_t b = 0; b < c.batch; ++b) {
    for (int64_t i = 0; i < ceil_div(c.real_keys(b), page_size()); ++i) {
      const double page = tables.at(b * tables.shape[1] + i);
      if (page >= 0 && page < static_cast<double>(pool)) continue;
      refuse(
          "block_tables[{}][{}] in {} is {}, but the cache has {}; give each sequence's length "
          "with --lengths",
          b, i, what_, page, counted(pool, "page"));
    }
  }
}

void InputFile::require_finite(std::string_view name, const Case& c) const {
  const bool per_head = is_per_head(name);
  const Shape extent = per_head ? Shape{c.batch, 1, c.heads, 1} : shape(name);
  const RowReader read = reader(name);
  std::vector<float> values(extent.dim);
  for (RowId row; row.batch < extent.batch; ++row.batch) {
    const bool keys = name == "k" || name == "v";
    const int64_t real = per_head ? 1 : keys ? c.real_keys(row.batch) : c.real_queries(row.batch);
    for (row.token = 0; row.token < real; ++row.token) {
      for (row.head = 0; row.head < extent.heads; ++row.head) {
        read(row, values);
        const auto bad = std::ranges::find_if(values, [&](float value) {
          return !std::isfinite(per_head ? value : round_to(c.dtype, value));
        });
        if (bad == values.end()) continue;
        refuse("{} in {} holds {}{} at batch row {}, token {}, head {}", name, what_,
               std::isnan(*bad) ? "NaN" : text("{}", *bad),
               std::isfinite(*bad) ? text(", too large for {},", name_of(c.dtype)) : "", row.batch,
               row.token, row.head);
      }
    }
  }
}

void InputFile::require_usable(const Case& c) const {
  if (paged()) require_pages(c);
  for (const std::string& name : used(c)) {
    using Extents = std::vector<int64_t>;
    if (is_per_head(name)) {
      const Extents& found = tensor(name).shape;
      if (found != Extents{c.heads} && (name == "sinks" || found != Extents{c.batch, c.heads})) {
        refuse("{} in {} has shape {}, but there are {} heads", name, what_, quote(join(found)),
               c.heads);
      }
    } else if (name == "dout") {
      const Extents wanted = stored_shape({c.batch, c.query_len, c.heads, c.value_dim}, layout_);
      if (stored_shape(shape(name), layout_) != wanted) {
        refuse("dout in {} has shape {}, but the output has {}", what_,
               quote(join(tensor(name).shape)), quote(join(wanted)));
      }
    }
    require_finite(name, c);
  }
}

}  // namespace ringbench
