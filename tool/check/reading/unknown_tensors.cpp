#include "tool/check/reading/unknown_tensors.hpp"

#include <numeric>
#include <set>

#include "tool/problem/fail.hpp"

namespace ringbench {
namespace {

using AxisLengths = std::vector<int64_t>;

// A shape without its axes of 1 and without their order, which differ from one stack to another.
AxisLengths essential_axes(AxisLengths shape) {
  std::erase(shape, 1);
  std::ranges::sort(shape);
  return shape;
}

// These are the sizes that show a tensor to belong to this attention.
struct TellingSizes {
  std::set<int64_t> lengths;  // Each is the tokens of a sequence, of a shard or of the whole batch.
  std::set<AxisLengths> shapes;
  std::set<int64_t> elements;  // A flattened q, k or v has as many.
};

TellingSizes telling_sizes(const InputFile& file, const Case& c) {
  TellingSizes sizes{
      .lengths = {c.query_len, c.seq_len, c.batch * c.query_len, c.batch * c.seq_len}};
  if (c.query_len == 1) sizes.lengths = {c.seq_len, c.batch * c.seq_len};
  for (const TensorId tensor : file.tensors().known()) {
    if (!is_per_query(tensor) && !is_per_key(tensor)) continue;
    for (const StoredView& view : file.views(tensor)) {
      const Shape& own = view.shape();
      sizes.lengths.insert(own.rows);
      sizes.shapes.insert(essential_axes({own.batch, own.rows, own.heads, own.dim}));
      sizes.shapes.insert(essential_axes({own.batch, own.rows, own.heads * own.dim}));
      if (own.dim > 1 && own.batch * own.rows > 1) sizes.elements.insert(own.elements());
      if (tensor != TensorId::q) continue;
      // These are the shapes of `out` and `lse`, which the files need not have.
      sizes.shapes.insert(essential_axes({own.batch, own.rows, own.heads, c.value_dim}));
      sizes.shapes.insert(essential_axes({own.batch, own.rows, own.heads}));
    }
  }
  sizes.lengths.erase(1);
  sizes.shapes.erase(AxisLengths{});
  return sizes;
}

// Offsets and lengths are integers, and there is about one for each token at most, unless a short
// list is padded. Only the header of any other tensor is read.
bool may_list_documents(const StoredTensor& tensor, const Case& c) {
  constexpr int64_t kMostPadding = 4096;
  if (tensor.is_float() || tensor.type == Stored::other) return false;
  const auto elements = static_cast<int64_t>(tensor.bytes.size() / stored_bytes(tensor.type));
  return elements <= c.batch * std::max(c.query_len, c.seq_len) + kMostPadding;
}

// The elements of a tensor that is one list. Any other tensor gives none.
std::vector<double> integer_list(const StoredTensor& tensor) {
  const AxisLengths axes = essential_axes(tensor.shape);
  if (axes.size() > 1) return {};
  std::vector<double> values(axes.empty() ? 1 : axes.front());
  tensor.read(0, 1, std::span(values));
  return values;
}

// They rise to the end of the sequence, or from 0 to a place within it in steps that are not all 1.
bool look_like_offsets(const std::vector<double>& values, const TellingSizes& sizes) {
  if (values.size() < 2 || sizes.lengths.empty() || values.front() < 0 ||
      !std::ranges::is_sorted(values))
    return false;
  if (values.back() > *sizes.lengths.rbegin()) return false;
  if (sizes.lengths.contains(static_cast<int64_t>(values.back())))
    return values.front() < values.back();
  return values.size() > 2 && values.front() == 0 && values.back() >= std::ssize(values);
}

// Lengths of documents add up to the sequence. Those of batch rows show only in their name.
bool look_like_lengths(const TensorPart& part, const std::vector<double>& values, const Case& c) {
  if (values.empty() || std::ranges::min(values) < 0 || std::ranges::max(values) > c.seq_len)
    return false;
  const std::string name = canonical(part.spelling);
  const auto mentions = [&](std::string_view word) { return name.find(word) != std::string::npos; };
  if (!mentions("len") && !mentions("seqused") && !mentions("doc")) return false;
  if (values.size() > 1 && std::accumulate(values.begin(), values.end(), 0.0) == c.seq_len)
    return true;
  const bool is_per_batch_row = !part.stored->shape.empty() && std::ssize(values) == c.batch;
  return is_per_batch_row && !mentions("max") && c.lengths.empty() &&
         std::ranges::min(values) < c.seq_len;
}

// Each batch row has a list that adds up to the sequence.
bool look_like_lengths_by_batch_row(const TensorPart& part, const Case& c) {
  const StoredTensor& tensor = *part.stored;
  if (tensor.shape.size() != 2) return false;
  if (tensor.shape[0] != c.batch || tensor.shape[1] < 2) return false;
  std::vector<double> values(c.batch * tensor.shape[1]);
  tensor.read(0, 1, std::span(values));
  return std::accumulate(values.begin(), values.end(), 0.0) == c.batch * c.seq_len;
}

std::set<std::string_view> letter_pairs(std::string_view name) {
  std::set<std::string_view> pairs;
  for (size_t i = 0; i + 1 < name.size(); ++i) pairs.insert(name.substr(i, 2));
  return pairs;
}

// The share of neighbouring letters that two names have in common, from 0 to 1.
double name_likeness(std::string_view a, std::string_view b) {
  const auto delimited = [](std::string_view name) {
    std::string word = text("-{}-", canonical(name));
    std::ranges::replace(word, '.', '-');
    return word;
  };
  const std::string first = delimited(a), second = delimited(b);
  const std::set<std::string_view> of_first = letter_pairs(first), of_second = letter_pairs(second);
  const auto shared = std::ranges::count_if(
      of_first, [&](std::string_view pair) { return of_second.contains(pair); });
  return 2.0 * shared / (of_first.size() + of_second.size());
}

// The nearest name among the tensors that hold the same kind of values.
std::string_view nearest_known_name(const TensorPart& part, bool holds_offsets) {
  TensorId nearest = TensorId::attn_mask;
  double best = -1;
  for (const TensorTraits& row : tensor_table()) {
    if (!row.read_from_files) continue;
    if (holds_offsets && row.role != TensorRole::offsets) continue;
    const bool may_hold_integers =
        is_mask(row.id) || row.role == TensorRole::index || row.role == TensorRole::page_table;
    if (!part.stored->is_float() && !may_hold_integers) continue;
    for (const std::string& spelling : spellings_of(row.id)) {
      const double likeness = name_likeness(part.spelling, spelling);
      if (likeness <= best) continue;
      best = likeness;
      nearest = row.id;
    }
  }
  return name_of(nearest);
}

[[noreturn]] void refuse_unknown(const TensorPart& part, std::string_view why, bool holds_offsets) {
  refuse(
      "{} is not a known tensor, but {}, so it could matter; the nearest known name is {}: rename "
      "it, or leave it out with {}",
      part.label(), why, nearest_known_name(part, holds_offsets), part.ignore_flag());
}

}  // namespace

void refuse_unknown_tensors(const InputFile& file, const Case& c) {
  const TellingSizes sizes = telling_sizes(file, c);
  for (const TensorPart& part : file.tensors().unknown()) {
    const AxisLengths& shape = part.stored->shape;
    if (std::ranges::count(shape, 0) > 0) continue;
    const bool has_tokens =
        std::ranges::any_of(shape, [&](int64_t extent) { return sizes.lengths.contains(extent); });
    if (has_tokens)
      refuse_unknown(part,
                     text("its shape {} has an axis of the sequence's length", part.shape_text()),
                     false);
    if (sizes.shapes.contains(essential_axes(shape)))
      refuse_unknown(part, text("its shape {} is that of an input or a result", part.shape_text()),
                     false);
    const auto bytes = static_cast<int64_t>(stored_bytes(part.stored->type));
    // A square matrix is more likely a projection's weights.
    const bool is_square = shape.size() == 2 && shape[0] == shape[1];
    if (part.stored->is_float() && !is_square &&
        sizes.elements.contains(std::ssize(part.stored->bytes) / bytes))
      refuse_unknown(part, "it has as many elements as an input or a result", false);
    if (!may_list_documents(*part.stored, c)) continue;
    const std::vector<double> values = integer_list(*part.stored);
    if (look_like_offsets(values, sizes))
      refuse_unknown(part, "it looks like offsets into the sequence", true);
    if (look_like_lengths(part, values, c) || look_like_lengths_by_batch_row(part, c)) {
      refuse(
          "{} is not a known tensor, but it looks like lengths, so it could matter; the nearest "
          "known name is cu_seqlens: save that or give --lengths or --documents, and leave it out "
          "with {}",
          part.label(), part.ignore_flag());
    }
  }
}

std::vector<std::string> notes_on_ignored_settings(const TensorSet& tensors) {
  constexpr std::array<std::pair<std::string_view, std::string_view>, 7> kFlagsByWord = {
      {{"kv-scale", "k_scale and v_scale"},
       {"scale", "--scale"},
       {"scaling", "--scale"},
       {"window", "--window"},
       {"chunk", "--chunk"},
       {"causal", "--mask"},
       {"softcap", "--softcap"}}};
  std::set<std::string> notes;
  for (const TensorPart& part : tensors.unknown()) {
    for (const auto& [word, flag] : kFlagsByWord) {
      if (canonical(part.spelling).find(word) == std::string::npos) continue;
      notes.insert(
          text("{} is not read; only {} can say what it does.", quote(part.spelling), flag));
      break;
    }
  }
  return {notes.begin(), notes.end()};
}

}  // namespace ringbench
