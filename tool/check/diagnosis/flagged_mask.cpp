#include "tool/check/diagnosis/flagged_mask.hpp"

#include <ranges>

#include "tool/base/text.hpp"
#include "tool/problem/names.hpp"

namespace ringbench {
namespace {

// Whether each query is in the document that holds its position, which the alignment decides.
bool are_packed_by_position(const Case& c) {
  return !c.documents.empty() && c.query_documents.empty();
}

Mask mask_flag_for(const Case& c, bool causal) {
  if (is_padded(c.mask)) return causal ? Mask::padding_causal : Mask::padding;
  return causal ? Mask::causal : Mask::none;
}

// Whether runs of this size lie as they would if they were counted over the whole batch row.
bool runs_follow_row(const CheckInput& input, int64_t size) {
  const auto is_aligned = [&](const reference::Document& document) {
    return document.key_begin % size == 0;
  };
  return input.mask.real_keys.empty() && input.mask.key_segments.empty() &&
         std::ranges::all_of(input.mask.documents | std::views::join, is_aligned);
}

// If the runs could be the shards of a ring, one that exchanges no blocks gives the same chunks.
std::string ring_with_chunks_of(const CheckInput& input, int64_t size) {
  const int64_t ranks = input.c().seq_len / size;
  if (ranks * size != input.c().seq_len || ranks > kMostShards) return "";
  if (input.sharding && (input.sharding->name != "ring" || input.sharding->ranks() != ranks))
    return "";
  return text(", which is the same as when each rank sees only its own keys ({} ranks, ring)",
              ranks);
}

// Two bugs of a ring give a block-causal mask, but only for runs that suit its ranks.
std::string ring_with_blocks_of(const CheckInput& input, int64_t size) {
  if (!input.sharding) return "";
  const int ranks = input.sharding->ranks();
  if (size == ranks)
    return text(", which is the same as a mask of local row numbers ({} ranks, striped)", ranks);
  if (size * ranks == input.c().seq_len)
    return text(", which is the same as when a rank's own block has no mask ({} ranks, ring)",
                ranks);
  return "";
}

// The bug of a ring that would add this mask's runs to the given one, if there is any.
std::string same_ring_bug(const CheckInput& input, const FlaggedMask& mask) {
  const FlaggedMask given = FlaggedMask::of(input.c());
  if (given.edges.has_runs()) return "";
  const int64_t chunk = mask.edges.chunk;
  const int64_t block = mask.edges.block_causal;
  if (chunk > 0 && mask == given.with_chunk(chunk) && runs_follow_row(input, chunk))
    return ring_with_chunks_of(input, chunk);
  if (block > 0 && mask == given.with_block_causal(block) && runs_follow_row(input, block))
    return ring_with_blocks_of(input, block);
  return "";
}

std::string window_words(const MaskEdges& given, const MaskEdges& edges) {
  const auto is_near = [](int64_t a, int64_t b) {
    return a == b || (std::min(a, b) >= 0 && std::abs(a - b) == 1);
  };
  if (is_near(given.left(), edges.left()) && is_near(given.right(), edges.right()))
    return "attention with a window that is off by one";
  if (given.left() == edges.right() && given.right() == edges.left())
    return "attention with the sides of the window swapped";
  if (given.chunk > 0 && edges.chunk == 0) return "attention with a window, not chunks";
  return "attention with a window";
}

std::string alignment_words(const FlaggedMask& mask, bool by_document) {
  const std::string_view subject = mask.has_causal_edge() ? "a causal mask" : "a mask";
  if (mask.edges.align == CausalAlign::bottom_right)
    return text("{} aligned bottom-right, as FlashAttention's is, not top-left", subject);
  if (by_document) return text("{} aligned top-left in each document, not bottom-right", subject);
  return text("{} aligned top-left, as PyTorch's is_causal is, not bottom-right", subject);
}

// There is a phrase for each rule that the mask has and the input's lacks.
std::vector<std::string> new_rules_in(const CheckInput& input, const FlaggedMask& mask) {
  const MaskEdges& given = input.c().edges;
  const MaskEdges& edges = mask.edges;
  std::vector<std::string> rules;
  if (edges.has_window() && (edges.left() != given.left() || edges.right() != given.right()))
    rules.push_back(window_words(given, edges));
  if (edges.chunk > 0 && edges.chunk != given.chunk) {
    rules.push_back(text("attention in chunks{}: a query sees only keys of its own run of {}",
                         given.has_window() && !edges.has_window() ? ", not a window" : "",
                         edges.chunk));
  }
  if (edges.block_causal > 0 && edges.block_causal != given.block_causal) {
    rules.push_back(
        text("block-causal attention: a query sees every key up to the end of its run of {}",
             edges.block_causal));
  }
  if (edges.align != given.align)
    rules.push_back(
        alignment_words(mask, !input.mask.documents.empty() && !are_packed_by_position(input.c())));
  return rules;
}

}  // namespace

FlaggedMask FlaggedMask::with_window(int64_t left, int64_t right) const {
  FlaggedMask mask = *this;
  mask.edges.window = 0;
  mask.edges.window_size = {};
  if (has_causal_edge() && left == WindowSize::kNoBound) return mask;
  if (!edges.window_size && left >= 0 && (left == right || has_causal_edge())) {
    mask.edges.window = left + 1;
  } else {
    mask.edges.window_size = {.left = left, .right = right};
  }
  return mask;
}

FlaggedMask FlaggedMask::with_causal(bool is_causal) const {
  FlaggedMask mask = *this;
  mask.causal = is_causal;
  return mask;
}

FlaggedMask FlaggedMask::with_chunk(int64_t size) const {
  FlaggedMask mask = *this;
  mask.edges.chunk = size;
  return mask;
}

FlaggedMask FlaggedMask::with_block_causal(int64_t size) const {
  FlaggedMask mask = *this;
  mask.edges.block_causal = size;
  return mask;
}

FlaggedMask FlaggedMask::realigned() const {
  FlaggedMask mask = *this;
  const bool is_top_left = edges.align == CausalAlign::top_left;
  mask.edges.align = is_top_left ? CausalAlign::bottom_right : CausalAlign::top_left;
  return mask;
}

TokenInterval FlaggedMask::keys_within(const reference::Reach& bare) const {
  const int64_t at = bare.position;
  const int64_t origin = runs_start_with_row ? 0 : bare.first;
  if (edges.has_runs() && at < origin) return {};
  const auto start_of_run = [&](int64_t size) { return at - ((at - origin) % size); };
  TokenInterval keys{bare.first, bare.last};
  const auto keep = [&](int64_t first, int64_t last) {
    keys = {std::max(keys.first, first), std::min(keys.last, last)};
  };
  if (has_causal_edge()) keep(0, at + 1);
  if (edges.block_causal > 0) keep(0, start_of_run(edges.block_causal) + edges.block_causal);
  if (edges.chunk > 0) keep(start_of_run(edges.chunk), start_of_run(edges.chunk) + edges.chunk);
  if (edges.left() >= 0) keep(at - edges.left(), bare.last);
  if (edges.right() >= 0) keep(0, at + edges.right() + 1);
  return keys;
}

reference::MaskRules rules_under(const CheckInput& input, const FlaggedMask& mask) {
  const Case& c = input.c();
  reference::MaskRules rules = input.mask;
  rules.causal = mask.causal;
  set_edges(rules, mask.edges);
  if (mask.edges.align != c.edges.align && are_packed_by_position(c)) rules.pack(c.documents);
  return rules;
}

reference::Mask bare_mask(const CheckInput& input, const FlaggedMask& mask) {
  return reference::mask_of(rules_under(input, {.edges = {.align = mask.edges.align}}));
}

reference::Mask mask_under(const CheckInput& input, const FlaggedMask& mask) {
  if (!mask.runs_start_with_row) return reference::mask_of(rules_under(input, mask));
  reference::Mask narrowed = bare_mask(input, mask);
  narrowed.reach = [bare_reach = narrowed.reach, mask](int64_t batch, int64_t query) {
    const reference::Reach bare = bare_reach(batch, query);
    const TokenInterval keys = mask.keys_within(bare);
    return reference::Reach{keys.first, keys.last, bare.position};
  };
  return narrowed;
}

FlagChanges::FlagChanges(const CheckInput& input, const FlaggedMask& mask)
    : has_model(input.has_model) {
  const Case& c = input.c();
  const MaskEdges& given = c.edges;
  const MaskEdges& edges = mask.edges;
  const auto compare = [&](std::string_view flag, bool differs, bool is_on, const auto& value) {
    if (differs && is_on) added.push_back(text("--{} {}", flag, value));
    if (differs && !is_on) dropped.push_back(text("--{}", flag));
  };
  compare("mask", mask.causal != is_causal(c.mask), true, name_of(mask_flag_for(c, mask.causal)));
  compare("causal-align", edges.align != given.align, true, name_of(edges.align));
  compare("window", edges.window != given.window, edges.window > 0, edges.window);
  compare("window-size", edges.window_size != given.window_size, bool(edges.window_size),
          text("{},{}", edges.window_size.left, edges.window_size.right));
  compare("chunk", edges.chunk != given.chunk, edges.chunk > 0, edges.chunk);
  compare("block-causal", edges.block_causal != given.block_causal, edges.block_causal > 0,
          edges.block_causal);
}

std::string FlagChanges::words() const {
  std::vector<std::string> given = added;
  std::vector<std::string> left_out;
  const auto gives_window = [](const std::string& flag) { return flag.starts_with("--window"); };
  for (const std::string& flag : dropped) {
    if (has_model && flag != "--window-size") {
      given.push_back(flag + " none");
      continue;
    }
    left_out.push_back(flag);
    if (has_model && std::ranges::none_of(added, gives_window)) given.emplace_back("--window none");
  }
  std::vector<std::string> parts;
  if (!given.empty()) parts.push_back(join(given, " "));
  if (!left_out.empty()) parts.push_back("without " + join(left_out, ", ", " and "));
  return join(parts, ", ");
}

std::string mask_description(const CheckInput& input, const FlaggedMask& mask) {
  const FlagChanges changes(input, mask);
  const std::vector<std::string> rules = new_rules_in(input, mask);
  if (mask.runs_start_with_row) {
    std::string words = text(
        "attention whose runs of {} are counted from the start of the sequence, not from the first "
        "real token of each document",
        mask.edges.chunk > 0 ? mask.edges.chunk : mask.edges.block_causal);
    if (!changes.words().empty()) words += text(" (otherwise as with {})", changes.words());
    return words;
  }
  std::string words = "attention with another mask";
  if (rules.size() == 1) words = rules.front();
  if (rules.empty() && changes.dropped.empty())
    words = text("attention with {} mask", mask.causal ? "a causal" : "no causal");
  return text("{} ({}){}", words, changes.words(), same_ring_bug(input, mask));
}

}  // namespace ringbench
