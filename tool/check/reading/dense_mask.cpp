#include "tool/check/reading/dense_mask.hpp"

#include <cmath>

#include "tool/check/reading/padding.hpp"
#include "tool/problem/fail.hpp"
#include "tool/problem/names.hpp"

namespace ringbench {
namespace {

// Stacks hide a pair with -10,000, which is -9,984 in bf16, or with anything lower.
constexpr float kHighestHidingBias = -9000;

// A row is read in pieces of this many values.
constexpr int64_t kMaskPiece = 512;

class DenseMask {
 public:
  // The tensor's rows are the queries, unless it is sharded along the keys.
  DenseMask(PlacedTensor tensor, Side rows) : tensor_(std::move(tensor)), rows_(rows) {}

  const PlacedTensor& tensor() const { return tensor_; }

  void read(const RowId& query, int64_t first_key, std::span<float> values) const {
    if (rows_ == Side::queries) return tensor_.read(query, first_key, values);
    for (int64_t i = 0; i < std::ssize(values); ++i)
      tensor_.read({query.batch, first_key + i, query.head}, query.token, values.subspan(i, 1));
  }

  bool is_the_same_for_all_queries() const {
    const Shape& shape = tensor_.views().front().shape();
    return rows_ == Side::keys ? shape.dim == 1 : shape.rows == 1 && !tensor_.map();
  }

  bool is_true(int64_t batch, int64_t query, int64_t key) const {
    float value = 0;
    read({.batch = batch, .token = query}, key, {&value, 1});
    return value != 0;
  }

 private:
  PlacedTensor tensor_;
  Side rows_;
};

// `all_axes` names the axes of a mask that has four. One with fewer lacks the first ones.
std::vector<StoredView> mask_views(const PlacedFiles& files, TensorId tensor,
                                   std::string_view all_axes) {
  const Case& c = files.c;
  std::vector<StoredView> views;
  for (const TensorPart& part : files.tensors().parts(tensor)) {
    const size_t axes = part.stored->shape.size();
    if (axes >= 2 && axes <= 4) {
      const Shape own = views.emplace_back(part.stored, all_axes.substr(4 - axes)).shape();
      if ((own.batch == 1 || own.batch == c.batch) && (own.heads == 1 || own.heads == c.heads))
        continue;
    }
    refuse(
        "{} has shape {}, which does not broadcast to [batch, heads, queries, keys], here [{}, {}, "
        "{}, {}] (read as {})",
        part.label(), part.shape_text(), c.batch, c.heads, c.query_len, c.seq_len,
        name_of(files.file.layout()));
  }
  return views;
}

// The mask with `rows` as the side that may be sharded, if the other is whole or broadcasts.
std::optional<DenseMask> mask_by_rows(const PlacedFiles& files, TensorId tensor, Side rows) {
  const std::vector<StoredView> views =
      mask_views(files, tensor, rows == Side::queries ? "bhsd" : "bhds");
  const int64_t columns = tokens_on(rows == Side::queries ? Side::keys : Side::queries, files.c);
  const Shape first = views.front().shape();
  const auto fits = [&](const StoredView& view) {
    return view.shape().dim == first.dim && view.shape().heads == first.heads &&
           view.stored().is_float() == views.front().stored().is_float();
  };
  if ((first.dim != 1 && first.dim != columns) || !std::ranges::all_of(views, fits)) return {};
  if (auto placed = files.try_to_place(tensor, views, rows))
    return DenseMask(*std::move(placed), rows);
  const auto broadcasts = [](const StoredView& view) { return view.shape().rows == 1; };
  if (!std::ranges::all_of(views, broadcasts)) return {};
  return DenseMask({views, nullptr}, rows);
}

DenseMask placed_mask(const PlacedFiles& files, TensorId tensor) {
  const TensorPart& part = files.tensors().parts(tensor).front();
  // A mask that broadcasts over the queries has one value for each key, and is sharded as k is.
  const bool is_per_key = mask_views(files, tensor, "bhsd").front().shape().rows == 1;
  if (is_per_key) {
    auto mask = mask_by_rows(files, tensor, Side::keys);
    if (mask && mask->tensor().map()) return *std::move(mask);
  }
  for (const Side rows : {Side::queries, Side::keys}) {
    if (auto mask = mask_by_rows(files, tensor, rows)) return *std::move(mask);
  }
  refuse("{} has shape {}, but there are {} queries and {} keys (read as {}){}", part.label(),
         part.shape_text(), files.c.query_len, files.c.seq_len, name_of(files.file.layout()),
         files.tensors().ranks() > 1
             ? "; a rank's mask may be sharded along the queries or the keys, but "
               "must have all of the other"
             : "");
}

struct MaskValues {
  bool has_one = false;
  std::optional<float> other;    // This is a value that is neither 0 nor 1.
  std::optional<float> invalid;  // This is NaN or +inf.
};

MaskValues scan_mask_rows(const StoredView& view, int64_t batch, int64_t head, int64_t first,
                          int64_t last) {
  MaskValues found;
  std::vector<float> values(view.shape().dim);
  for (int64_t row = first; row < last; ++row) {
    view({batch, row, head}, values);
    int ones = 0, zeros = 0, valid = 0;  // Counting lets the compiler vectorise the loop.
    for (const float value : values) {
      ones += static_cast<int>(value == 1);
      zeros += static_cast<int>(value == 0);
      valid += static_cast<int>(value < INFINITY);
    }
    found.has_one |= ones > 0;
    if (!found.other && ones + zeros < std::ssize(values))
      found.other =
          *std::ranges::find_if(values, [](float value) { return value != 0 && value != 1; });
    if (valid < std::ssize(values))
      found.invalid =
          *std::ranges::find_if_not(values, [](float value) { return value < INFINITY; });
  }
  return found;
}

MaskValues scan_mask(const StoredView& view, ParallelFor& parallel) {
  constexpr int64_t kRowsInATask = 256;
  const Shape& shape = view.shape();
  const int64_t blocks = ceil_div(shape.rows, kRowsInATask);
  std::vector<MaskValues> by_task(shape.batch * shape.heads * blocks);
  parallel.run(std::ssize(by_task), [&](int64_t task) {
    const int64_t plane = task / blocks;
    const int64_t first = task % blocks * kRowsInATask;
    by_task[task] = scan_mask_rows(view, plane / shape.heads, plane % shape.heads, first,
                                   std::min(first + kRowsInATask, shape.rows));
  });
  MaskValues all;
  for (const MaskValues& found : by_task) {
    all.has_one |= found.has_one;
    if (!all.other) all.other = found.other;
    if (!all.invalid) all.invalid = found.invalid;
  }
  return all;
}

// Refuses values that have no meaning. It returns whether floats hold just 0 and 1, as flags would.
bool check_mask_values(const PlacedFiles& files, TensorId tensor, const DenseMask& mask,
                       ParallelFor& parallel) {
  const std::vector<StoredView>& views = mask.tensor().views();
  bool has_one = false, has_other = false;
  for (size_t file = 0; file < (mask.tensor().map() ? views.size() : 1); ++file) {
    const TensorPart& part = files.tensors().parts(tensor)[file];
    if (part.stored->type == Stored::boolean) continue;
    const MaskValues found = scan_mask(views[file], parallel);
    if (found.invalid)
      refuse("{} holds {}, which cannot be added to a score; hide a pair with -inf", part.label(),
             *found.invalid);
    if (found.other && !part.stored->is_float())
      refuse("{} holds {}, but a mask of integers must be 0 and 1; save a bias as floats",
             part.label(), *found.other);
    has_one |= found.has_one;
    has_other |= found.other.has_value();
  }
  return has_one && !has_other;
}

// Whether the query's row and its own key's column both hold the two values. Those of a padded
// token do not, and such a token need not see itself.
bool tells_the_sense(const DenseMask& mask, const Case& c, int64_t batch, int64_t query,
                     int64_t key) {
  const bool own = mask.is_true(batch, query, key);
  bool row_varies = false, column_varies = false;
  for (int64_t k = 0; k < c.seq_len && !row_varies; ++k)
    row_varies = mask.is_true(batch, query, k) != own;
  for (int64_t q = 0; q < c.query_len && !column_varies; ++q)
    column_varies = mask.is_true(batch, q, key) != own;
  return row_varies && column_varies;
}

// The value that lets a query look, which is the one that queries have for their own keys. Each
// kind of evidence counts only if those before it leave the matter open.
std::optional<bool> value_that_sees(const DenseMask& mask, const Case& c) {
  constexpr int64_t kMostAsked = 64;
  // These count the votes for true, less those for false.
  int64_t of_telling_queries = 0, of_unpadded_rows = 0, of_all = 0;
  // A mask that is the same for all queries says of every key whether it sees itself.
  const bool is_per_key = mask.is_the_same_for_all_queries();
  const int64_t tokens = is_per_key ? c.seq_len : std::min(c.query_len, c.seq_len);
  const int64_t batch_rows = mask.tensor().distinct_batch_rows();
  for (int64_t batch = 0; batch < batch_rows; ++batch) {
    int64_t of_row = 0;
    for (int64_t back = 1; back <= tokens; ++back) {
      const int64_t query = std::max<int64_t>(c.query_len - back, 0), key = c.seq_len - back;
      const int vote = mask.is_true(batch, query, key) ? 1 : -1;
      of_row += vote;
      if (!is_per_key && back % ceil_div(tokens, kMostAsked) == 0 &&
          tells_the_sense(mask, c, batch, query, key))
        of_telling_queries += vote;
    }
    if (std::abs(of_row) == tokens) of_unpadded_rows += of_row;
    of_all += of_row;
  }
  if (of_telling_queries != 0) return of_telling_queries > 0;
  const int64_t votes = of_unpadded_rows != 0 ? of_unpadded_rows : of_all;
  if (votes == 0) return {};
  if (votes > 0) return true;
  // A cache with room to spare, or a row that is mostly padding, is false for the last keys without
  // being inverted. Inverted, it would hide the first key from every batch row.
  for (int64_t batch = 0; batch < batch_rows; ++batch) {
    if (!mask.is_true(batch, 0, 0)) return false;
  }
  return {};
}

// `bias_of` turns one of the mask's values into what is added to the score.
template <class BiasOf>
reference::AddBias bias_from(DenseMask mask, BiasOf bias_of) {
  return [mask = std::move(mask), bias_of](const reference::Row& query, int64_t first_key,
                                           std::span<double> bias) {
    std::array<float, kMaskPiece> piece;
    for (int64_t done = 0; done < std::ssize(bias); done += kMaskPiece) {
      const std::span values =
          std::span(piece).first(std::min(kMaskPiece, std::ssize(bias) - done));
      mask.read({query.batch, query.token, query.head}, first_key + done, values);
      for (size_t i = 0; i < values.size(); ++i) bias[done + i] += bias_of(values[i]);
    }
  };
}

}  // namespace

std::vector<TensorId> dense_masks_in(const TensorSet& tensors) {
  std::vector<TensorId> masks;
  if (tensors.has(TensorId::attn_mask)) masks.push_back(TensorId::attn_mask);
  if (tensors.has(TensorId::attention_mask) && !has_padding_mask(tensors))
    masks.push_back(TensorId::attention_mask);
  return masks;
}

MaskPattern read_dense_mask(const PlacedFiles& files, TensorId tensor, ParallelFor& parallel) {
  const DenseMask mask = placed_mask(files, tensor);
  files.require_equal_copies(tensor, mask.tensor());
  const bool looks_like_flags = check_mask_values(files, tensor, mask, parallel);
  const TensorPart& part = files.tensors().parts(tensor).front();
  const std::string name = quote(part.spelling);
  if (part.stored->is_float()) {
    const auto bias_of = [](float value) -> double {
      return value <= kHighestHidingBias ? reference::kHidden : value;
    };
    std::string words = name + " is added to the scores";
    if (looks_like_flags)
      words +=
          ", as PyTorch adds any floats, so its 0 and 1 hide nothing (save it as bool if they "
          "should)";
    return {.add_bias = bias_from(mask, bias_of), .words = words};
  }

  const std::optional<bool> sees =
      tensor == TensorId::attn_mask ? true : value_that_sees(mask, files.c);
  if (!sees) {
    refuse(
        "{} does not show whether true or false lets a query look; save it as attn_mask, which is "
        "true where a query may look",
        part.label());
  }
  std::string words = text("{} is {} where a query may look", name, *sees);
  if (tensor != TensorId::attn_mask) words += ", since in that sense queries see themselves";
  const auto bias_of = [sees = *sees](float value) {
    return (value != 0) == sees ? 0 : reference::kHidden;
  };
  return {.add_bias = bias_from(mask, bias_of), .words = words};
}

}  // namespace ringbench
