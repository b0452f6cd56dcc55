#include "tool/problem/field_labels.hpp"

#include <algorithm>

#include "tool/base/text.hpp"

namespace ringbench {
namespace {

std::string lengths_phrase(std::string_view words, const std::vector<int64_t>& lengths) {
  constexpr size_t kMostListed = 4;
  if (lengths.size() <= kMostListed) return text("{} {}", words, join(lengths, ","));
  const auto [least, most] = std::ranges::minmax(lengths);
  if (least == most) return text("{} {} of {}", lengths.size(), words, most);
  return text("{} {} of {}-{}", lengths.size(), words, least, most);
}

std::string plain_phrase(const CaseField& field, const FieldValue& value) {
  std::string words(field.label);
  if (words.empty()) {
    words = field.key;
    std::ranges::replace(words, '_', ' ');
  }
  switch (field.member.kind) {
    case FieldKind::boolean:
      return words;
    case FieldKind::real:
      return text("{} {:g}", words, std::get<double>(value));
    case FieldKind::lengths:
      return lengths_phrase(words, std::get<std::vector<int64_t>>(value));
    case FieldKind::choice:
      if (field.label.empty()) return std::get<std::string>(value);
      break;
    case FieldKind::count:
    case FieldKind::seed:
    case FieldKind::pair:
    case FieldKind::word:
      break;
  }
  return text("{} {}", words, typed_value(field.member.kind, value));
}

}  // namespace

FieldLabel field_label(const CaseField& field, const Case& c) {
  if (field.custom_label != nullptr) return field.custom_label(c);
  const FieldValue value = field.member.get(c);
  if (value == default_value(field, c)) return {};
  return {.phrase = plain_phrase(field, value)};
}

// The algorithm, ranks and length begin every name of a case (tool/report/case_labels.cpp). The KV
// heads and the value dim are in the labels of the heads and the head dim.
FieldLabel no_label(const Case& /*c*/) { return {}; }

FieldLabel queries_label(const Case& c) {
  FieldLabel label{.heading = "queries", .cell = abbreviated(c.query_len)};
  if (c.query_len == c.seq_len) return label;
  label.phrase = c.query_len == 1 ? "1 query" : grouped(c.query_len) + " queries";
  return label;
}

FieldLabel batch_label(const Case& c) {
  FieldLabel label{.heading = "batch", .cell = std::to_string(c.batch)};
  if (c.batch > 1) label.phrase = "batch " + label.cell;
  return label;
}

FieldLabel heads_label(const Case& c) {
  std::string heads = std::to_string(c.heads);
  if (c.kv_heads != c.heads) heads += text(":{}", c.kv_heads);
  const char* noun = c.heads == 1 ? " head" : " heads";
  return {.phrase = heads + noun, .heading = "heads", .cell = heads};
}

FieldLabel dims_label(const Case& c) {
  std::string dims = std::to_string(c.head_dim);
  if (c.value_dim != c.head_dim) dims += text("/{}", c.value_dim);
  return {.phrase = "head dim " + dims, .heading = "dim", .cell = dims};
}

FieldLabel dtype_label(const Case& c) {
  const std::string name(name_of(c.dtype));
  return {.phrase = name, .heading = "dtype", .cell = name};
}

FieldLabel mask_label(const Case& c) {
  const std::string name(name_of(c.mask));
  FieldLabel label{.phrase = name, .heading = "mask", .cell = name};
  if (c.mask == Mask::none) label.phrase = "no mask";
  return label;
}

FieldLabel window_label(const Case& c) {
  if (c.edges.window == 0) return {};
  return {.phrase = "window " + abbreviated(c.edges.window)};
}

// As it is typed, the pair 32,768 would read as one number.
FieldLabel window_size_label(const Case& c) {
  const WindowSize& size = c.edges.window_size;
  if (!size) return {};
  return {.phrase = text("window size ({}, {})", size.left, size.right)};
}

// "Chunks of" is the label of --ring-seq-size.
FieldLabel chunk_label(const Case& c) {
  if (c.edges.chunk == 0) return {};
  return {.phrase = "chunked attention " + abbreviated(c.edges.chunk)};
}

FieldLabel block_causal_label(const Case& c) {
  if (c.edges.block_causal == 0) return {};
  return {.phrase = "block-causal " + abbreviated(c.edges.block_causal)};
}

FieldLabel kv_dtype_label(const Case& c) {
  if (!c.kv_dtype) return {};
  return {.phrase = text("{} KV", name_of(*c.kv_dtype))};
}

}  // namespace ringbench
