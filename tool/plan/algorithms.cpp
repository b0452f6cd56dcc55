#include "tool/plan/algorithms.hpp"

#include <algorithm>
#include <array>

#include "tool/plan/layer.hpp"
#include "tool/plan/pages.hpp"
#include "tool/problem/fail.hpp"

namespace ringbench {

// The files in algorithms/ define these.
Plan ring_plan(const Case& c);
Plan striped_plan(const Case& c);
Plan zigzag_plan(const Case& c);
Plan allgather_plan(const Case& c);
Plan ulysses_plan(const Case& c);
Plan hybrid_plan(const Case& c);
Plan tree_plan(const Case& c);
Plan ring_decode_plan(const Case& c);
Plan naive_plan(const Case& c);
Plan dcp_plan(const Case& c);
std::optional<std::string> why_ulysses_unsupported(const Case& c);
std::optional<std::string> why_hybrid_unsupported(const Case& c);
int64_t hybrid_group_size(const Case& c);

namespace {

// Cases run in this order, and charts take their colours from it.
constexpr std::array kAlgorithms = {
    Algorithm{.name = "ring",
              .kind = Algorithm::Kind::prefill,
              .plan = ring_plan,
              .by_default = true,
              .blocks_stop_at_last_rank = true},
    Algorithm{.name = "striped",
              .kind = Algorithm::Kind::prefill,
              .plan = striped_plan,
              .by_default = true,
              .stripes_tokens = true},
    Algorithm{.name = "zigzag", .kind = Algorithm::Kind::prefill, .plan = zigzag_plan},
    Algorithm{.name = "allgather",
              .kind = Algorithm::Kind::prefill,
              .plan = allgather_plan,
              .gathers_keys = true},
    Algorithm{.name = "ulysses",
              .kind = Algorithm::Kind::prefill,
              .plan = ulysses_plan,
              .why_unsupported = why_ulysses_unsupported,
              .all_ranks_trade_heads = true},
    Algorithm{.name = "hybrid",
              .kind = Algorithm::Kind::prefill,
              .plan = hybrid_plan,
              .why_unsupported = why_hybrid_unsupported,
              .default_group_size = hybrid_group_size,
              .same_as_without_groups = "zigzag",
              .same_as_with_one_group = "ulysses"},
    Algorithm{
        .name = "tree", .kind = Algorithm::Kind::decode, .plan = tree_plan, .by_default = true},
    Algorithm{.name = "ring-decode", .kind = Algorithm::Kind::decode, .plan = ring_decode_plan},
    Algorithm{
        .name = "naive", .kind = Algorithm::Kind::baseline, .plan = naive_plan, .by_default = true},
    Algorithm{.name = "dcp",
              .kind = Algorithm::Kind::decode,
              .plan = dcp_plan,
              .stripes_tokens = true,
              .splits_query_heads = true},
};

// `why_forward_only` is printed after the algorithm's name.
std::optional<std::string> why_forward_pass_is_not_enough(const Case& c,
                                                          std::string_view why_forward_only) {
  if (c.backward) {
    return text("{} {}, so it has no backward pass; use ring or striped", c.algorithm,
                why_forward_only);
  }
  if (c.layer) {
    return text("{} {}, so it is not part of the layer; use ring or striped", c.algorithm,
                why_forward_only);
  }
  return {};
}

std::optional<std::string> why_not_of_its_kind(const Case& c, Algorithm::Kind kind) {
  switch (kind) {
    case Algorithm::Kind::prefill:
      break;
    case Algorithm::Kind::decode:
      return why_forward_pass_is_not_enough(c, "decodes");
    case Algorithm::Kind::baseline:
      return why_forward_pass_is_not_enough(c, "is a forward baseline");
  }
  return {};
}

}  // namespace

std::span<const Algorithm> algorithms() { return kAlgorithms; }

const Algorithm* find_algorithm(std::string_view name) {
  for (const Algorithm& algorithm : kAlgorithms) {
    if (algorithm.name == name) return &algorithm;
  }
  return nullptr;
}

const Algorithm& algorithm_named(std::string_view name) {
  const Algorithm* algorithm = find_algorithm(name);
  if (algorithm == nullptr) refuse("there is no algorithm {}", quote(name));
  return *algorithm;
}

void settle_group_size(Case& c) {
  const Algorithm& algorithm = algorithm_named(c.algorithm);
  if (algorithm.default_group_size == nullptr) {
    c.ulysses_size = 0;
  } else if (c.ulysses_size == 0) {
    c.ulysses_size = algorithm.default_group_size(c);
  }
}

int ulysses_group(const Case& c) {
  if (algorithm_named(c.algorithm).all_ranks_trade_heads) return c.ranks;
  return std::max(static_cast<int>(c.ulysses_size), 1);
}

std::optional<std::string> why_unsupported(const Case& c) {
  const Algorithm& algorithm = algorithm_named(c.algorithm);
  // This comes first, since decode's one query would otherwise be blamed for not suiting the layer.
  if (auto reason = why_not_of_its_kind(c, algorithm.kind)) return reason;
  if (auto reason = why_invalid(c)) return reason;
  if (c.groups > 1) return "--groups needs --impl";
  if (c.micro_batches > 1) return "--micro-batches needs --impl";
  if (c.strided) return "--strided needs --impl; an algorithm takes --layout and --packing";
  if (algorithm.why_unsupported != nullptr) return algorithm.why_unsupported(c);
  return {};
}

Plan plan_of(const Case& c) {
  Plan plan = algorithm_named(c.algorithm).plan(c);
  if (c.page_size > 0) plan = with_paged_cache(c, std::move(plan));
  if (c.layer) plan = within_layer(c, std::move(plan));
  return plan;
}

}  // namespace ringbench
