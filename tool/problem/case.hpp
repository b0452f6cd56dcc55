// A case is one attention problem, with the algorithm and the number of ranks that share it out.
// Each of its members has a row in the table of case_fields.cpp.
#pragma once

#include <optional>
#include <string>
#include <vector>

#include "kernels/dtype.hpp"

namespace ringbench {

// These limits lie above any real use. They keep positions within 32 bits, and offsets and counts
// of query-key pairs within 64.
constexpr int64_t kMaxRanks = 4096;
constexpr int64_t kMaxLength = int64_t{1} << 28;
constexpr int64_t kMaxTokens = int64_t{1} << 31;  // It limits the batch times the length.
constexpr int64_t kMaxBatch = 1 << 16;
constexpr int64_t kMaxHeads = 4096;
constexpr int64_t kMaxDocuments = 1 << 16;
constexpr int64_t kMaxLayerDim = 1 << 16;
constexpr int64_t kMaxPageSize = 1 << 20;
constexpr int64_t kMaxMicroBatches = 16;

enum class Mask { none, causal, padding, padding_causal };
enum class CausalAlign { bottom_right, top_left };
enum class Layout { bshd, bhsd, sbhd };
enum class Packing { separate, kvpacked, qkvpacked };

constexpr bool is_causal(Mask mask) { return mask == Mask::causal || mask == Mask::padding_causal; }
constexpr bool is_padded(Mask mask) {
  return mask == Mask::padding || mask == Mask::padding_causal;
}

// A query at position i sees the keys from i - left to i + right, as in FlashAttention.
struct WindowSize {
  static constexpr int64_t kNoBound = -1;

  int64_t left = kNoBound;
  int64_t right = kNoBound;

  explicit operator bool() const { return left != kNoBound || right != kNoBound; }
  bool operator==(const WindowSize&) const = default;
};

// These rules say where a query's interval of keys begins and ends within its document. Each one
// narrows it. Runs of positions are counted from the document's first key, and 0 is off.
struct MaskEdges {
  int64_t window = 0;  // A query sees only keys nearer than this.
  WindowSize window_size;
  int64_t chunk = 0;         // A query sees only its own run of this many positions.
  int64_t block_causal = 0;  // It sees up to the end of such a run, in place of a causal edge.
  CausalAlign align = CausalAlign::bottom_right;  // Top-left makes queries the first positions.

  // How many keys a window of either kind shows on each side of a query, or kNoBound.
  int64_t left() const { return window > 0 ? window - 1 : window_size.left; }
  int64_t right() const { return window > 0 ? window - 1 : window_size.right; }

  bool has_window() const { return window > 0 || window_size; }
  bool has_runs() const { return chunk > 0 || block_causal > 0; }

  bool operator==(const MaskEdges&) const = default;
};

// The RingAttention layer puts a norm, projections and rotary embedding around the attention.
struct Layer {
  static constexpr double kEpsilon = 1e-6;
  static constexpr double kRotaryBase = 10000;

  int64_t dim = 0;  // The width of a token, or 0 if there is no layer.
  bool rotary = false;
  bool auto_shard_seq = true;  // Every rank is given, and gets back, the whole sequence.
  bool ring_attn = true;       // If this is off, the layer runs on one rank.

  explicit operator bool() const { return dim > 0; }
  bool operator==(const Layer&) const = default;
};

struct Case {
  std::string algorithm = "ring";
  int ranks = 1;
  int64_t ring_seq_size = 0;  // Tokens dealt to a rank at a time. 0 leaves it to the algorithm.
  int64_t ulysses_size = 0;   // The ranks that split heads among them in hybrid, else 0.

  int64_t seq_len = 0;  // The keys in the whole sequence, over all ranks.
  int64_t query_len = 0;
  int64_t batch = 1;
  int64_t heads = 1;
  int64_t kv_heads = 1;
  int64_t head_dim = 0;
  int64_t value_dim = 0;
  DType dtype = DType::bf16;
  std::optional<DType> kv_dtype;  // It is set only if K and V have another dtype than the rest.
  bool latent = false;            // V is the first `value_dim` columns of K.

  Mask mask = Mask::causal;
  std::vector<int64_t> lengths;          // The real keys of each batch row, under a padding mask.
  std::vector<int64_t> query_lengths;    // The real queries of each batch row, in cross attention.
  std::vector<int64_t> documents;        // Their lengths. Every batch row holds all, end to end.
  std::vector<int64_t> query_documents;  // The queries of each document, if it has its own.
  MaskEdges edges;

  double scale = 1;
  double softcap = 0;  // 0 is off.
  bool alibi = false;
  bool sinks = false;
  double dropout = 0;
  bool backward = false;

  Layout layout = Layout::bshd;
  Packing packing = Packing::separate;
  int64_t page_size = 0;  // The tokens in a page of the KV cache, or 0 if there is no cache.
  Layer layer;
  uint64_t seed = 0;
  double dout_scale = 1;  // It multiplies a generated dout, which is tiny in real training.

  // A user's function runs in place of an algorithm if this names one, as it was given to --impl.
  // `algorithm` then holds the same name. The three members below are only for such a function.
  std::string impl;
  int groups = 1;         // Groups of `ranks` ranks run side by side, so that none is the world.
  int micro_batches = 1;  // Forward passes, on different inputs, before the one backward pass.
  bool strided = false;   // The inputs are views that are not contiguous.

  bool has_impl() const { return !impl.empty(); }

  // The processes that the case needs.
  int world_size() const { return ranks * groups; }

  // The query heads that share one KV head.
  int64_t group() const { return heads / kv_heads; }

  DType dtype_of_kv() const { return kv_dtype.value_or(dtype); }
  bool has_fp8_kv() const { return kv_dtype == DType::fp8; }

  // The elements that are stored for one token of one KV head, and their bytes.
  int64_t kv_width() const { return latent ? head_dim : head_dim + value_dim; }
  int64_t kv_row_bytes() const { return kv_width() * size_of(dtype_of_kv()); }

  // Whether no query sees a key after its own position.
  bool has_causal_edge() const { return is_causal(mask) && edges.block_causal == 0; }

  // The keys and queries of batch row `b` that are not padding. With both padding and
  // `query_documents`, counting the queries takes a walk through the documents.
  int64_t real_keys(int64_t b) const { return lengths.empty() ? seq_len : lengths[b]; }
  int64_t real_queries(int64_t b) const;

  bool operator==(const Case&) const = default;
};

// Names one row of a tensor, which is the vector of one token and head.
struct RowId {
  int64_t batch = 0;
  int64_t token = 0;
  int64_t head = 0;

  auto operator<=>(const RowId&) const = default;
};

// Why the case's values contradict each other or pass a limit, if they do.
std::optional<std::string> why_invalid(const Case& c);

}  // namespace ringbench
