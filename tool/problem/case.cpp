#include "tool/problem/case.hpp"

#include <algorithm>
#include <numeric>

#include "tool/base/text.hpp"
#include "tool/problem/case_fields.hpp"
#include "tool/problem/document_spans.hpp"

namespace ringbench {
namespace {

using Reason = std::optional<std::string>;

// The options that can be off have had their limits checked where they were read.
Reason out_of_range(const Case& c) {
  for (const CaseField& field : case_fields()) {
    if (field.member.kind != FieldKind::count || field.zero_is_off) continue;
    const int64_t value = std::get<int64_t>(field.member.get(c));
    if (value < field.count.least || value > field.count.most) {
      return text("--{} is {}, but must be from {} to {}", field.flag.name, grouped(value),
                  grouped(field.count.least), grouped(field.count.most));
    }
  }
  const int64_t tokens = c.batch * std::max(c.seq_len, c.query_len);
  if (tokens > kMaxTokens) {
    return text("the batch holds {} tokens, and the limit is {}", grouped(tokens),
                grouped(kMaxTokens));
  }
  return {};
}

Reason bad_kv_heads(const Case& c) {
  if (c.heads % c.kv_heads == 0) return {};
  std::vector<int64_t> divisors;
  for (int64_t n = 1; n <= c.heads; ++n) {
    if (c.heads % n == 0) divisors.push_back(n);
  }
  return text("--kv-heads {} does not divide --heads {}; use {}", c.kv_heads, c.heads,
              join(divisors, ", ", " or "));
}

// `lengths` must have one for each batch row, and none above `limit`, which `limit_flag` sets.
Reason bad_lengths(std::string_view flag, const std::vector<int64_t>& lengths, const Case& c,
                   std::string_view limit_flag, int64_t limit) {
  if (lengths.empty()) return {};
  if (!is_padded(c.mask)) {
    return text("{} needs --mask padding or padding-causal, not {}", flag, name_of(c.mask));
  }
  if (std::ssize(lengths) != c.batch) {
    return text("{} gives {}, but the batch has {}; give one for each", flag,
                counted(std::ssize(lengths), "length"), counted(c.batch, "row"));
  }
  const auto [shortest, longest] = std::ranges::minmax(lengths);
  if (shortest < 1) return text("{} holds {}, but a length is at least 1", flag, shortest);
  if (longest > limit) {
    return text("{} holds {}, more than {} {}", flag, longest, limit_flag, limit);
  }
  return {};
}

Reason bad_mask(const Case& c) {
  if (is_padded(c.mask) && c.lengths.empty()) {
    return text("--mask {} needs --lengths, such as --lengths 5,9 or --lengths random",
                name_of(c.mask));
  }
  if (auto reason = bad_lengths("--lengths", c.lengths, c, "--seq-len", c.seq_len)) return reason;
  if (auto reason =
          bad_lengths("--query-lengths", c.query_lengths, c, "--query-len", c.query_len)) {
    return reason;
  }
  const int64_t packed = std::accumulate(c.documents.begin(), c.documents.end(), int64_t{0});
  if (!c.documents.empty() && packed != c.seq_len) {
    return text("--documents add up to {} tokens, but --seq-len is {}; make them agree", packed,
                c.seq_len);
  }
  return {};
}

Reason bad_window(const Case& c) {
  if (c.edges.window == 0 || !c.edges.window_size) return {};
  return "--window and --window-size are two ways to give one window; keep one";
}

Reason bad_query_documents(const Case& c) {
  if (c.query_documents.empty()) return {};
  if (c.documents.empty()) {
    return "--query-documents gives the queries of each of --documents; add that flag, or use "
           "--query-len";
  }
  if (c.query_documents.size() != c.documents.size()) {
    return text("--query-documents gives {}, but there {} {}; give one for each",
                counted(std::ssize(c.query_documents), "length"),
                c.documents.size() == 1 ? "is" : "are",
                counted(std::ssize(c.documents), "document"));
  }
  for (size_t i = 0; i < c.documents.size(); ++i) {
    if (c.query_documents[i] >= 1 && c.query_documents[i] <= c.documents[i]) continue;
    return text(
        "--query-documents gives document {} {} queries, but they are among its tokens, so it "
        "takes 1 to {}",
        i + 1, c.query_documents[i], c.documents[i]);
  }
  const int64_t queries = std::reduce(c.query_documents.begin(), c.query_documents.end());
  if (queries != c.query_len) {
    return text("--query-documents add up to {}, but there are {} queries; leave out --query-len",
                queries, c.query_len);
  }
  if (!c.query_lengths.empty()) {
    return "with --query-documents, --lengths also decides the real queries; leave out "
           "--query-lengths";
  }
  return {};
}

Reason bad_kv_dtype(const Case& c) {
  if (c.dtype == DType::fp8) return "only keys and values can be fp8, not queries and results";
  if (!c.kv_dtype) return {};
  if (!c.has_fp8_kv()) {
    return text(
        "--kv-dtype is {} and --dtype is {}, but K and V are in fp8 or in the queries' dtype",
        name_of(*c.kv_dtype), name_of(c.dtype));
  }
  if (c.backward)
    return "--kv-dtype fp8 is a cache for inference, which has no gradients; leave out --backward";
  if (c.layer) return "--layer makes K and V in its own dtype; leave out --kv-dtype";
  if (c.packing == Packing::qkvpacked) {
    return "--packing qkvpacked puts Q, K and V in one tensor, which has one dtype; with "
           "--kv-dtype fp8 use kvpacked";
  }
  return {};
}

Reason bad_latent(const Case& c) {
  if (!c.latent) return {};
  if (c.value_dim > c.head_dim) {
    return text(
        "--latent takes V from the first columns of K, so --value-dim {} cannot exceed "
        "--head-dim {}",
        c.value_dim, c.head_dim);
  }
  if (c.backward) {
    return "--latent is the absorbed form for inference, and has no backward pass; such models "
           "train with expanded heads, such as --head-dim 192 --value-dim 128";
  }
  if (c.layer) return "--layer projects a V of its own; leave out --latent";
  if (c.packing != Packing::separate)
    return text("--latent stores no V, so there is none for --packing {}", name_of(c.packing));
  return {};
}

Reason bad_layer(const Case& c) {
  if (!c.layer) return {};
  if (c.query_len != c.seq_len || !c.query_lengths.empty()) {
    return "--layer is self attention; leave out --query-len, --query-lengths and "
           "--query-documents";
  }
  if (c.layer.rotary && c.head_dim % 2 != 0) {
    return text("--rotary turns pairs, so it needs an even --head-dim, not {}", c.head_dim);
  }
  if (c.layout != Layout::bshd || c.packing != Packing::qkvpacked || c.page_size > 0) {
    return "--layer makes its own Q, K and V (bshd, qkvpacked); leave out --layout, --packing and "
           "--page-size";
  }
  return {};
}

}  // namespace

int64_t Case::real_queries(int64_t b) const {
  if (!query_lengths.empty()) return query_lengths[b];
  if (query_len == seq_len) return real_keys(b);
  // A case that why_invalid rejects may be asked too, and its lists need not match.
  if (lengths.empty() || documents.empty() || query_documents.size() != documents.size())
    return query_len;
  return document_spans(*this, b).back().query_end;
}

std::optional<std::string> why_invalid(const Case& c) {
  for (const auto check : {out_of_range, bad_kv_heads, bad_mask, bad_window, bad_query_documents,
                           bad_kv_dtype, bad_latent, bad_layer}) {
    if (auto reason = check(c)) return reason;
  }
  return {};
}

}  // namespace ringbench
