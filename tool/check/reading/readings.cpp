#include "tool/check/reading/readings.hpp"

#include "tool/check/reading/dense_mask.hpp"
#include "tool/check/reading/documents.hpp"
#include "tool/check/reading/file_outputs.hpp"
#include "tool/problem/names.hpp"

namespace ringbench {
namespace {

// Says where the value of a flag came from, or else gives `otherwise`.
std::string source_of_flag(const ReadingFlags& flags, std::string_view flag,
                           std::string_view otherwise = "the default") {
  if (flags.recorded.contains(flag)) return "from the capture";
  if (flags.given.contains(flag)) return text("from --{}", flag);
  if (flags.from_model.contains(flag)) return "from --model";
  return std::string(otherwise);
}

std::string shape_reading(const Case& c, const ReadingFlags& flags) {
  std::string words = counted(c.seq_len, "token");
  if (c.query_len != c.seq_len) {
    words = text("{} {} for {}", grouped(c.query_len), c.query_len == 1 ? "query" : "queries",
                 counted(c.seq_len, "key"));
  }
  words += text(", batch {}, {}", c.batch, counted(c.heads, "head"));
  if (c.kv_heads != c.heads) words += text(" on {}", counted(c.kv_heads, "KV head"));
  words += text(", head dim {}", c.head_dim);
  if (c.value_dim != c.head_dim) words += text(", value dim {}", c.value_dim);
  words += text(", {}", name_of(c.dtype));
  if (flags.recorded.contains("dtype")) words += " (from the capture, under autocast)";
  return words;
}

std::string layout_reading(const InputFile& file, const ReadingFlags& flags) {
  std::string_view source = "from the shapes";
  if (file.tensors().recorded_layout()) {
    source = "as the file records";
  } else if (file.layout() == Layout::bshd) {
    source = "the default";
  }
  return text("{} ({})", name_of(file.layout()), source_of_flag(flags, "layout", source));
}

std::string causality_clause(const PlacedFiles& files, const ReadingFlags& flags) {
  const Case& c = files.c;
  if (c.edges.block_causal > 0) {
    return text("causal by blocks of {} ({})", grouped(c.edges.block_causal),
                source_of_flag(flags, "block-causal"));
  }
  std::string_view source = "the default";
  if (!dense_masks_in(files.tensors()).empty()) source = "the default beside a dense mask";
  return text("{} ({})", is_causal(c.mask) ? "causal" : "not causal",
              source_of_flag(flags, "mask", source));
}

std::string alignment_clause(const Case& c, const ReadingFlags& flags) {
  std::string words = text("the queries are the {} positions",
                           c.edges.align == CausalAlign::top_left ? "first" : "last");
  if (!c.query_documents.empty()) words += " of their documents";
  if (flags.given.contains("causal-align"))
    words += text(" ({})", source_of_flag(flags, "causal-align"));
  return words;
}

std::string window_side(int64_t keys) {
  return keys == WindowSize::kNoBound ? "all keys" : counted(keys, "key");
}

std::string mask_reading(const PlacedFiles& files, const FileMask& mask,
                         const ReadingFlags& flags) {
  const Case c = with_documents_of(mask.rules, files.c).value_or(files.c);
  const MaskEdges& edges = c.edges;
  std::vector<std::string> clauses = {causality_clause(files, flags)};
  if (positions_matter(c) && (c.query_len != c.seq_len || flags.given.contains("causal-align")))
    clauses.push_back(alignment_clause(c, flags));
  if (edges.window > 0) {
    clauses.push_back(
        text("a window of {} ({})", grouped(edges.window), source_of_flag(flags, "window")));
  }
  if (edges.window_size) {
    clauses.push_back(text("a window of {} before a query and {} after it ({})",
                           window_side(edges.left()), window_side(edges.right()),
                           source_of_flag(flags, "window-size")));
  }
  if (edges.chunk > 0)
    clauses.push_back(
        text("chunks of {} ({})", grouped(edges.chunk), source_of_flag(flags, "chunk")));
  for (const std::string_view flag : {"lengths", "query-lengths"}) {
    if (!flags.given.contains(flag)) continue;
    clauses.push_back(
        text("padding after the {}{}", flags.recorded.contains(flag) ? "capture's " : "--", flag));
  }
  clauses.insert(clauses.end(), mask.words.begin(), mask.words.end());
  return join(clauses, "; ");
}

std::string scale_reading(const PlacedFiles& files, const ReadingFlags& flags) {
  const Case& c = files.c;
  std::string words =
      text("{:.6g} ({})", c.scale, source_of_flag(flags, "scale", "the default, 1/sqrt(head dim)"));
  if (c.softcap > 0)
    words += text("; a soft cap of {:g} ({})", c.softcap, source_of_flag(flags, "softcap"));
  if (c.alibi) {
    const bool in_file = files.file.has(TensorId::alibi_slopes);
    words +=
        text("; ALiBi ({})", in_file ? "from " + files.tensors().spelling(TensorId::alibi_slopes)
                                     : "the paper's slopes");
  }
  if (c.sinks) words += text("; sinks (from {})", files.tensors().spelling(TensorId::sinks));
  return words;
}

// An example is "k_scale 0.02 to 0.031 by head (from 'k_descale')".
std::string kv_scale_words(const PlacedFiles& files, TensorId scale) {
  const RowReader read = files.file.scale_reader(scale, files.c.latent);
  std::vector<float> values(files.c.kv_heads);
  for (int64_t head = 0; head < files.c.kv_heads; ++head) read({.head = head}, {&values[head], 1});
  const auto [least, most] = std::ranges::minmax(values);
  std::string numbers = text("{:.4g}", least);
  if (least != most) numbers += text(" to {:.4g} by head", most);
  std::string source = "the default";
  if (files.c.latent && files.file.has(TensorId::k_scale)) source = "as k_scale";
  if (files.file.has(scale)) source = "from " + files.tensors().spelling(scale);
  return text("{} {} ({})", name_of(scale), numbers, source);
}

// It is empty for a k and a v in the case's dtype.
std::string cache_reading(const PlacedFiles& files, const ReadingFlags& flags) {
  const Case& c = files.c;
  std::vector<std::string> clauses;
  if (c.latent) {
    clauses.push_back(text("latent: V is the first {} of K ({})", counted(c.value_dim, "column"),
                           source_of_flag(flags, "latent")));
  }
  if (c.has_fp8_kv()) {
    clauses.push_back(text("fp8 ({})", source_of_flag(flags, "kv-dtype", "from the tensors")));
    for (const TensorId scale : {TensorId::k_scale, TensorId::v_scale})
      clauses.push_back(kv_scale_words(files, scale));
  }
  return join(clauses, "; ");
}

// An example is "3, of 5, 14 and 13 tokens".
std::string runs_in_words(const reference::ByBatchRow<reference::Document>& documents) {
  constexpr size_t kMostListed = 8;
  std::vector<int64_t> lengths;
  std::vector<int64_t> queries;
  for (const std::vector<reference::Document>& row : documents) {
    for (const reference::Document& document : row) {
      lengths.push_back(document.key_end - document.key_begin);
      queries.push_back(document.query_end - document.query_begin);
    }
  }
  std::string words = grouped(std::ssize(lengths));
  if (documents.size() > 1) words += text(" in {} batch rows", documents.size());
  if (lengths.empty()) return words;
  if (lengths.size() <= kMostListed) {
    words += text(", of {} tokens", join(lengths, ", ", " and "));
    if (queries != lengths) words += text(", with {} queries", join(queries, ", ", " and "));
    return words;
  }
  const auto [shortest, longest] = std::ranges::minmax(lengths);
  if (shortest == longest) return text("{}, of {} each", words, counted(longest, "token"));
  return text("{}, of {} to {} tokens", words, grouped(shortest), grouped(longest));
}

std::string documents_reading(const PlacedFiles& files, const FileMask& mask,
                              const ReadingFlags& flags) {
  if (mask.documents_source.empty()) return "none";
  std::string words = "one in each batch row";
  if (!mask.rules.key_segments.empty()) words = "the tokens with equal ids";
  if (!mask.rules.documents.empty()) words = runs_in_words(mask.rules.documents);
  const bool is_recorded =
      mask.documents_source.starts_with("--") && flags.recorded.contains("documents");
  words += text(" (from {})", is_recorded ? "the capture" : mask.documents_source);
  for (const TensorId padded : {TensorId::cu_seqlens_padded, TensorId::cu_seqlens_k_padded,
                                TensorId::cu_seqlens_q_padded}) {
    if (files.file.has(padded))
      return text("{}, placed as {} says", words, files.tensors().spelling(padded));
  }
  return words;
}

std::string shards_reading(const PlacedFiles& files, const ReadingFlags& flags) {
  const TensorSet& tensors = files.tensors();
  const std::string ranks = counted(files.c.ranks, "rank");
  if (flags.shards.partial())
    return text("{}, each with results over its own keys ({})", ranks,
                source_of_flag(flags, "shards"));
  if (flags.shards.dcp() && tensors.ranks() > 1) {
    return text("{}, each with its own query heads and keys ({})", ranks,
                source_of_flag(flags, "shards"));
  }
  std::string words;
  if (tensors.has(TensorId::token_index)) {
    words = text("{} (from {})", ranks, tensors.spelling(TensorId::token_index));
  } else if (tensors.ranks() > 1) {
    words = text("{}, {} ({})", ranks, files.shards.name, source_of_flag(flags, "shards"));
  } else if (files.c.ranks > 1) {
    return text("none; the tensors are whole, and were computed on {}, {} (from --ranks)", ranks,
                files.shards.name);
  } else {
    return "none";
  }
  if (dsinks_are_shares(files.file))
    return words + "; dsinks differs among the ranks, and is summed";
  if (tensors.has(TensorId::dsinks) && tensors.is_sharded(TensorId::dsinks))
    return words + "; dsinks is the same on every rank, and is taken as the total";
  return words;
}

}  // namespace

std::vector<Reading> readings_of(const PlacedFiles& files, const FileMask& mask,
                                 const ReadingFlags& flags) {
  std::vector<Reading> readings = {
      {.topic = "shape", .words = shape_reading(files.c, flags)},
      {.topic = "cache", .words = cache_reading(files, flags)},
      {.topic = "layout", .words = layout_reading(files.file, flags)},
      {.topic = "mask", .words = mask_reading(files, mask, flags)},
      {.topic = "scale", .words = scale_reading(files, flags)},
      {.topic = "documents", .words = documents_reading(files, mask, flags)},
      {.topic = "shards", .words = shards_reading(files, flags)}};
  std::erase_if(readings, [](const Reading& reading) { return reading.words.empty(); });
  return readings;
}

}  // namespace ringbench
