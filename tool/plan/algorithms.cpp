#include "tool/plan/algorithms.hpp"

#include <array>

#include "tool/plan/layer.hpp"
#include "tool/plan/pages.hpp"
#include "tool/problem/fail.hpp"

namespace ringbench {

Plan ring_plan(const Case& c);
Plan striped_plan(const Case& c);
Plan zigzag_plan(const Case& c);
Plan allgather_plan(const Case& c);
Plan ulysses_plan(const Case& c);
Plan hybrid_plan(const Case& c);
Plan tree_plan(const Case& c);
Plan ring_decode_plan(const Case& c);
Plan naive_plan(const Case& c);
std::optional<std::string> ulysses_obstacle(const Case& c);
std::optional<std::string> hybrid_obstacle(const Case& c);
int64_t hybrid_group_size(const Case& c);

std::span<const Algorithm> algorithms() {
  using enum Algorithm::Kind;
  constexpr bool kOnRequest = false;
  static constexpr std::array kTable = {
      Algorithm{"ring", prefill, ring_plan},
      Algorithm{"striped", prefill, striped_plan},
      Algorithm{"zigzag", prefill, zigzag_plan, kOnRequest},
      Algorithm{"allgather", prefill, allgather_plan, kOnRequest},
      Algorithm{"ulysses", prefill, ulysses_plan, kOnRequest, ulysses_obstacle},
      Algorithm{"hybrid", prefill, hybrid_plan, kOnRequest, hybrid_obstacle, hybrid_group_size},
      Algorithm{"tree", decode, tree_plan},
      Algorithm{"ring-decode", decode, ring_decode_plan, kOnRequest},
      Algorithm{"naive", baseline, naive_plan},
  };
  return kTable;
}

const Algorithm& algorithm_named(std::string_view name) {
  const auto found = std::ranges::find(algorithms(), name, &Algorithm::name);
  if (found == algorithms().end()) refuse("there is no algorithm {}", quote(name));
  return *found;
}

void settle_group_size(Case& c) {
  const auto usual = algorithm_named(c.algorithm).default_group_size;
  if (usual == nullptr) {
    c.ulysses_size = 0;
  } else if (c.ulysses_size == 0) {
    c.ulysses_size = usual(c);
  }
}

std::optional<std::string> why_unsupported(const Case& c) {
  if (auto reason = why_invalid(c)) return reason;
  const Algorithm& algorithm = algorithm_named(c.algorithm);
  if (algorithm.why_unsupported != nullptr) {
    if (auto reason = algorithm.why_unsupported(c)) return reason;
  }
  const Algorithm::Kind kind = algorithm.kind;
  if (kind == Algorithm::Kind::prefill) return {};
  const char* what = kind == Algorithm::Kind::decode ? "decodes" : "is a forward baseline";
  if (c.backward) {
    return text("{} {}, so it has no backward pass; use ring or striped", c.algorithm, what);
  }
  if (c.layer)
    return text("{} {}, so it is not part of the layer; use ring or striped", c.algorithm, what);
  return {};
}

Plan plan_of(const Case& c) {
  const Algorithm& algorithm = algorithm_named(c.algorithm);
  Plan plan = algorithm.plan(c);
  if (c.page_size > 0) plan = with_paged_cache(c, std::move(plan));
  return c.layer ? within_layer(c, std::move(plan)) : plan;
}

}  // namespace ringbench
