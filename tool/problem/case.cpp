#include "tool/problem/case.hpp"

#include <algorithm>
#include <numeric>

#include "tool/base/text.hpp"
#include "tool/problem/case_fields.hpp"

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

Reason bad_layer(const Case& c) {
  if (!c.layer) return {};
  if (c.query_len != c.seq_len || !c.query_lengths.empty()) {
    return "--layer is self attention; leave out --query-len and --query-lengths";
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

std::optional<std::string> why_invalid(const Case& c) {
  for (const auto check : {out_of_range, bad_kv_heads, bad_mask, bad_layer}) {
    if (auto reason = check(c)) return reason;
  }
  return {};
}

}  // namespace ringbench
