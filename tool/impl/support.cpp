#include "tool/impl/support.hpp"

#include "tool/base/text.hpp"
#include "tool/check/sharding.hpp"
#include "tool/impl/shrink/case_traits.hpp"

namespace ringbench {
namespace {

std::vector<std::string> keywords_needed_by(const Case& c) {
  // In any other case each query is at the key of its own index, under either alignment.
  const bool has_own_queries =
      c.query_len != c.seq_len || !c.query_lengths.empty() || !c.query_documents.empty();
  const std::initializer_list<std::pair<const char*, bool>> needs = {
      {"group", c.groups > 1},
      {"causal", !is_causal(c.mask)},
      {"scale", c.scale != default_scale(c)},
      {"window_size", c.edges.has_window()},
      {"cu_seqlens", !c.documents.empty()},
      {"lengths", !c.lengths.empty()},
      {"softcap", c.softcap > 0},
      {"alibi_slopes", c.alibi},
      {"sinks", c.sinks},
      {"k_scale", c.has_fp8_kv()},
      {"v_scale", c.has_fp8_kv()},
      {"case", has_own_queries || c.edges.has_runs()}};
  std::vector<std::string> keywords;
  for (const auto& [keyword, is_needed] : needs) {
    if (is_needed) keywords.emplace_back(keyword);
  }
  return keywords;
}

// vLLM and SGLang also need the heads to divide, since the parts of a collective are equal.
std::optional<std::string> why_dcp_does_not_fit(const Case& c) {
  if (c.backward || c.query_len >= c.seq_len) {
    return "dcp shards are for decode, which has fewer queries than keys and no backward pass; "
           "use --query-len 1";
  }
  if (c.heads % c.ranks != 0) return "dcp shards need --ranks to divide --heads";
  return {};
}

std::optional<std::string> why_side_is_invalid(std::string_view noun, int64_t length,
                                               const std::vector<RankTokens>& by_rank,
                                               std::vector<int32_t> RankTokens::* side) {
  std::vector<bool> is_held(length);
  for (int rank = 0; rank < std::ssize(by_rank); ++rank) {
    for (const int32_t token : by_rank[rank].*side) {
      if (token < -1 || token >= length) {
        return text("token_index(case, {}) holds {}, but a {} is from 0 to {}, or -1 for padding",
                    rank, token, noun, length - 1);
      }
      if (token >= 0) is_held[token] = true;
    }
  }
  const auto missing = std::find(is_held.begin(), is_held.end(), false);
  if (missing == is_held.end()) return {};
  return text("token_index(case, rank) gives {} {} of {} to none of {}", noun,
              missing - is_held.begin(), length, counted(std::ssize(by_rank), "rank"));
}

}  // namespace

std::optional<std::string> why_no_function_runs(const Job& job) {
  const Case& c = job.c;
  if (auto reason = why_invalid(c)) return reason;
  if (c.dropout > 0) return "a function's dropout cannot be judged, since it drops other pairs";
  if (c.layer) return "a function computes only attention, so it cannot run --layer";
  if (c.page_size > 0) return "a function is given no paged cache";
  if (c.packing != Packing::separate) return "a function is given q, k and v apart; see --strided";
  if (!job.checking.inputs.empty() && c.groups * c.micro_batches > 1)
    return "--groups and --micro-batches need different inputs for each call, and --inputs has one "
           "set";
  return {};
}

std::optional<std::string> why_function_is_not_told(const ImplDescription& function,
                                                    const Case& c) {
  if (function.shards == kDcpShards) {
    if (auto reason = why_dcp_does_not_fit(c)) return reason;
  }
  std::vector<std::string> missing = keywords_needed_by(c);
  // The flag changes the shards, which either keyword shows.
  const bool knows_its_tokens =
      function.shards == kOwnSharding || std::ranges::count(function.keywords, "case") > 0;
  if (c.ring_seq_size > 0 && !knows_its_tokens) missing.emplace_back("token_index");
  std::erase_if(missing, [&](const std::string& keyword) {
    return std::ranges::count(function.keywords, keyword) > 0;
  });
  if (!missing.empty())
    return text("the function has no parameter named {}", join(missing, ", ", " or "));
  if (function.layout == "thd" && c.batch > 1) return "the layout thd has no batch axis";
  return {};
}

std::optional<std::string> why_tokens_are_invalid(const Case& c,
                                                  const std::vector<RankTokens>& by_rank) {
  if (c.query_len == c.seq_len) {
    if (auto reason = why_side_is_invalid("token", c.seq_len, by_rank, &RankTokens::keys))
      return reason;
    return why_side_is_invalid("token", c.seq_len, by_rank, &RankTokens::queries);
  }
  auto reason = why_side_is_invalid("key", c.seq_len, by_rank, &RankTokens::keys);
  if (!reason) reason = why_side_is_invalid("query", c.query_len, by_rank, &RankTokens::queries);
  if (reason) *reason += "; with unequal lengths it returns a pair, for the queries and the keys";
  return reason;
}

}  // namespace ringbench
